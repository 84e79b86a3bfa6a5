//! Reads a Chat Completions reply, with its reasoning under any of the names that servers give it.

use serde_json::{Map, Value, json};

use super::{calls::Calls, plain};
use crate::{
    Cost, Native, Progress, Reply, Stop, Usage, Watch,
    failure::Failure,
    format::{Reader, append, count, list, string},
};

#[derive(Default)]
pub(super) struct Chunks {
    text: String,
    calls: Calls,
    /// The reasoning, under the names that it came by.
    reasoning: Map<String, Value>,
    details: Vec<Value>,
    thinking_blocks: Vec<Value>,
    /// The text of a thinking block that is not yet signed.
    unsigned: String,
    stop: Option<Stop>,
    usage: Usage,
    done: bool,
}

impl Chunks {
    /// LiteLLM streams Anthropic's thinking as pieces, and a signature ends each block.
    fn add_thinking(&mut self, piece: &Value) {
        self.unsigned += string(&piece["thinking"]);
        let block = match (string(&piece["signature"]), piece["data"].as_str()) {
            (_, Some(data)) => json!({"type": "redacted_thinking", "data": data}),
            ("", _) => return,
            (signature, _) => {
                json!({"type": "thinking", "thinking": self.unsigned, "signature": signature})
            }
        };
        self.unsigned.clear();
        self.thinking_blocks.push(block);
    }

    /// OpenRouter streams a block of reasoning as pieces with one index, and signs the last.
    fn add_detail(&mut self, detail: &Value) {
        let Some(fields) = detail.as_object() else { return };
        let continued = self.details.last_mut().filter(|last| {
            detail["type"] != "reasoning.encrypted"
                && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
        });
        let Some(last) = continued else { return self.details.push(detail.clone()) };
        for (name, value) in fields {
            match name.as_str() {
                "text" | "summary" => append(&mut last[name], string(value)),
                _ if value.is_null() || value == "" => {}
                _ => last[name] = value.clone(),
            }
        }
    }
}

fn usage(usage: &Value) -> Usage {
    let input = &usage["prompt_tokens_details"];
    // With the user's own key at a provider, a gateway's cost is only its fee.
    let upstream = match usage["is_byok"] == true {
        true => usage["cost_details"]["upstream_inference_cost"].as_f64(),
        false => Some(0.0),
    };
    Usage {
        input_tokens: count(&usage["prompt_tokens"]),
        output_tokens: count(&usage["completion_tokens"]),
        cached_tokens: count(&input["cached_tokens"]),
        cache_write_tokens: count(&input["cache_write_tokens"]),
        reasoning_tokens: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
        cost: usage["cost"]
            .as_f64()
            .zip(upstream)
            .map(|(own, upstream)| Cost::from(own + upstream)),
        estimated: false,
    }
}

impl Reader for Chunks {
    fn read(&mut self, chunk: &Value, watch: &Watch<'_>) -> Result<(), Failure> {
        if chunk["usage"]["prompt_tokens"].is_u64() {
            self.usage = usage(&chunk["usage"]);
        }
        let choice = &chunk["choices"][0];
        // A server that cannot stream sends the whole message at once.
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        let thoughts = ["reasoning_content", "reasoning"].map(|name| (name, string(&delta[name])));
        if let Some((name, thought)) = thoughts.into_iter().find(|(_, it)| !it.is_empty()) {
            append(self.reasoning.entry(name).or_insert(Value::Null), thought);
            watch(Progress::Thinking(thought));
        }
        list(&delta["reasoning_details"]).iter().for_each(|detail| self.add_detail(detail));
        list(&delta["thinking_blocks"]).iter().for_each(|piece| self.add_thinking(piece));
        let parts = list(&delta["content"]).iter().map(|part| &part["text"]);
        for text in parts.chain([&delta["content"], &delta["refusal"]]).map(string) {
            if !text.is_empty() {
                self.text += text;
                watch(Progress::Text(text));
            }
        }
        list(&delta["tool_calls"]).iter().for_each(|fragment| self.calls.add(fragment));
        self.stop = match string(&choice["finish_reason"]) {
            "" => self.stop,
            "error" => return Err(Failure::transient("its reply ended in an error")),
            "length" | "model_length" => Some(Stop::CutOff),
            "content_filter" => Some(Stop::Refused),
            // Some servers say `stop` after tool calls, so the calls themselves are what counts.
            _ => self.stop.or(Some(Stop::Finished)),
        };
        Ok(())
    }

    fn done(&mut self) {
        self.done = true;
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(self: Box<Self>, origin: String) -> Option<Reply> {
        let (calls, extras): (Vec<_>, Vec<_>) = self.calls.finish().into_iter().unzip();
        let said_something = !self.text.is_empty() || !calls.is_empty();
        let stop = self.stop.or((self.done && said_something).then_some(Stop::Finished))?;
        let reply = Reply { text: self.text, calls, stop, usage: self.usage, native: None };
        let mut message =
            plain(Some(&*reply.text).filter(|it| !it.trim().is_empty()), &reply.calls);
        for (name, thoughts) in self.reasoning {
            message[name] = thoughts;
        }
        let blocks =
            [("reasoning_details", self.details), ("thinking_blocks", self.thinking_blocks)];
        for (name, blocks) in blocks.into_iter().filter(|(_, blocks)| !blocks.is_empty()) {
            message[name] = blocks.into();
        }
        for (at, extra) in extras.into_iter().enumerate().filter(|(_, extra)| !extra.is_null()) {
            message["tool_calls"][at]["extra_content"] = extra;
        }
        Some(Reply { native: Some(Native::new(origin, vec![message])), ..reply })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{Dialect::Common, read_all};

    fn chunk(delta: Value, finish: Option<&str>) -> Value {
        json!({"choices": [{"delta": delta, "finish_reason": finish}]})
    }

    #[test]
    fn signed_reasoning_goes_back_whole() {
        let piece = |text, signature| {
            let detail =
                json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
            chunk(json!({"reasoning": text, "reasoning_details": [detail]}), None)
        };
        let call =
            json!({"id": "x", "function": {"name": "f", "arguments": "{}"}, "extra_content": 7});
        let events =
            [piece("a", ""), piece("b", "s"), chunk(json!({"tool_calls": [call]}), Some("stop"))];
        let message = &read_all(&Common, &events).unwrap().1.unwrap()[0];
        let whole = json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]);
        assert_eq!(message["reasoning_details"], whole);
        assert_eq!(message["reasoning"], "ab");
        assert_eq!(message["tool_calls"][0]["extra_content"], 7);
    }

    #[test]
    fn thinking_blocks_go_back_only_once_they_are_signed() {
        let pieces = [("a", ""), ("b", ""), ("", "s"), ("cut", "")].map(|(thinking, signature)| {
            let piece = json!({"type": "thinking", "thinking": thinking, "signature": signature});
            chunk(json!({"thinking_blocks": [piece]}), Some("length"))
        });
        let message = &read_all(&Common, &pieces).unwrap().1.unwrap()[0];
        assert_eq!(
            message["thinking_blocks"],
            json!([{"type": "thinking", "thinking": "ab", "signature": "s"}])
        );
    }

    #[test]
    fn a_stream_that_just_ends_gives_no_reply() {
        assert_eq!(read_all(&Common, &[chunk(json!({"content": "half"}), None)]), None);
    }

    #[test]
    fn a_reply_that_was_not_streamed_is_read() {
        let whole = json!({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]});
        assert_eq!(read_all(&Common, &[whole]).unwrap().0.text, "hi");
    }
}
