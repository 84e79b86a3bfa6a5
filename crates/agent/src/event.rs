//! What the agent tells a front end.

use sandbar_core::{Ending, Host, Step};
use sandbar_model::{Progress, ToolCall, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One thing that happened during a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The model is being asked.
    Request {
        /// Which of the turn's requests this is, from 1.
        step: u32,
    },
    /// More of the model's reasoning.
    Thinking {
        /// The new part.
        text: String,
    },
    /// More of the model's text.
    Text {
        /// The new part.
        text: String,
    },
    /// The request failed and will be made again. Its text so far is void.
    Retry {
        /// What went wrong.
        reason: String,
        /// The wait before the next attempt.
        delay_ms: u64,
    },
    /// The model has replied.
    Reply {
        /// All of its text.
        text: String,
        /// What the reply cost.
        usage: Usage,
    },
    /// A call is taken up.
    ToolCall {
        /// Pairs the call with its result.
        id: String,
        /// The tool.
        name: String,
        /// The arguments, or their text if they are not JSON.
        arguments: Value,
    },
    /// A command waits to hear whether it may reach a host.
    HostWanted {
        /// The host.
        host: Host,
    },
    /// A call has been answered.
    ToolResult {
        /// The call's id.
        id: String,
        /// The tool's own output, cut to a length that a model can take.
        output: String,
        /// Whether the tool could not do as it was asked.
        is_error: bool,
        /// How the command ended, if one ran.
        ending: Option<Ending>,
        /// What it changed.
        steps: Vec<Step>,
        /// Sandbar's own word on it, such as that a host was refused.
        notes: Vec<String>,
    },
}

impl From<Progress<'_>> for Event {
    fn from(progress: Progress<'_>) -> Self {
        match progress {
            Progress::Text(text) => Self::Text { text: text.to_owned() },
            Progress::Thinking(text) => Self::Thinking { text: text.to_owned() },
            Progress::Retry { reason, delay } => {
                Self::Retry { reason: reason.to_owned(), delay_ms: delay.as_millis() as u64 }
            }
        }
    }
}

impl From<&ToolCall> for Event {
    fn from(ToolCall { id, name, arguments }: &ToolCall) -> Self {
        let arguments =
            serde_json::from_str(arguments).unwrap_or_else(|_| arguments.as_str().into());
        Self::ToolCall { id: id.clone(), name: name.clone(), arguments }
    }
}
