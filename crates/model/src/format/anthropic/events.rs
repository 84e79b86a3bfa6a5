//! Reads a reply from Anthropic.

use serde_json::{Value, json};

use super::{call_block, text_block};
use crate::{
    Native, Progress, Reply, Stop, Usage, Watch,
    failure::Failure,
    format::{Distinct, Reader, append, list, string},
};

#[derive(Default)]
pub(super) struct Events {
    /// Each with its index. A gateway may give one index to several.
    blocks: Vec<(u64, Value)>,
    /// Its input is only the part that had nothing to do with the cache.
    usage: Usage,
    stop: Option<Stop>,
    done: bool,
}

impl Events {
    /// The counts are totals so far, and an event may leave any of them out.
    fn count(&mut self, usage: &Value) {
        for (count, value) in [
            (&mut self.usage.input_tokens, &usage["input_tokens"]),
            (&mut self.usage.output_tokens, &usage["output_tokens"]),
            (&mut self.usage.cached_tokens, &usage["cache_read_input_tokens"]),
            (&mut self.usage.cache_write_tokens, &usage["cache_creation_input_tokens"]),
            (&mut self.usage.reasoning_tokens, &usage["output_tokens_details"]["thinking_tokens"]),
        ] {
            *count = value.as_u64().unwrap_or(*count);
        }
    }

    fn start(&mut self, index: u64, block: &Value, watch: &Watch<'_>) {
        if block.is_object() {
            show(block, watch);
            self.blocks.push((index, block.clone()));
        }
    }

    fn add(&mut self, index: u64, delta: &Value, watch: &Watch<'_>) {
        let at = self.blocks.iter().rposition(|block| block.0 == index).unwrap_or_else(|| {
            self.blocks.push((index, json!({"type": "text"})));
            self.blocks.len() - 1
        });
        for field in ["text", "thinking", "signature", "partial_json"] {
            if let Some(more) = delta[field].as_str() {
                append(&mut self.blocks[at].1[field], more);
            }
        }
        show(delta, watch);
    }

    fn end(&mut self, reason: &Value, usage: &Value) {
        self.count(usage);
        self.stop = match string(reason) {
            "" => self.stop,
            "max_tokens" | "model_context_window_exceeded" => Some(Stop::CutOff),
            "refusal" => Some(Stop::Refused),
            _ => Some(Stop::Finished),
        };
    }
}

fn show(part: &Value, watch: &Watch<'_>) {
    match (string(&part["text"]), string(&part["thinking"])) {
        ("", "") => {}
        ("", thought) => watch(Progress::Thinking(thought)),
        (text, _) => watch(Progress::Text(text)),
    }
}

impl Reader for Events {
    fn read(&mut self, event: &Value, watch: &Watch<'_>) -> Result<(), Failure> {
        let index = event["index"].as_u64().unwrap_or(0);
        match string(&event["type"]) {
            "message" => {
                list(&event["content"]).iter().for_each(|block| self.start(0, block, watch));
                self.end(&event["stop_reason"], &event["usage"]);
            }
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => self.start(index, &event["content_block"], watch),
            "content_block_delta" => self.add(index, &event["delta"], watch),
            "message_delta" => self.end(&event["delta"]["stop_reason"], &event["usage"]),
            "message_stop" => self.done = true,
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(self: Box<Self>, origin: String) -> Option<Reply> {
        let mut usage = self.usage;
        let cached = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
        usage.input_tokens = usage.input_tokens.saturating_add(cached);
        let mut reply = Reply { stop: self.stop?, usage, ..Reply::default() };
        let (mut items, mut distinct) = (Vec::new(), Distinct::default());
        for (_, block) in self.blocks {
            match string(&block["type"]) {
                "text" => {
                    reply.text += string(&block["text"]);
                    items.extend(text_block(string(&block["text"])));
                }
                "tool_use" => {
                    let streamed = block["partial_json"].as_str().filter(|json| !json.is_empty());
                    let arguments = streamed.map_or_else(|| block["input"].to_string(), Into::into);
                    let call =
                        distinct.admit(string(&block["id"]), string(&block["name"]), arguments);
                    items.extend(call.iter().map(call_block));
                    reply.calls.extend(call);
                }
                // Reasoning that was cut off has no signature, and would be refused.
                "thinking" if string(&block["signature"]).is_empty() => {}
                _ => items.push(block),
            }
        }
        // Nor may a message end in reasoning.
        while items.len() > 1 && items.pop_if(|last| last["type"] == "thinking").is_some() {}
        Some(Reply { native: Some(Native::new(origin, items)), ..reply })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Anthropic, *};
    use crate::format::read_all;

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
        let (reply, items) =
            read_all(&Anthropic, &starts.chain([end]).collect::<Vec<_>>()).unwrap();
        assert_eq!((reply.stop, items.unwrap()), (Stop::CutOff, vec![redacted]));
    }

    #[test]
    fn cached_tokens_count_as_input() {
        let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 40, "output_tokens": 1});
        let events = [
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}}),
        ];
        let usage = read_all(&Anthropic, &events).unwrap().0.usage;
        assert_eq!(
            usage,
            Usage { input_tokens: 43, output_tokens: 9, cached_tokens: 40, ..Usage::default() }
        );
    }
}
