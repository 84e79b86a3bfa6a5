//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Format, Reader, append, native, result_text, string};
use crate::{
    Message, Native, Progress, Reply, Request, Stop, ToolCall, Usage, Watch, failure::Failure,
    server::Endpoint,
};

/// The API demands a limit. Every current model takes this one.
const MAX_TOKENS: u32 = 32_000;

#[derive(Debug)]
pub(crate) struct Anthropic;

impl Format for Anthropic {
    fn path(&self) -> &'static [&'static str] {
        &["v1", "messages"]
    }

    /// Anthropic's own SDK sends a bearer token, but older gateways read only this.
    fn key_header(&self) -> Option<&'static str> {
        Some("x-api-key")
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn body(&self, endpoint: &Endpoint, request: &Request<'_>) -> Value {
        let mut turns: Vec<_> = request.messages.iter().map(|it| turn(it, endpoint)).collect();
        turns.retain(|(_, blocks)| !blocks.is_empty());
        // Each request repeats the one before, and a cached prefix costs a fraction.
        if let Some(last) = turns.last_mut().and_then(|(_, blocks)| blocks.last_mut()) {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
        let messages = turns.into_iter().map(|(role, blocks)| {
            Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
        });
        let tools = request.tools.iter().map(|tool| {
            json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
        });
        let mut body = json!({
            "model": endpoint.model,
            "max_tokens": endpoint.max_tokens.unwrap_or(MAX_TOKENS),
            "stream": true,
            "system": request.system,
        });
        body["tools"] = tools.collect();
        body["messages"] = messages.collect();
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Events>::default()
    }
}

fn turn(message: &Message, endpoint: &Endpoint) -> (&'static str, Vec<Value>) {
    match message {
        Message::User(text) => ("user", text_block(text).into_iter().collect()),
        Message::Reply(reply) => {
            let plain =
                || text_block(&reply.text).into_iter().chain(reply.calls.iter().map(call_block));
            ("assistant", native(reply, endpoint).unwrap_or_else(|| plain().collect()))
        }
        Message::Results(results) => {
            let blocks = results.iter().map(|result| {
                json!({
                    "type": "tool_result",
                    "tool_use_id": result.id,
                    "content": result_text(result),
                    "is_error": result.is_error,
                })
            });
            ("user", blocks.collect())
        }
    }
}

/// The API refuses a block that is blank, even one that it sent itself.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn call_block(call: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.sound_arguments()})
}

#[derive(Default)]
struct Events {
    blocks: BTreeMap<u64, Value>,
    /// Fresh input, input written to the cache, input read from it, and output.
    tokens: [u64; 4],
    stop: Option<Stop>,
    done: bool,
}

impl Events {
    /// The counts are totals so far, and an event may leave any of them out.
    fn count(&mut self, usage: &Value) {
        let names = ["input", "cache_creation_input", "cache_read_input", "output"];
        for (count, name) in self.tokens.iter_mut().zip(names) {
            *count = usage[format!("{name}_tokens")].as_u64().unwrap_or(*count);
        }
    }
}

impl Reader for Events {
    fn read(&mut self, event: &Value, watch: &Watch<'_>) -> Result<(), Failure> {
        let (index, delta) = (event["index"].as_u64().unwrap_or(0), &event["delta"]);
        match string(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" if event["content_block"].is_object() => {
                self.blocks.insert(index, event["content_block"].clone());
            }
            "content_block_delta" => {
                let block = self.blocks.entry(index).or_insert_with(|| json!({"type": "text"}));
                for field in ["text", "thinking", "signature", "partial_json"] {
                    let Some(more) = delta[field].as_str() else { continue };
                    append(&mut block[field], more);
                    match field {
                        "text" => watch(Progress::Text(more)),
                        "thinking" => watch(Progress::Thinking(more)),
                        _ => {}
                    }
                }
            }
            "message_delta" => {
                self.count(&event["usage"]);
                self.stop = match string(&delta["stop_reason"]) {
                    "" => self.stop,
                    "max_tokens" | "model_context_window_exceeded" => Some(Stop::CutOff),
                    "refusal" => Some(Stop::Refused),
                    _ => Some(Stop::Finished),
                };
            }
            "message_stop" => self.done = true,
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(self: Box<Self>, origin: String) -> Option<Reply> {
        let [input @ .., output_tokens] = self.tokens;
        let usage = Usage {
            input_tokens: input.into_iter().fold(0, u64::saturating_add),
            output_tokens,
            ..Usage::default()
        };
        let mut reply = Reply { stop: self.stop?, usage, ..Reply::default() };
        let mut items = Vec::new();
        for block in self.blocks.into_values() {
            match string(&block["type"]) {
                "text" => {
                    reply.text += string(&block["text"]);
                    items.extend(text_block(string(&block["text"])));
                }
                "tool_use" => {
                    let streamed = block["partial_json"].as_str().filter(|json| !json.is_empty());
                    let call = ToolCall {
                        id: block["id"].as_str().map_or_else(ToolCall::random_id, str::to_owned),
                        name: string(&block["name"]).to_owned(),
                        arguments: streamed
                            .map_or_else(|| block["input"].to_string(), str::to_owned),
                    };
                    items.push(call_block(&call));
                    reply.calls.push(call);
                }
                // Reasoning that was cut off has no signature, and would be refused.
                "thinking" if string(&block["signature"]).is_empty() => {}
                _ => items.push(block),
            }
        }
        Some(Reply { native: Some(Native { origin, items }), ..reply })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::read_all, *};

    #[test]
    fn only_blocks_that_the_api_takes_go_back() {
        let redacted = json!({"type": "redacted_thinking", "data": "x"});
        let blocks = [
            redacted.clone(),
            json!({"type": "thinking", "thinking": "cut", "signature": ""}),
            json!({"type": "text", "text": "\n\n"}),
        ];
        let starts = blocks.iter().enumerate().map(|(index, block)| {
            json!({"type": "content_block_start", "index": index, "content_block": block})
        });
        let end = json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}});
        let reply = read_all(&Anthropic, &starts.chain([end]).collect::<Vec<_>>()).unwrap();
        assert_eq!((reply.stop, reply.native.unwrap().items), (Stop::CutOff, vec![redacted]));
    }

    #[test]
    fn cached_tokens_count_as_input() {
        let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 40, "output_tokens": 1});
        let events = [
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}}),
        ];
        let usage = read_all(&Anthropic, &events).unwrap().usage;
        assert_eq!(usage, Usage { input_tokens: 43, output_tokens: 9, ..Usage::default() });
    }
}
