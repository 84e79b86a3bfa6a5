//! Chat Completions, which nearly every server speaks, each in its own way.

mod calls;
mod chunks;

use serde_json::{Value, json};

use super::{Format, Reader, cache_key, declaration, set};
use crate::{Request, Thinking, ToolCall, exchange::Exchange, knobs::Knobs};

/// Whose additions to the format a server takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Common,
    OpenAi,
    OpenRouter,
    Vercel,
}

impl Format for Dialect {
    fn settings(&self, knobs: &Knobs, request: &Request<'_>) -> Value {
        let mut body = json!({"model": knobs.model, "stream": knobs.stream});
        if knobs.stream && !knobs.no_stream_options {
            body["stream_options"] = json!({"include_usage": true});
        }
        set(&mut body, "tools", tools(request));
        set(&mut body, "temperature", knobs.temperature);
        let limit = if knobs.completion_tokens { "max_completion_tokens" } else { "max_tokens" };
        set(&mut body, limit, knobs.max_tokens);
        let effort = knobs.thinking.map(Thinking::effort);
        match self {
            Self::Common | Self::OpenAi => set(&mut body, "reasoning_effort", effort),
            _ => set(&mut body, "reasoning", effort.map(|effort| json!({"effort": effort}))),
        }
        match self {
            Self::OpenAi => body["prompt_cache_key"] = cache_key(request).into(),
            // The others that OpenRouter serves cache without being asked.
            Self::OpenRouter if knobs.model.contains("anthropic/") => {
                body["cache_control"] = json!({"type": "ephemeral"});
            }
            Self::Vercel => body["providerOptions"] = json!({"gateway": {"caching": "auto"}}),
            _ => {}
        }
        body
    }

    fn system_item(&self, system: &str) -> Option<Value> {
        system_item(system)
    }

    fn items(&self, exchange: &Exchange<'_>, knobs: &Knobs) -> Vec<Value> {
        let mut items = match exchange.native {
            Some(native) => native.to_vec(),
            None => {
                Vec::from_iter(exchange.has_reply().then(|| plain(exchange.said, &exchange.calls)))
            }
        };
        if knobs.fill_reasoning
            && let Some(Value::Object(reply)) = items.first_mut()
        {
            reply.entry("reasoning_content").or_insert_with(|| " ".into());
        }
        items.extend(exchange.answered().map(|(call, answer)| {
            json!({"role": "tool", "tool_call_id": call.id, "content": answer.text})
        }));
        items.extend(exchange.asked.iter().map(|text| json!({"role": "user", "content": text})));
        items
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<chunks::Chunks>::default()
    }
}

pub(super) fn tools(request: &Request<'_>) -> Value {
    let tool = |tool| {
        Value::from_iter([
            ("type", "function".into()),
            ("function", declaration(tool, "parameters")),
        ])
    };
    request.tools.iter().map(tool).collect()
}

pub(super) fn system_item(system: &str) -> Option<Value> {
    (!system.trim().is_empty()).then(|| json!({"role": "system", "content": system}))
}

fn plain(text: Option<&str>, calls: &[ToolCall]) -> Value {
    let calls = calls.iter().map(|call| {
        let function =
            json!({"name": call.sound_name(), "arguments": call.sound_arguments().to_string()});
        json!({"id": call.id, "type": "function", "function": function})
    });
    let mut message = json!({"role": "assistant", "content": text});
    set(&mut message, "tool_calls", Value::from_iter(calls));
    message
}
