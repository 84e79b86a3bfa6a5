//! Google's Gemini API. It caches the start of a request without being asked.

use serde_json::{Value, json};

use super::{
    Distinct, Format, Reader, append, arguments_text, count, declaration, list, set, string,
};
use crate::{
    Native, Progress, Reply, Request, Stop, Thinking, Usage, Watch, exchange::Exchange,
    failure::Failure, knobs::Knobs,
};

/// Google's stand-in for the signature of a call that another model made:
/// `skip_thought_signature_validator`, in Base64.
const UNSIGNED: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub(super) struct Gemini;

impl Format for Gemini {
    fn settings(&self, knobs: &Knobs, request: &Request<'_>) -> Value {
        let mut config = json!({});
        set(&mut config, "temperature", knobs.temperature);
        set(&mut config, "maxOutputTokens", knobs.max_tokens);
        set(&mut config, "thinkingConfig", knobs.thinking.map(|it| thinking(it, &knobs.model)));
        let mut body = json!({"generationConfig": config});
        if !request.system.trim().is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": request.system}]});
        }
        if !request.tools.is_empty() {
            // `parameters` takes only a part of OpenAPI's schemas, and this takes JSON Schema.
            let tools = request.tools.iter().map(|tool| declaration(tool, "parametersJsonSchema"));
            body["tools"] =
                vec![Value::from_iter([("functionDeclarations", Value::from_iter(tools))])].into();
        }
        body
    }

    fn list_name(&self) -> &'static str {
        "contents"
    }

    fn items(&self, exchange: &Exchange<'_>, _: &Knobs) -> Vec<Value> {
        let parts = exchange.native.map_or_else(|| plain(exchange), Vec::from);
        let calls = parts.iter().filter_map(|part| part.get("functionCall"));
        let results = calls.zip(&exchange.answers).map(|(call, answer)| {
            let field = if answer.is_error { "error" } else { "output" };
            let mut result = json!({"name": call["name"], "response": {field: answer.text}});
            set(&mut result, "id", call["id"].clone());
            json!({"functionResponse": result})
        });
        let results: Vec<_> = results.collect();
        let asked = exchange.asked.iter().map(|text| json!({"text": text})).collect();
        let turns = [("model", parts), ("user", results), ("user", asked)];
        let turns = turns.into_iter().filter(|(_, parts)| !parts.is_empty());
        turns.map(|(role, parts)| json!({"role": role, "parts": parts})).collect()
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Chunks>::default()
    }
}

/// Models up to 2.5 are given a number of tokens to think with, and later ones a level.
fn thinking(level: Thinking, model: &str) -> Value {
    let mut config = json!({"includeThoughts": level != Thinking::Off});
    if model.starts_with("gemini-2") {
        config["thinkingBudget"] = level.budget().into();
    } else {
        let level = level.clamp(Thinking::Minimal, Thinking::Xhigh);
        config["thinkingLevel"] = level.name().to_uppercase().into();
    }
    config
}

fn plain(exchange: &Exchange<'_>) -> Vec<Value> {
    let calls = exchange.calls.iter().enumerate().map(|(at, call)| {
        let call =
            json!({"id": call.id, "name": call.sound_name(), "args": call.sound_arguments()});
        let mut part = json!({"functionCall": call});
        set(&mut part, "thoughtSignature", (at == 0).then_some(UNSIGNED));
        part
    });
    exchange.said.map(|text| json!({"text": text})).into_iter().chain(calls).collect()
}

#[derive(Default)]
struct Chunks {
    reply: Reply,
    parts: Vec<Value>,
    distinct: Distinct,
    stop: Option<Stop>,
}

impl Chunks {
    fn add_text(&mut self, part: &Value, text: &str, watch: &Watch<'_>) {
        let (is_thought, signature) = (part["thought"] == true, &part["thoughtSignature"]);
        if is_thought {
            watch(Progress::Thinking(text));
        } else if !text.is_empty() {
            self.reply.text += text;
            watch(Progress::Text(text));
        }
        // A stream gives one part in pieces, and its signature may come last, with no text.
        let is_open = |last: &&mut Value| {
            last["text"].is_string()
                && last["thought"].is_null()
                && last["thoughtSignature"].is_null()
        };
        match self.parts.last_mut().filter(is_open) {
            Some(last) if !is_thought => {
                append(&mut last["text"], text);
                set(last, "thoughtSignature", signature.clone());
            }
            _ if text.is_empty() || (is_thought && signature.is_null()) => {}
            _ => self.parts.push(part.clone()),
        }
    }

    fn add_call(&mut self, part: &Value) {
        let sent = &part["functionCall"];
        let (id, name) = (string(&sent["id"]), string(&sent["name"]));
        let Some(call) = self.distinct.admit(id, name, arguments_text(&sent["args"])) else {
            return;
        };
        let mut part = part.clone();
        part["functionCall"] = json!({"name": call.sound_name(), "args": call.sound_arguments()});
        set(&mut part["functionCall"], "id", (!id.is_empty()).then_some(call.id.as_str()));
        self.parts.push(part);
        self.reply.calls.push(call);
    }
}

impl Reader for Chunks {
    fn read(&mut self, chunk: &Value, watch: &Watch<'_>) -> Result<(), Failure> {
        let (usage, candidate) = (&chunk["usageMetadata"], &chunk["candidates"][0]);
        if usage["promptTokenCount"].is_u64() {
            let reasoning_tokens = count(&usage["thoughtsTokenCount"]);
            self.reply.usage = Usage {
                input_tokens: count(&usage["promptTokenCount"]),
                output_tokens: count(&usage["candidatesTokenCount"])
                    .saturating_add(reasoning_tokens),
                cached_tokens: count(&usage["cachedContentTokenCount"]),
                reasoning_tokens,
                ..Usage::default()
            };
        }
        for part in list(&candidate["content"]["parts"]) {
            if part["functionCall"].is_object() {
                self.add_call(part);
            } else if let Some(text) = part["text"].as_str() {
                self.add_text(part, text, watch);
            }
        }
        self.stop = match string(&candidate["finishReason"]) {
            "" if chunk["promptFeedback"]["blockReason"].is_string() => Some(Stop::Refused),
            "" | "FINISH_REASON_UNSPECIFIED" => self.stop,
            "STOP" => Some(Stop::Finished),
            "MAX_TOKENS" | "CONTINUATION" => Some(Stop::CutOff),
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "OTHER") => {
                return Err(Failure::transient(format!("its reply ended with {reason}")));
            }
            _ => Some(Stop::Refused),
        };
        Ok(())
    }

    /// The counts may follow the reason, and only the stream's end says that nothing more will.
    fn is_done(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>, origin: String) -> Option<Reply> {
        Some(Reply {
            stop: self.stop?,
            native: Some(Native::new(origin, self.parts)),
            ..self.reply
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::read_all, *};

    #[test]
    fn a_signature_that_comes_last_goes_back_on_its_text() {
        let parts = [
            json!({"text": "Hm.", "thought": true}),
            json!({"text": "Hel"}),
            json!({"text": "lo"}),
            json!({"text": "", "thoughtSignature": "s"}),
        ];
        let chunk =
            |part| json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]});
        let (reply, items) = read_all(&Gemini, &parts.map(chunk)).unwrap();
        assert_eq!(reply.text, "Hello");
        assert_eq!(items.unwrap(), [json!({"text": "Hello", "thoughtSignature": "s"})]);
    }

    #[test]
    fn a_blocked_prompt_is_a_refusal() {
        let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}});
        assert_eq!(read_all(&Gemini, &[blocked]).unwrap().0.stop, Stop::Refused);
    }
}
