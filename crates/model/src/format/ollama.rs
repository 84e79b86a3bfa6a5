//! Ollama's own API. Its Chat Completions route cannot set the window, and cuts what does not fit.

use serde_json::{Value, json};

use super::{Distinct, Format, Reader, arguments_text, chat, count, list, set, string};
use crate::{
    Native, Progress, Reply, Request, Stop, Thinking, ToolCall, Usage, Watch, exchange::Exchange,
    failure::Failure, knobs::Knobs,
};

pub(super) struct Ollama;

impl Format for Ollama {
    fn settings(&self, knobs: &Knobs, request: &Request<'_>) -> Value {
        let mut options = json!({});
        set(&mut options, "num_ctx", knobs.window);
        set(&mut options, "num_predict", knobs.max_tokens);
        set(&mut options, "temperature", knobs.temperature);
        let mut body = json!({
            "model": knobs.model,
            "stream": knobs.stream,
            "options": options,
            "truncate": false,
            "shift": false,
        });
        set(&mut body, "tools", chat::tools(request));
        match knobs.thinking {
            None => {}
            Some(Thinking::Off) => body["think"] = false.into(),
            Some(Thinking::Max) => body["think"] = "max".into(),
            Some(level) => body["think"] = level.clamp(Thinking::Low, Thinking::High).name().into(),
        }
        body
    }

    fn system_item(&self, system: &str) -> Option<Value> {
        chat::system_item(system)
    }

    fn items(&self, exchange: &Exchange<'_>, _: &Knobs) -> Vec<Value> {
        let plain =
            || exchange.has_reply().then(|| plain(exchange.said.unwrap_or(""), &exchange.calls));
        let mut items = exchange.native.map_or_else(|| Vec::from_iter(plain()), Vec::from);
        items.extend(exchange.answered().map(|(call, answer)| {
            let name = call.sound_name();
            json!({"role": "tool", "tool_call_id": call.id, "tool_name": name, "content": answer.text})
        }));
        items.extend(exchange.asked.iter().map(|text| json!({"role": "user", "content": text})));
        items
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Lines>::default()
    }
}

fn plain(text: &str, calls: &[ToolCall]) -> Value {
    let calls = calls.iter().enumerate().map(|(index, call)| {
        let (name, arguments) = (call.sound_name(), call.sound_arguments());
        json!({"id": call.id, "function": {"index": index, "name": name, "arguments": arguments}})
    });
    let mut message = json!({"role": "assistant", "content": text});
    set(&mut message, "tool_calls", Value::from_iter(calls));
    message
}

#[derive(Default)]
struct Lines {
    reply: Reply,
    thinking: String,
    distinct: Distinct,
    done: bool,
}

impl Reader for Lines {
    fn read(&mut self, line: &Value, watch: &Watch<'_>) -> Result<(), Failure> {
        let message = &line["message"];
        let (thought, text) = (string(&message["thinking"]), string(&message["content"]));
        if !thought.is_empty() {
            self.thinking += thought;
            watch(Progress::Thinking(thought));
        }
        if !text.is_empty() {
            self.reply.text += text;
            watch(Progress::Text(text));
        }
        for call in list(&message["tool_calls"]) {
            let (id, function) = (string(&call["id"]), &call["function"]);
            let arguments = arguments_text(&function["arguments"]);
            self.reply.calls.extend(self.distinct.admit(id, string(&function["name"]), arguments));
        }
        if line["done"] == true {
            self.done = true;
            self.reply.stop =
                if line["done_reason"] == "length" { Stop::CutOff } else { Stop::Finished };
            self.reply.usage = Usage {
                input_tokens: count(&line["prompt_eval_count"]),
                output_tokens: count(&line["eval_count"]),
                ..Usage::default()
            };
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(self: Box<Self>, origin: String) -> Option<Reply> {
        let mut message = plain(&self.reply.text, &self.reply.calls);
        set(&mut message, "thinking", self.thinking);
        let native = Some(Native::new(origin, vec![message]));
        self.done.then_some(Reply { native, ..self.reply })
    }
}
