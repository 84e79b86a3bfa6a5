//! Chat Completions, with the ways of the host that it stands in for.

use serde_json::{Map, Value, json};

use super::{
    Asked, Format, Turn,
    responses::check_effort,
    rules::{Pairing, check_tool, fields, list, require, text},
    script::{THOUGHT, deltas, is_own},
};

pub(super) struct Chat;

impl Format for Chat {
    fn check(&self, Asked { host, body, .. }: &Asked) -> Result<Vec<String>, String> {
        check_settings(host, body)?;
        for tool in list(&body["tools"]) {
            require(tool["type"] == "function", "a tool's type must be function")?;
            check_tool(&tool["function"]["name"], &tool["function"]["parameters"])?;
        }
        let (mut pairing, mut before) = (Pairing::default(), "");
        for message in list(&body["messages"]) {
            let role = text(&message["role"]);
            // As the chat templates of many open models insist.
            require(role == "tool" || role != before, "conversation roles must alternate")?;
            before = role;
            if role == "tool" {
                fields(message, &["role", "tool_call_id", "content"], &[])?;
                pairing.result(&message["tool_call_id"], &message["content"])?;
                continue;
            }
            pairing.settled()?;
            require(["system", "user", "assistant"].contains(&role), "unknown role")?;
            let own: &[_] = match thought(host) != json!({}) {
                true => &[
                    "content",
                    "tool_calls",
                    "reasoning_content",
                    "reasoning",
                    "reasoning_details",
                ],
                false => &["content", "tool_calls"],
            };
            fields(message, &["role"], own)?;
            let calls = list(&message["tool_calls"]);
            require(message["tool_calls"] != json!([]), "tool_calls must not be an empty array")?;
            let parts = list(&message["content"]).iter().map(|part| &part["text"]);
            let has_text = parts.chain([&message["content"]]).any(|it| !text(it).trim().is_empty());
            require(has_text || !calls.is_empty(), "content is needed")?;
            calls.iter().try_for_each(|call| check_call(host, message, call, &mut pairing))?;
        }
        pairing.settled().map(|()| pairing.results)
    }

    fn events(&self, turn: &Turn<'_>) -> Vec<Value> {
        let whole = self.whole(turn);
        let chunk = |choices: Value, usage: &Value| {
            json!({
                "id": whole["id"], "object": "chat.completion.chunk", "created": 1,
                "model": "scripted", "choices": choices, "usage": usage,
            })
        };
        let choice = |delta: Value, finish: &Value| {
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), &Value::Null)
        };
        let mut parts = vec![json!({"role": "assistant", "content": ""})];
        match thought(&turn.request.host) {
            thought if thought["reasoning_content"].is_null() => parts.push(thought),
            _ => parts.extend(deltas(THOUGHT[0]).iter().map(|it| json!({"reasoning_content": it}))),
        }
        parts.extend(deltas(&turn.line.text).iter().map(|it| json!({"content": it})));
        for (at, call) in turn.calls("call").into_iter().enumerate() {
            let index = if turn.line.is_sloppy() { 0 } else { at };
            let function = json!({"name": call.name, "arguments": ""});
            let first =
                json!({"index": index, "id": call.id, "type": "function", "function": function});
            let rest = deltas(&call.arguments)
                .into_iter()
                .map(|it| json!({"index": index, "function": {"arguments": it}}));
            parts.extend([first].into_iter().chain(rest).map(|call| json!({"tool_calls": [call]})));
        }
        let finish = choice(json!({}), &whole["choices"][0]["finish_reason"]);
        let end = [finish, chunk(json!([]), &whole["usage"]), json!("[DONE]")];
        parts.into_iter().map(|delta| choice(delta, &Value::Null)).chain(end).collect()
    }

    fn whole(&self, turn: &Turn<'_>) -> Value {
        let mut message = thought(&turn.request.host);
        (message["role"], message["content"]) =
            ("assistant".into(), turn.line.text.as_str().into());
        let calls = turn.calls("call").into_iter().map(|call| {
            let function = json!({"name": call.name, "arguments": call.arguments});
            json!({"id": call.id, "type": "function", "function": function})
        });
        message["tool_calls"] = calls.collect();
        let mut usage = json!({
            "prompt_tokens": turn.input, "prompt_tokens_details": {"cached_tokens": 80},
            "completion_tokens": 10, "total_tokens": turn.input + 10,
        });
        if is_gateway(&turn.request.host) {
            usage["cost"] = 0.00125.into();
        }
        let finish = turn.line.ending(["length", "stop", "tool_calls"]);
        json!({
            "id": format!("chatcmpl-{}", turn.number), "object": "chat.completion", "created": 1,
            "model": "scripted", "usage": usage,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        })
    }

    fn overloaded(&self) -> Value {
        json!({"error": {"type": "server_error", "message": "Overloaded"}})
    }

    fn too_long(&self, request: &Asked, tokens: usize, limit: usize) -> Value {
        let (code, message) = match request.host.as_str() {
            "llamacpp" => (
                json!(400),
                format!(
                    "request ({tokens} tokens) exceeds the available context size ({limit} tokens)"
                ),
            ),
            host => (
                if is_gateway(host) { json!(400) } else { json!("context_length_exceeded") },
                format!(
                    "This model's maximum context length is {limit} tokens. You sent {tokens}."
                ),
            ),
        };
        json!({"error": {"code": code, "message": message}})
    }
}

