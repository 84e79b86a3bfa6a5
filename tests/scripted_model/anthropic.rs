//! Anthropic's Messages API.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{
    Asked, Format, Turn,
    rules::{Pairing, check_tool, fields, list, one_of, require, text},
    script::{THOUGHT, deltas, is_own},
};

pub(super) struct Anthropic;

impl Format for Anthropic {
    fn check(&self, Asked { headers, body, .. }: &Asked) -> Result<Vec<String>, String> {
        require(headers.contains_key("anthropic-version"), "anthropic-version is needed")?;
        let optional = ["stream", "system", "tools", "thinking", "output_config", "temperature"];
        fields(body, &["model", "messages", "max_tokens"], &optional)?;
        check_thinking(body)?;
        for tool in list(&body["tools"]) {
            fields(tool, &["name", "input_schema"], &["description", "type", "cache_control"])?;
            check_tool(&tool["name"], &tool["input_schema"])?;
        }
        let messages = list(&body["messages"]);
        let blocks = messages.iter().flat_map(|message| list(&message["content"]));
        let marks = blocks.chain(list(&body["system"])).filter(|it| !it["cache_control"].is_null());
        require(marks.count() <= 4, "at most 4 blocks may have cache_control")?;
        let user_is_last = messages.last().is_some_and(|last| last["role"] == "user");
        require(user_is_last, "the user must speak last")?;
        let (mut pairing, mut prefix) = (Pairing::default(), Prefix::of(body));
        for message in messages {
            fields(message, &["role", "content"], &[])?;
            let blocks = list(&message["content"]);
            let has_content = !blocks.is_empty() || !text(&message["content"]).trim().is_empty();
            require(has_content, "content must not be empty")?;
            match text(&message["role"]) {
                "assistant" => pairing.settled()?,
                role => require(role == "user", "unknown role")?,
            }
            for block in blocks {
                check_block(block, &blocks[0], &prefix, &mut pairing)?;
            }
            prefix.add(message);
        }
        pairing.settled().map(|()| pairing.results)
    }

    fn events(&self, turn: &Turn<'_>) -> Vec<Value> {
        let stream = |kind: &str, field: &str, text: &str| -> Vec<Value> {
            deltas(text).iter().map(|it| json!({"type": kind, field: it})).collect()
        };
        let mut message = self.whole(turn);
        let mut thought = stream("thinking_delta", "thinking", THOUGHT[0]);
        thought.push(
            json!({"type": "signature_delta", "signature": message["content"][0]["signature"]}),
        );
        // The real one, too, sometimes opens a text block and leaves it empty.
        let mut blocks = vec![
            (json!({"type": "thinking", "thinking": "", "signature": ""}), thought),
            (json!({"type": "text", "text": ""}), stream("text_delta", "text", &turn.line.text)),
        ];
        blocks.extend(turn.calls("toolu").iter().map(|call| {
            let block = json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}});
            (block, stream("input_json_delta", "partial_json", &call.arguments))
        }));
        let end = json!({"stop_reason": message["stop_reason"].take()});
        (message["content"], message["usage"]["output_tokens"]) = (json!([]), 1.into());
        let mut events =
            vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        for (at, (block, deltas)) in blocks.into_iter().enumerate() {
            let index = if turn.line.is_sloppy() { at.min(2) } else { at };
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            let delta =
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            events.extend(deltas.iter().map(delta));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": end, "usage": {"output_tokens": 10}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn whole(&self, turn: &Turn<'_>) -> Value {
        let mut prefix = Prefix::of(&turn.request.body);
        list(&turn.request.body["messages"]).iter().for_each(|message| prefix.add(message));
        let mut content = vec![
            json!({"type": "thinking", "thinking": THOUGHT[0], "signature": prefix.signature()}),
            json!({"type": "text", "text": turn.line.text}),
        ];
        content.extend(turn.calls("toolu").iter().map(|call| {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.object()})
        }));
        json!({
            "id": format!("msg_{}", turn.number), "type": "message", "role": "assistant",
            "model": "scripted", "content": content,
            "stop_reason": turn.line.ending(["max_tokens", "end_turn", "tool_use"]),
            "usage": {"input_tokens": turn.input - 80, "cache_read_input_tokens": 80, "output_tokens": 10},
        })
    }

    fn error(&self, _: u16, message: &str) -> Value {
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    }

    fn overloaded(&self) -> Value {
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    }

    fn too_long(&self, _: &Asked, tokens: usize, limit: usize) -> Value {
        self.error(400, &format!("prompt is too long: {tokens} tokens > {limit} maximum"))
    }
}

