//! Anthropic's Messages API.

mod events;

use serde_json::{Value, json};

use super::{Format, Reader, declaration, set};
use crate::{Request, Thinking, ToolCall, exchange::Exchange, knobs::Knobs};

/// The API demands a limit, and reasoning counts against it. Every current model takes this one.
const MAX_TOKENS: u64 = 32_000;

pub(super) struct Anthropic;

impl Format for Anthropic {
    fn settings(&self, knobs: &Knobs, request: &Request<'_>) -> Value {
        let room = if knobs.thinking > Some(Thinking::High) { 2 * MAX_TOKENS } else { MAX_TOKENS };
        let max_tokens = knobs.max_tokens.unwrap_or(room.min(knobs.max_output.unwrap_or(room)));
        let mut body =
            json!({"model": knobs.model, "max_tokens": max_tokens, "stream": knobs.stream});
        // The tools and this outlast a compaction and a session, so they get a mark of their own.
        set(
            &mut body,
            "system",
            text_block(request.system).map(|mut block| {
                mark(&mut block);
                vec![block]
            }),
        );
        let tools = request.tools.iter().map(|tool| declaration(tool, "input_schema"));
        set(&mut body, "tools", Value::from_iter(tools));
        set(&mut body, "temperature", knobs.temperature);
        match knobs.thinking {
            None => {}
            Some(Thinking::Off) => body["thinking"] = json!({"type": "disabled"}),
            Some(level) if takes_a_budget(&knobs.model) => {
                // It must be at least 1,024, and leave room for an answer.
                let budget = level.budget().min(max_tokens / 4 * 3);
                let thinking = json!({"type": "enabled", "budget_tokens": budget});
                set(&mut body, "thinking", (budget >= 1024).then_some(thinking));
            }
            Some(level) => {
                body["thinking"] = json!({"type": "adaptive"});
                set(
                    &mut body["thinking"],
                    "display",
                    (!knobs.no_summaries).then_some("summarized"),
                );
                body["output_config"] = json!({"effort": level.max(Thinking::Low).name()});
            }
        }
        body
    }

    fn items(&self, exchange: &Exchange<'_>, _: &Knobs) -> Vec<Value> {
        let plain = || {
            let text = exchange.said.and_then(text_block);
            text.into_iter().chain(exchange.calls.iter().map(call_block)).collect()
        };
        let results = exchange.answered().map(|(call, answer)| {
            json!({
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": answer.text,
                "is_error": answer.is_error,
            })
        });
        let turns: [(_, Vec<_>); 2] = [
            ("assistant", exchange.native.map_or_else(plain, Vec::from)),
            ("user", results.chain(exchange.asked.as_deref().and_then(text_block)).collect()),
        ];
        let turns = turns.into_iter().filter(|(_, blocks)| !blocks.is_empty());
        turns.map(|(role, blocks)| json!({"role": role, "content": blocks})).collect()
    }

    fn mark_for_cache(&self, item: &mut Value) {
        item["content"]
            .as_array_mut()
            .and_then(|blocks| blocks.last_mut())
            .into_iter()
            .for_each(mark);
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<events::Events>::default()
    }
}

fn mark(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}

/// Models up to 4.5 are given a number of tokens to think with, and later ones a level.
fn takes_a_budget(model: &str) -> bool {
    // A longer number is a date.
    let parts = model.split(['-', '.', '@']).filter(|part| part.len() <= 2);
    let mut version = parts.filter_map(|part| part.parse::<u8>().ok());
    version.next().is_some_and(|major| (major, version.next().unwrap_or(0)) <= (4, 5))
}

/// The API refuses a block that is blank, even one that it sent itself.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn call_block(call: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.sound_name(), "input": call.sound_arguments()})
}
