//! Chat Completions, which nearly every server speaks, each in its own way.

use serde_json::{Map, Value, json};

use super::{Format, Reader, append, chat_calls::Calls, list, native, result_text, string};
use crate::{
    Message, Native, Progress, Reply, Request, Stop, Usage, Watch, failure::Failure,
    server::Endpoint,
};

#[derive(Debug)]
pub(crate) struct Chat;

impl Format for Chat {
    fn path(&self) -> &'static [&'static str] {
        &["chat", "completions"]
    }

    fn body(&self, endpoint: &Endpoint, request: &Request<'_>) -> Value {
        let mut messages = vec![json!({"role": "system", "content": request.system})];
        for message in request.messages {
            match message {
                Message::User(text) => messages.push(json!({"role": "user", "content": text})),
                Message::Reply(reply) if reply.text.is_empty() && reply.calls.is_empty() => {}
                Message::Reply(reply) => {
                    messages.extend(native(reply, endpoint).unwrap_or_else(|| vec![plain(reply)]));
                }
                Message::Results(results) => messages.extend(results.iter().map(|result| {
                    json!({"role": "tool", "tool_call_id": result.id, "content": result_text(result)})
                })),
            }
        }
        let mut body = json!({
            "model": endpoint.model,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        body["messages"] = messages.into();
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                json!({"type": "function", "function": {
                    "name": tool.name, "description": tool.description, "parameters": tool.parameters,
                }})
            });
            body["tools"] = tools.collect();
        }
        if let Some(max_tokens) = endpoint.max_tokens {
            body["max_tokens"] = max_tokens.into();
        }
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Chunks>::default()
    }
}

fn plain(reply: &Reply) -> Value {
    let text = Some(&reply.text).filter(|text| !text.trim().is_empty() || reply.calls.is_empty());
    let mut message = json!({"role": "assistant", "content": text});
    if !reply.calls.is_empty() {
        let calls = reply.calls.iter().map(|call| {
            let arguments = call.sound_arguments().to_string();
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
        });
        message["tool_calls"] = calls.collect();
    }
    message
}

#[derive(Default)]
struct Chunks {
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

impl Reader for Chunks {
    fn read(&mut self, chunk: &Value, watch: &Watch<'_>) -> Result<(), Failure> {
        if let Some(input_tokens) = chunk["usage"]["prompt_tokens"].as_u64() {
            let output_tokens = chunk["usage"]["completion_tokens"].as_u64().unwrap_or(0);
            self.usage = Usage { input_tokens, output_tokens, ..Usage::default() };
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
        let mut message = plain(&reply);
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
        Some(Reply { native: Some(Native { origin, items: vec![message] }), ..reply })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::read_all, *};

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
        let message = &read_all(&Chat, &events).unwrap().native.unwrap().items[0];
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
        let message = &read_all(&Chat, &pieces).unwrap().native.unwrap().items[0];
        assert_eq!(
            message["thinking_blocks"],
            json!([{"type": "thinking", "thinking": "ab", "signature": "s"}])
        );
    }

    #[test]
    fn a_stream_that_just_ends_gives_no_reply() {
        assert_eq!(read_all(&Chat, &[chunk(json!({"content": "half"}), None)]), None);
    }

    #[test]
    fn a_reply_that_was_not_streamed_is_read() {
        let whole = json!({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]});
        assert_eq!(read_all(&Chat, &[whole]).unwrap().text, "hi");
    }
}