fn is_gateway(host: &str) -> bool {
    matches!(host, "openrouter" | "vercel")
}

/// The fields of a message that hold its reasoning.
fn thought(host: &str) -> Value {
    let signed =
        json!({"type": "reasoning.text", "index": 0, "text": THOUGHT[0], "signature": THOUGHT[1]});
    match host {
        "openai" | "azure" | "mistral" => json!({}),
        _ if is_gateway(host) => json!({"reasoning": THOUGHT[0], "reasoning_details": [signed]}),
        _ => json!({"reasoning_content": THOUGHT[0]}),
    }
}

fn check_settings(host: &str, body: &Value) -> Result<(), String> {
    let own: &[_] = match host {
        "openai" | "azure" => {
            let renamed = "'max_tokens' is not supported. Use 'max_completion_tokens' instead.";
            require(body["max_tokens"].is_null(), renamed)?;
            check_effort(body, "reasoning_effort", &body["reasoning_effort"])?;
            &["stream_options", "max_completion_tokens", "reasoning_effort", "prompt_cache_key"]
        }
        "openrouter" => &["stream_options", "reasoning", "cache_control"],
        "vercel" => &["stream_options", "reasoning", "providerOptions"],
        "mistral" => &[],
        // The others pass over what they do not know.
        _ => &[
            "stream_options",
            "reasoning_effort",
            "reasoning",
            "cache_control",
            "providerOptions",
            "max_completion_tokens",
            "prompt_cache_key",
        ],
    };
    fields(
        body,
        &["model", "messages"],
        &[&["stream", "tools", "max_tokens", "temperature"], own].concat(),
    )?;
    require(body["tools"] != json!([]), "tools must not be an empty array")?;
    require(
        body["stream"] == true || body["stream_options"].is_null(),
        "that option needs a stream",
    )
}

fn check_call(
    host: &str,
    message: &Value,
    call: &Value,
    pairing: &mut Pairing,
) -> Result<(), String> {
    fields(call, &["id", "type", "function"], &[])?;
    pairing.call(&call["id"])?;
    // As vLLM and llama.cpp do.
    let arguments = serde_json::from_str::<Map<_, _>>(text(&call["function"]["arguments"]));
    require(arguments.is_ok(), "a call's arguments must be a JSON object")?;
    let id = text(&call["id"]);
    if is_own(&call["id"], "call") {
        let thought = thought(host);
        let mut fields = thought.as_object().into_iter().flatten();
        return require(
            fields.all(|(name, it)| message[name] == *it),
            "its thoughts were not returned",
        );
    }
    match host {
        "mistral" => require(
            id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            "a call's id must be a-z, A-Z, 0-9, with a length of 9",
        ),
        "deepseek" => require(
            message["reasoning_content"].is_string(),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        ),
        _ => require(id.len() <= 40, "a call's id must have at most 40 characters"),
    }
}
