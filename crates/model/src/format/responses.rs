//! OpenAI's Responses API, used without state: OpenAI stores nothing, and each request has it all.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Format, Reader, list, native, result_text, string};
use crate::{
    Message, Native, Progress, Reply, Request, Stop, ToolCall, Usage, Watch, failure::Failure,
    server::Endpoint,
};

#[derive(Debug)]
pub(crate) struct Responses;

impl Format for Responses {
    fn path(&self) -> &'static [&'static str] {
        &["responses"]
    }

    fn body(&self, endpoint: &Endpoint, request: &Request<'_>) -> Value {
        let mut input = Vec::new();
        for message in request.messages {
            match message {
                Message::User(text) => input.push(json!({"role": "user", "content": text})),
                Message::Reply(reply) => {
                    input.extend(native(reply, endpoint).unwrap_or_else(|| plain(reply)));
                }
                Message::Results(results) => input.extend(results.iter().map(|result| {
                    json!({"type": "function_call_output", "call_id": result.id, "output": result_text(result)})
                })),
            }
        }
        // A strict schema can have no optional argument.
        let tools = request.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        });
        let mut body = json!({
            "model": endpoint.model,
            "instructions": request.system,
            "stream": true,
            "store": false,
        });
        body["tools"] = tools.collect();
        body["input"] = input.into();
        if let Some(max_tokens) = endpoint.max_tokens {
            body["max_output_tokens"] = max_tokens.into();
        }
        body
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Events>::default()
    }
}

fn plain(reply: &Reply) -> Vec<Value> {
    let text =
        (!reply.text.is_empty()).then(|| json!({"role": "assistant", "content": reply.text}));
    let calls = reply.calls.iter().map(|call| {
        let arguments = call.sound_arguments().to_string();
        json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    });
    text.into_iter().chain(calls).collect()
}

#[derive(Default)]
struct Events {
    items: BTreeMap<u64, Value>,
    text: String,
    usage: Usage,
    stop: Option<Stop>,
}

impl Reader for Events {
    fn read(&mut self, event: &Value, watch: &Watch<'_>) -> Result<(), Failure> {
        let (delta, response) = (string(&event["delta"]), &event["response"]);
        match string(&event["type"]).trim_start_matches("response.") {
            "output_item.added" | "output_item.done" if event["item"].is_object() => {
                let index = event["output_index"].as_u64().unwrap_or(0);
                let is_new = self.items.insert(index, event["item"].clone()).is_none();
                if is_new && event["item"]["type"] == "message" && !self.text.is_empty() {
                    self.text += "\n\n";
                    watch(Progress::Text("\n\n"));
                }
            }
            "output_text.delta" | "refusal.delta" => {
                self.text += delta;
                watch(Progress::Text(delta));
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                watch(Progress::Thinking(delta))
            }
            "failed" => return Err(Failure::transient("its reply failed")),
            end @ ("completed" | "incomplete") => {
                // LiteLLM gives the encrypted reasoning only here.
                for whole in list(&response["output"])
                    .iter()
                    .filter(|it| it["encrypted_content"].is_string())
                {
                    let lacks_it = |item: &&mut Value| {
                        item["id"] == whole["id"] && item["encrypted_content"].is_null()
                    };
                    if let Some(item) = self.items.values_mut().find(lacks_it) {
                        item["encrypted_content"] = whole["encrypted_content"].clone();
                    }
                }
                let tokens = |name| response["usage"][name].as_u64().unwrap_or(0);
                self.usage = Usage {
                    input_tokens: tokens("input_tokens"),
                    output_tokens: tokens("output_tokens"),
                    ..Usage::default()
                };
                self.stop = Some(match (end, string(&response["incomplete_details"]["reason"])) {
                    ("completed", _) => Stop::Finished,
                    (_, "content_filter") => Stop::Refused,
                    _ => Stop::CutOff,
                });
            }
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.stop.is_some()
    }

    fn finish(self: Box<Self>, origin: String) -> Option<Reply> {
        let mut reply =
            Reply { text: self.text, stop: self.stop?, usage: self.usage, ..Reply::default() };
        let mut items: Vec<_> = self.items.into_values().collect();
        for item in items.iter_mut().filter(|item| item["type"] == "function_call") {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|it| string(&item[it]).to_owned());
            let call = ToolCall { id, name, arguments };
            item["arguments"] = call.sound_arguments().to_string().into();
            reply.calls.push(call);
        }
        if items
            .iter()
            .flat_map(|item| list(&item["content"]))
            .any(|part| part["type"] == "refusal")
        {
            reply.stop = Stop::Refused;
        }
        // Reasoning is refused if it has nothing after it, or if it would have to be looked up.
        let last = items.len().saturating_sub(1);
        let is_sound = |(at, item): (usize, &Value)| {
            item["type"] != "reasoning" || (at < last && item["encrypted_content"].is_string())
        };
        if reply.stop == Stop::Finished && items.iter().enumerate().all(is_sound) {
            reply.native = Some(Native { origin, items });
        }
        Some(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::read_all, *};

    #[test]
    fn encrypted_reasoning_may_come_only_at_the_end() {
        let sealed = json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "x"});
        let events = [
            json!({"type": "response.output_item.done", "output_index": 0, "item": {"type": "reasoning", "id": "rs_1"}}),
            json!({"type": "response.output_item.done", "output_index": 1, "item": {"type": "message"}}),
            json!({"type": "response.completed", "response": {"output": [sealed]}}),
        ];
        assert_eq!(read_all(&Responses, &events).unwrap().native.unwrap().items[0], sealed);
    }

    #[test]
    fn reasoning_goes_back_only_if_it_is_whole_and_led_somewhere() {
        let sealed = json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "x"});
        let stored = json!({"type": "reasoning", "id": "rs_1"});
        let call = json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"});
        for (items, goes_back) in
            [(vec![&sealed, &call], true), (vec![&stored, &call], false), (vec![&sealed], false)]
        {
            let done = items.iter().enumerate().map(|(index, item)| {
                json!({"type": "response.output_item.done", "output_index": index, "item": item})
            });
            let events: Vec<_> = done.chain([json!({"type": "response.completed"})]).collect();
            assert_eq!(read_all(&Responses, &events).unwrap().native.is_some(), goes_back);
        }
    }
}
