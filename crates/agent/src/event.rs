//! What the agent tells a front end. Sessions store these, so a field that is added needs a default.

use jiff::Timestamp;
use sandbar_core::{Ending, Error, Host, Step, TurnId};
use sandbar_model::{Progress, ToolCall, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Check, Mode, Outcome, Rewound,
    tools::{Answer, Preview, Todo},
};

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A turn begins. It ends with a [`Event::Result`].
    Prompt {
        /// The turn, as the timeline's entries name it.
        turn: TurnId,
        /// Its place in the session, from 1.
        number: u32,
        /// The user's words, or `!` and their own command.
        text: String,
        /// The mode that it begins in.
        mode: Mode,
        /// When it began.
        time: Timestamp,
    },
    /// More words of the user have joined the turn.
    Steer {
        /// The words.
        text: String,
    },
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
        /// How full the model's window is now.
        context: ContextUse,
        /// The tokens written, over the time from the request to the reply's end.
        tokens_per_second: Option<f64>,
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
    /// A call waits for a [`Request::Approve`](crate::Request::Approve).
    Approval {
        /// The call's id.
        id: String,
        /// The command, or the diff.
        preview: Preview,
        /// Where it would run, and whether it could be undone.
        place: String,
        /// What "always" would cover.
        always: String,
    },
    /// The model waits for a [`Request::Answer`](crate::Request::Answer).
    Question {
        /// The call's id.
        id: String,
        /// What it asks.
        question: String,
        /// Answers that it suggests. Any other will do.
        options: Vec<String>,
    },
    /// More of a running command's output: whole, plain lines. A flood is thinned out.
    Output {
        /// The call's id.
        id: String,
        /// The lines.
        text: String,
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
        /// The edit that a file tool made.
        diff: Option<String>,
    },
    /// The model has changed its to-do list.
    Todos {
        /// All of the list.
        todos: Vec<Todo>,
    },
    /// The call just answered ran tests or a build.
    Check {
        /// Which, and how that ended.
        check: Check,
    },
    /// Sandbar has told the model something, such as that a check failed, or has changed a setting
    /// that the model refused.
    Note {
        /// The gist, for the user.
        text: String,
    },
    /// The conversation is being shortened.
    Compacting,
    /// It has been.
    Compacted {
        /// About how many tokens it had.
        before: u64,
        /// About how many it has.
        after: u64,
    },
    /// The mode has changed.
    Mode {
        /// The new one.
        mode: Mode,
    },
    /// The model has changed.
    Model {
        /// The new one.
        model: String,
    },
    /// The session was rewound, or this is what a rewind would do.
    Rewound(Box<Rewound>),
    /// A request other than a turn failed.
    Error {
        /// Why.
        error: Error,
    },
    /// A turn has ended.
    Result(Box<Outcome>),
    /// No request is left.
    Idle,
}

/// How much of a model's window a conversation takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextUse {
    /// The conversation's tokens: as the server counts them, or else an estimate.
    pub tokens: u64,
    /// The window's, if that is known.
    pub window: Option<u64>,
}

impl Event {
    pub(crate) fn answered(id: &str, answer: Answer) -> Self {
        let Answer { output, is_error, ending, steps, notes, diff, .. } = answer;
        Self::ToolResult { id: id.to_owned(), output, is_error, ending, steps, notes, diff }
    }

    /// The entries that this added to the timeline.
    pub(crate) fn steps(&self) -> &[Step] {
        match self {
            Self::ToolResult { steps, .. } => steps,
            _ => &[],
        }
    }
}

impl From<Progress<'_>> for Event {
    fn from(progress: Progress<'_>) -> Self {
        match progress {
            Progress::Text(text) => Self::Text { text: text.to_owned() },
            Progress::Thinking(text) => Self::Thinking { text: text.to_owned() },
            Progress::Note(text) => Self::Note { text: text.to_owned() },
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
