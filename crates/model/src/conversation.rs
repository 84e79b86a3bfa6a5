//! A conversation, in a form that belongs to no provider.
//!
//! Sessions store these types as JSON, so a field may be added with a default but never renamed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Usage;

/// All that a model is given.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Its standing instructions.
    pub system: &'a str,
    /// The conversation so far. Each reply with calls is followed by their results.
    pub messages: &'a [Message],
    /// What it may call.
    pub tools: &'a [ToolSpec],
}

/// A tool, as the model is told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolSpec {
    /// What the model calls it by.
    pub name: String,
    /// What it does, and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// One side's turn to speak.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What the user said.
    User(String),
    /// What the model said.
    Reply(Reply),
    /// An answer to each call of the reply before.
    Results(Vec<ToolResult>),
}

/// What the model said, and what it wants run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// Its words to the user.
    pub text: String,
    /// Its tool calls, in order. No two have the same id.
    pub calls: Vec<ToolCall>,
    /// Why it ended.
    pub stop: Stop,
    /// What it cost.
    pub usage: Usage,
    /// The reply as its provider wants it sent back.
    pub native: Option<Native>,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model had finished.
    #[default]
    Finished,
    /// It ran out of tokens, so its calls cannot be trusted.
    CutOff,
    /// The model or a filter declined.
    Refused,
}

/// A reply in its provider's own form, with the signed reasoning that must go back unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Native {
    /// The API and model that made it. Any other gets only the text and the calls.
    pub origin: String,
    /// Its messages, blocks or items.
    pub items: Vec<Value>,
}

/// The model's wish to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool, which may not exist.
    pub name: String,
    /// The arguments as the model wrote them, which may not be JSON.
    pub arguments: String,
}

impl ToolCall {
    pub(crate) fn random_id() -> String {
        format!("call_{:016x}", fastrand::u64(..))
    }

    /// The arguments if they are a JSON object, else an empty one. Servers parse the calls that
    /// are sent back, and refuse the whole request over a broken one.
    pub(crate) fn sound_arguments(&self) -> Value {
        Value::Object(serde_json::from_str(&self.arguments).unwrap_or_default())
    }
}

/// The answer to a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// What the model is told.
    pub text: String,
    /// Whether the tool could not do as it was asked.
    #[serde(default)]
    pub is_error: bool,
}
