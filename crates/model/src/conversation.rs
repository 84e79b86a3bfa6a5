//! A conversation, in a form that belongs to no provider.
//!
//! Sessions store these types as JSON, so a field may be added with a default but never renamed.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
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

/// How many messages two conversations start with alike.
pub(crate) fn alike(one: &[Message], other: &[Message]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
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
// Shared, so that a copy is told from a changed one by its address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Native(Arc<Form>);

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Form {
    origin: String,
    items: Vec<Value>,
}

impl Native {
    pub(crate) fn new(origin: String, items: Vec<Value>) -> Self {
        Self(Arc::new(Form { origin, items }))
    }

    /// Its messages, blocks or parts, if this provider and model made them.
    pub(crate) fn items(&self, origin: &str) -> Option<&[Value]> {
        (self.0.origin == origin).then_some(&self.0.items)
    }
}

impl Serialize for Native {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Native {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Form::deserialize(deserializer).map(|form| Self(Arc::new(form)))
    }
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

    /// The name, in the characters that every API takes. The model may have made it up.
    pub(crate) fn sound_name(&self) -> String {
        let sound = |it: char| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' };
        let name: String = self.name.chars().map(sound).take(64).collect();
        if name.is_empty() { "unnamed".into() } else { name }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_reply_opens_whatever_fields_it_lacks_or_has_gained() {
        let native = json!({"origin": "a b", "items": [{"signature": "s"}]});
        let stored = json!({"reply": {"text": "hi", "native": native, "mood": "good"}});
        let message: Message = serde_json::from_value(stored).unwrap();
        let again = serde_json::to_value(&message).unwrap();
        assert_eq!((&again["reply"]["text"], &again["reply"]["native"]), (&json!("hi"), &native));
        assert_eq!(serde_json::from_value::<Message>(again).unwrap(), message);
    }
}
