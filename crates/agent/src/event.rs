//! What the agent tells a front end.

use sandbar_core::{Change, Ending, Error, Host, SessionId, Step, TurnId};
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

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The model gave its answer.
    Done,
    /// It used all of its steps.
    MaxSteps,
    /// It used all of its time.
    TimedOut,
    /// The user stopped it.
    Interrupted,
    /// The model or the sandbox failed.
    Failed,
}

/// How a turn ended, and what it did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// Why it ended.
    pub status: Status,
    /// The same in words, unless it is done.
    pub error: Option<Error>,
    /// The text of the model's last reply.
    pub text: String,
    /// The conversation.
    pub session: SessionId,
    /// The turn, which can be undone as a whole.
    pub turn: TurnId,
    /// How many replies the model gave.
    pub replies: u32,
    /// What they cost.
    pub usage: Usage,
    /// How many steps it added to the history.
    pub steps: u32,
    /// The files that differ after it, but for `.git` and ignored ones.
    pub changes: Vec<FileChange>,
}

impl Outcome {
    pub(crate) fn new(session: SessionId, turn: TurnId) -> Self {
        Self {
            status: Status::Done,
            error: None,
            text: String::new(),
            session,
            turn,
            replies: 0,
            usage: Usage::default(),
            steps: 0,
            changes: Vec::new(),
        }
    }
}

/// How a turn changed one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// The file, and what happened to it.
    #[serde(flatten)]
    pub change: Change,
    /// The lines added and removed, unless it is binary.
    pub lines: Option<(u64, u64)>,
}