/// What a signature is bound to: the system prompt, the tools and the messages before it.
struct Prefix(DefaultHasher);

impl Prefix {
    fn of(body: &Value) -> Self {
        let mut prefix = Self(DefaultHasher::new());
        [&body["system"], &body["tools"]].map(Value::to_string).hash(&mut prefix.0);
        prefix
    }

    fn add(&mut self, message: &Value) {
        for block in list(&message["content"]).iter().chain([&message["content"]]) {
            let parts = [&block["text"], &block["id"], &block["content"], block];
            parts.into_iter().filter_map(Value::as_str).for_each(|part| part.hash(&mut self.0));
        }
    }

    fn signature(&self) -> String {
        format!("{}{:016x}", THOUGHT[1], self.0.finish())
    }
}

/// Models up to 4.5 take only a budget. Those from 5 take only a level, and cannot stop thinking.
fn check_thinking(body: &Value) -> Result<(), String> {
    let (model, thinking) = (text(&body["model"]), &body["thinking"]);
    let (is_old, is_new) = (model.contains("-4-5"), model.starts_with("claude-opus-5"));
    let kinds: &[_] = match (is_old, is_new) {
        (true, _) => &["enabled", "disabled"],
        (_, true) => &["adaptive"],
        _ => &["enabled", "disabled", "adaptive"],
    };
    one_of("thinking.type", &thinking["type"], kinds)?;
    let efforts: &[_] = if is_old { &[] } else { &["low", "medium", "high", "xhigh", "max"] };
    one_of("output_config.effort", &body["output_config"]["effort"], efforts)?;
    let (budget, max_tokens) = (thinking["budget_tokens"].as_u64(), body["max_tokens"].as_u64());
    let fits = thinking["type"] != "enabled" || (budget >= Some(1024) && budget < max_tokens);
    require(fits, "`budget_tokens` must be at least 1024, and less than `max_tokens`")?;
    let is_fixed = is_new || thinking["type"] == "enabled";
    require(
        !is_fixed || body["temperature"].is_null(),
        "`temperature` is deprecated for this model.",
    )
}

fn check_block(
    block: &Value,
    first: &Value,
    prefix: &Prefix,
    pairing: &mut Pairing,
) -> Result<(), String> {
    match text(&block["type"]) {
        "text" => {
            fields(block, &["type", "text"], &["cache_control", "citations"])?;
            pairing.settled()?;
            require(!text(&block["text"]).trim().is_empty(), "text blocks must not be blank")
        }
        "thinking" => {
            fields(block, &["type", "thinking", "signature"], &[])?;
            let invalid = "Invalid `signature` in `thinking` block.";
            let is_ours = text(&block["signature"]).starts_with(THOUGHT[1]);
            require(is_ours && block["thinking"] == THOUGHT[0], invalid)?;
            require(
                block["signature"] == prefix.signature(),
                &format!("{invalid} The block is bound to a different conversation."),
            )
        }
        "tool_use" => {
            fields(block, &["type", "id", "name", "input"], &["cache_control"])?;
            let is_whole = first["type"] == "thinking" || !is_own(&block["id"], "toolu");
            require(is_whole, "the blocks before a tool_use must be passed back")?;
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
