//! Google's Gemini API.

use serde_json::{Value, json};

use super::{
    Asked, Format, Turn,
    rules::{check_tool, fields, list, one_of, require, text},
    script::{THOUGHT, deltas, is_own},
};

/// What Google takes in place of a signature, in Base64.
const UNSIGNED: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub(super) struct Gemini;

impl Gemini {
    pub fn bad_key() -> Value {
        let mut body = Self.error(400, "API key not valid. Please pass a valid API key.");
        body["error"]["details"] = json!([{"reason": "API_KEY_INVALID"}]);
        body
    }
}

impl Format for Gemini {
    fn check(&self, Asked { path, body, .. }: &Asked) -> Result<Vec<String>, String> {
        fields(body, &["contents"], &["systemInstruction", "tools", "generationConfig"])?;
        check_config(path, &body["generationConfig"])?;
        for tool in list(&body["tools"]).iter().flat_map(|it| list(&it["functionDeclarations"])) {
            // `parameters` would refuse `additionalProperties`, `const` and a list of types.
            fields(tool, &["name", "description", "parametersJsonSchema"], &[])?;
            check_tool(&tool["name"], &tool["parametersJsonSchema"])?;
        }
        let (mut calls, mut results, mut before) = (Vec::new(), Vec::new(), "");
        for content in list(&body["contents"]) {
            fields(content, &["role", "parts"], &[])?;
            one_of("role", &content["role"], &["user", "model"])?;
            let parts = list(&content["parts"]);
            require(!parts.is_empty(), "contents.parts must not be empty")?;
            parts.iter().try_for_each(check_part)?;

            let answers: Vec<_> =
                parts.iter().filter_map(|it| it.get("functionResponse")).collect();
            let pair = |it: &Value| (it["name"].clone(), it["id"].clone());
            require(
                calls
                    .iter()
                    .map(|it: &&Value| pair(&it["functionCall"]))
                    .eq(answers.iter().map(|it| pair(it))),
                "the function response parts must match the function call parts of the turn before",
            )?;
            if !answers.is_empty() {
                let said = |it: &&Value| {
                    [&it["response"]["output"], &it["response"]["error"]].map(text).concat()
                };
                results = answers.iter().map(said).collect();
            }
            calls = parts.iter().filter(|part| !part["functionCall"].is_null()).collect();
            if let Some(first) = calls.first() {
                require(before == "user", "a function call turn must come after a user turn")?;
                let signature = text(&first["thoughtSignature"]);
                let may_skip = signature == UNSIGNED && !is_own(&first["functionCall"]["id"], "fc");
                require(
                    signature == THOUGHT[1] || may_skip,
                    "Function call is missing a thought_signature",
                )?;
            }
            before = text(&content["role"]);
        }
        require(before == "user", "the user must speak last").map(|()| results)
    }

    fn events(&self, turn: &Turn<'_>) -> Vec<Value> {
        let mut last = self.whole(turn);
        let mut parts = Vec::new();
        for part in list(&last["candidates"][0]["content"]["parts"]) {
            let piece = |piece| match part["thought"] == true {
                true => json!({"text": piece, "thought": true}),
                false => json!({"text": piece}),
            };
            parts.extend(deltas(text(&part["text"])).into_iter().map(piece));
            if part["text"].is_null() {
                parts.push(part.clone());
            } else if !part["thoughtSignature"].is_null() {
                parts.push(json!({"text": "", "thoughtSignature": THOUGHT[1]}));
            }
        }
        last["candidates"][0]["content"]["parts"] = json!([{"text": ""}]);
        let chunk = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
        let idle = [json!({"text": ""}), json!({"text": ""})];
        parts.into_iter().chain(idle).map(chunk).chain([last]).collect()
    }

    fn whole(&self, turn: &Turn<'_>) -> Value {
        let mut parts =
            vec![json!({"text": THOUGHT[0], "thought": true}), json!({"text": turn.line.text})];
        parts.extend(turn.calls("fc").into_iter().map(|call| {
            json!({"functionCall": {"id": call.id, "name": call.name, "args": call.object()}})
        }));
        // The first call is signed, or else the text.
        let signed = (parts.len() - 1).min(2);
        parts[signed]["thoughtSignature"] = THOUGHT[1].into();
        let reason = turn.line.ending(["MAX_TOKENS", "STOP", "STOP"]);
        json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {
                "promptTokenCount": turn.input, "cachedContentTokenCount": 80,
                "candidatesTokenCount": 6, "thoughtsTokenCount": 4, "totalTokenCount": turn.input + 10,
            },
        })
    }

    fn error(&self, status: u16, message: &str) -> Value {
        json!({"error": {"code": status, "message": message}})
    }

    fn overloaded(&self) -> Value {
        self.error(503, "Overloaded")
    }

    fn too_long(&self, _: &Asked, tokens: usize, limit: usize) -> Value {
        let what = "exceeds the maximum number of tokens allowed";
        self.error(400, &format!("The input token count ({tokens}) {what} ({limit})."))
    }
}

/// Models up to 2.5 take only a budget, and the newest have no minimal level.
fn check_config(path: &str, config: &Value) -> Result<(), String> {
    fields(config, &[], &["temperature", "maxOutputTokens", "thinkingConfig"])?;
    fields(
        &config["thinkingConfig"],
        &[],
        &["includeThoughts", "thinkingBudget", "thinkingLevel"],
    )?;
    let levels = ["MINIMAL", "LOW", "MEDIUM", "HIGH", "XHIGH"];
    let lowest = if path.contains("gemini-2") { 5 } else { usize::from(path.contains("gemini-4")) };
    one_of("thinking_level", &config["thinkingConfig"]["thinkingLevel"], &levels[lowest..])
}

fn check_part(part: &Value) -> Result<(), String> {
    fields(
        part,
        &[],
        &["text", "thought", "thoughtSignature", "functionCall", "functionResponse"],
    )?;
    let signature = part["thoughtSignature"].as_str();
    require(
        signature.is_none_or(|it| [THOUGHT[1], UNSIGNED].contains(&it)),
        "Corrupted thought signature.",
    )?;
    let has_data = !text(&part["text"]).is_empty()
        || part["functionCall"]["args"].is_object()
        || part["functionResponse"]["response"].is_object();
    require(has_data, "a part must have one initialized field")
}
