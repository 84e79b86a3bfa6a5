//! Ollama's own API.

use serde_json::{Value, json};

use super::{
    Asked, Format, Turn,
    rules::{Pairing, check_tool, fields, list, one_of, require, text},
    script::{THOUGHT, deltas},
};

pub(super) struct Ollama;

impl Format for Ollama {
    fn check(&self, Asked { body, .. }: &Asked) -> Result<Vec<String>, String> {
        let optional = ["stream", "tools", "options", "think", "truncate", "shift"];
        fields(body, &["model", "messages"], &optional)?;
        if !body["think"].is_boolean() {
            one_of("think", &body["think"], &["low", "medium", "high", "max"])?;
        }
        // The real one would answer, having dropped the start of the conversation.
        let is_whole = body["options"]["num_ctx"].is_u64() && body["truncate"] == false;
        require(is_whole, "this request would be cut short in silence")?;
        for tool in list(&body["tools"]) {
            check_tool(&tool["function"]["name"], &tool["function"]["parameters"])?;
        }
        let mut pairing = Pairing::default();
        for message in list(&body["messages"]) {
            require(message["content"].is_string(), "content must be a string")?;
            if message["role"] == "tool" {
                fields(message, &["role", "content", "tool_name"], &["tool_call_id"])?;
                pairing.result(&message["tool_call_id"], &message["content"])?;
                continue;
            }
            fields(message, &["role", "content"], &["thinking", "tool_calls"])?;
            pairing.settled()?;
            for call in list(&message["tool_calls"]) {
                require(call["function"]["arguments"].is_object(), "arguments must be an object")?;
                pairing.call(&call["id"])?;
            }
        }
        pairing.settled().map(|()| pairing.results)
    }

    fn events(&self, turn: &Turn<'_>) -> Vec<Value> {
        let mut last = self.whole(turn);
        let whole =
            std::mem::replace(&mut last["message"], json!({"role": "assistant", "content": ""}));
        let mut parts = Vec::new();
        for field in ["thinking", "content"] {
            parts.extend(deltas(text(&whole[field])).iter().map(|it| json!({field: it})));
        }
        parts.extend(list(&whole["tool_calls"]).iter().map(|call| json!({"tool_calls": [call]})));
        parts.extend([json!({"content": ""}), json!({"content": ""})]);
        let line = |mut message: Value| {
            message["role"] = "assistant".into();
            json!({"model": "scripted", "message": message, "done": false})
        };
        parts.into_iter().map(line).chain([last]).collect()
    }

    fn whole(&self, turn: &Turn<'_>) -> Value {
        let calls = turn.calls("call").into_iter().map(|call| {
            json!({"id": call.id, "function": {"name": call.name, "arguments": call.object()}})
        });
        json!({
            "model": "scripted", "done": true, "done_reason": turn.line.ending(["length", "stop", "stop"]),
            "prompt_eval_count": turn.input, "eval_count": 10,
            "message": {
                "role": "assistant", "content": turn.line.text, "thinking": THOUGHT[0],
                "tool_calls": Value::from_iter(calls),
            },
        })
    }

    fn error(&self, _: u16, message: &str) -> Value {
        json!({"error": message})
    }

    fn overloaded(&self) -> Value {
        self.error(500, "Overloaded")
    }

    fn too_long(&self, _: &Asked, _: usize, _: usize) -> Value {
        self.error(400, "the input length exceeds the context length")
    }
}
