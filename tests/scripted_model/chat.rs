//! Chat Completions.

use axum::http::HeaderMap;
use serde_json::{Map, Value, json};

use super::{
    Format, Pairing, check_tool, fields, list, require,
    script::{Fault, Line, THOUGHT, deltas},
    text,
};

pub(super) struct Chat;

impl Format for Chat {
    fn check(&self, _: &HeaderMap, request: &Value) -> Result<Vec<String>, String> {
        fields(
            request,
            &["model", "messages"],
            &["stream", "stream_options", "tools", "max_tokens"],
        )?;
        for tool in list(&request["tools"]) {
            require(tool["type"] == "function", "a tool's type must be function")?;
            check_tool(&tool["function"]["name"], &tool["function"]["parameters"])?;
        }
        let mut pairing = Pairing::default();
        for message in list(&request["messages"]) {
            if message["role"] == "tool" {
                fields(message, &["role", "tool_call_id", "content"], &[])?;
                pairing.result(&message["tool_call_id"], &message["content"])?;
                continue;
            }
            pairing.settled()?;
            require(
                ["system", "user", "assistant"].contains(&text(&message["role"])),
                "unknown role",
            )?;
            let calls = list(&message["tool_calls"]);
            require(message["tool_calls"] != json!([]), "tool_calls must not be an empty array")?;
            require(message["content"].is_string() || !calls.is_empty(), "content is needed")?;
            for call in calls {
                fields(call, &["id", "type", "function"], &[])?;
                pairing.call(&call["id"])?;
                // As vLLM and llama.cpp do, and then DeepSeek.
                let arguments =
                    serde_json::from_str::<Map<_, _>>(text(&call["function"]["arguments"]));
                require(arguments.is_ok(), "a call's arguments must be a JSON object")?;
                require(
                    message["reasoning_content"] == THOUGHT[0],
                    "reasoning must be passed back",
                )?;
            }
        }
        pairing.settled().map(|()| pairing.results)
    }

    fn events(&self, line: &Line, number: usize) -> Vec<Value> {
        let chunk = |choices: Value, usage: Value| {
            json!({
                "id": format!("chatcmpl-{number}"), "object": "chat.completion.chunk", "created": 1,
                "model": "scripted", "choices": choices, "usage": usage,
            })
        };
        let choice = |delta: Value, finish: Option<&str>| {
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null)
        };
        let sloppy = line.fault == Some(Fault::Sloppy);
        let mut parts = vec![json!({"role": "assistant", "content": ""})];
        parts.extend(deltas(THOUGHT[0]).iter().map(|it| json!({"reasoning_content": it})));
        parts.extend(deltas(&line.text).iter().map(|it| json!({"content": it})));
        for (at, (name, arguments)) in line.calls().enumerate() {
            let (index, id) =
                if sloppy { (0, None) } else { (at, Some(format!("call_{number}_{at}"))) };
            let function = json!({"name": name, "arguments": ""});
            let first = json!({"index": index, "id": id, "type": "function", "function": function});
            let rest = deltas(&arguments)
                .into_iter()
                .map(|it| json!({"index": index, "function": {"arguments": it}}));
            parts.extend([first].into_iter().chain(rest).map(|call| json!({"tool_calls": [call]})));
        }
        let finish = match line.is_cut_off() {
            true => "length",
            false if sloppy || line.tool_calls.is_empty() => "stop",
            false => "tool_calls",
        };
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
        let end = [choice(json!({}), Some(finish)), chunk(json!([]), usage), json!("[DONE]")];
        parts.into_iter().map(|delta| choice(delta, None)).chain(end).collect()
    }

    fn overloaded(&self) -> Value {
        json!({"error": {"type": "server_error", "message": "Overloaded"}})
    }
}
