//! A script's lines: those of `--replay`, with faults on top.

use serde::Deserialize;
use serde_json::Value;

/// The answer to one request.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Line {
    pub(super) text: String,
    pub(super) tool_calls: Vec<Call>,
    pub(super) fault: Option<Fault>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    pub name: String,
    /// A string is sent as it is, so it can be bad JSON.
    arguments: Value,
}

/// A way in which real servers fail.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fault {
    /// An HTTP error, and the seconds of its `Retry-After`.
    Status(u16, f64),
    /// The stream closes before the reply's end.
    BreakOff,
    /// The stream goes silent before the reply's end.
    Stall,
    /// An error event takes the place of the reply's end.
    Overloaded,
    /// The token limit is reached in the last call's arguments.
    CutOff,
    /// Chat Completions only: calls have index 0 and no id, and the reply ends with `stop`.
    Sloppy,
}

/// What the model thinks before every reply, and the signature on that.
pub(super) const THOUGHT: [&str; 2] = ["Let me think.", "c2lnbmVk"];

impl Line {
    pub(super) fn is_cut_off(&self) -> bool {
        self.fault == Some(Fault::CutOff)
    }

    /// Each call's name and the text of its arguments.
    pub(super) fn calls(&self) -> impl Iterator<Item = (&str, String)> {
        self.tool_calls.iter().enumerate().map(|(at, Call { name, arguments })| {
            let mut text = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
            if self.is_cut_off() && at + 1 == self.tool_calls.len() {
                text.truncate(text.floor_char_boundary(text.len() * 2 / 3));
            }
            (name.as_str(), text)
        })
    }
}

/// Cuts text into a few deltas.
pub(super) fn deltas(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    characters.chunks((characters.len() / 4).max(3)).map(String::from_iter).collect()
}
