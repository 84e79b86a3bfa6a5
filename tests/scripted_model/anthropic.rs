//! Anthropic's Messages API.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{
    Format, Pairing, check_tool, fields, list, require,
    script::{Line, THOUGHT, deltas},
    text,
};

pub(super) struct Anthropic;

impl Format for Anthropic {
    fn check(&self, headers: &HeaderMap, request: &Value) -> Result<Vec<String>, String> {
        require(headers.contains_key("anthropic-version"), "anthropic-version is needed")?;
        fields(request, &["model", "messages", "max_tokens"], &["stream", "system", "tools"])?;
        for tool in list(&request["tools"]) {
            fields(tool, &["name", "input_schema"], &["description", "type", "cache_control"])?;
            check_tool(&tool["name"], &tool["input_schema"])?;
        }
        let messages = list(&request["messages"]);
        let blocks = messages.iter().flat_map(|message| list(&message["content"]));
        let marks = blocks.filter(|block| !block["cache_control"].is_null()).count();
        require(marks <= 4, "at most 4 blocks may have cache_control")?;
        require(
            messages.last().is_some_and(|last| last["role"] == "user"),
            "the user must speak last",
        )?;
        let mut pairing = Pairing::default();
        for message in messages {
            fields(message, &["role", "content"], &[])?;
            let blocks = list(&message["content"]);
            require(
                !blocks.is_empty() || message["content"].is_string(),
                "content must not be empty",
            )?;
            match text(&message["role"]) {
                "assistant" => pairing.settled()?,
                role => require(role == "user", "unknown role")?,
            }
            for block in blocks {
                check_block(block, &blocks[0], &mut pairing)?;
            }
        }
        pairing.settled().map(|()| pairing.results)
    }

    fn events(&self, line: &Line, number: usize) -> Vec<Value> {
        let stream = |kind: &str, field: &str, text: &str| -> Vec<Value> {
            deltas(text).iter().map(|it| json!({"type": kind, field: it})).collect()
        };
        let mut thought = stream("thinking_delta", "thinking", THOUGHT[0]);
        thought.push(json!({"type": "signature_delta", "signature": THOUGHT[1]}));
        // The real one, too, sometimes opens a text block and leaves it empty.
        let mut blocks = vec![
            (json!({"type": "thinking", "thinking": "", "signature": ""}), thought),
            (json!({"type": "text", "text": ""}), stream("text_delta", "text", &line.text)),
        ];
        blocks.extend(line.calls().enumerate().map(|(at, (name, arguments))| {
            let id = format!("toolu_{number}_{at}");
            let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
            (block, stream("input_json_delta", "partial_json", &arguments))
        }));
        let message = json!({
            "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": "scripted",
            "content": [], "stop_reason": null,
            "usage": {"input_tokens": 20, "cache_read_input_tokens": 80, "output_tokens": 1},
        });
        let mut events =
            vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            events.extend(
                deltas
                    .iter()
                    .map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let reason = match line.is_cut_off() {
            true => "max_tokens",
            false if line.tool_calls.is_empty() => "end_turn",
            false => "tool_use",
        };
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn overloaded(&self) -> Value {
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    }
}

fn check_block(block: &Value, first: &Value, pairing: &mut Pairing) -> Result<(), String> {
    match text(&block["type"]) {
        "text" => {
            fields(block, &["type", "text"], &["cache_control", "citations"])?;
            pairing.settled()?;
            require(!text(&block["text"]).trim().is_empty(), "text blocks must not be blank")
        }
        "thinking" => {
            fields(block, &["type", "thinking", "signature"], &[])?;
            require(
                [text(&block["thinking"]), text(&block["signature"])] == THOUGHT,
                "invalid signature",
            )
        }
        "tool_use" => {
            fields(block, &["type", "id", "name", "input"], &["cache_control"])?;
            require(first["type"] == "thinking", "thinking must be passed back before tool_use")?;
            require(block["input"].is_object(), "input must be an object")?;
            pairing.call(&block["id"])
        }
        "tool_result" => {
            fields(block, &["type", "tool_use_id"], &["content", "is_error", "cache_control"])?;
            pairing.result(&block["tool_use_id"], &block["content"])
        }
        other => Err(format!("unknown block type {other:?}")),
    }
}
