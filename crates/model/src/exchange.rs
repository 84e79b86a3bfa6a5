//! The conversation cut into exchanges, each in a form that any provider accepts.

use std::borrow::Cow;

use serde_json::Value;

use crate::{Message, Reply, ToolCall};

/// A reply, and all that the user's side said before the next. Many models insist that the two
/// sides take turns.
#[derive(Default)]
pub(crate) struct Exchange<'a> {
    /// The reply's text, unless that is blank.
    pub said: Option<&'a str>,
    pub calls: Cow<'a, [ToolCall]>,
    /// The reply as this provider and model gave it, if they did.
    pub native: Option<&'a [Value]>,
    /// One for each call, in their order.
    pub answers: Vec<Answer<'a>>,
    /// The user's words, which are never blank.
    pub asked: Option<String>,
}

pub(crate) struct Answer<'a> {
    /// Never blank.
    pub text: &'a str,
    pub is_error: bool,
}

/// The reply that this message is, if it starts an exchange. One that says nothing does not.
pub(crate) fn opening(message: &Message) -> Option<&Reply> {
    match message {
        Message::Reply(it) if !it.text.trim().is_empty() || !it.calls.is_empty() => Some(it),
        _ => None,
    }
}

impl<'a> Exchange<'a> {
    /// `messages` start at `place` in the conversation. Only a reply from `origin` stays native.
    pub fn new(messages: &'a [Message], place: usize, origin: Option<&str>) -> Self {
        let mut exchange = Self::default();
        let (mut results, mut words) = (Vec::new(), Vec::new());
        for message in messages {
            match message {
                Message::User(text) if !text.trim().is_empty() => words.push(text.as_str()),
                Message::Results(more) => results.extend(more),
                _ => {}
            }
        }
        if let Some(reply) = messages.first().and_then(opening) {
            exchange.said = Some(reply.text.as_str()).filter(|text| !text.trim().is_empty());
            exchange.native = origin.and_then(|origin| reply.native.as_ref()?.items(origin));
            exchange.calls = match exchange.native {
                Some(_) => Cow::Borrowed(&reply.calls),
                None => renamed(&reply.calls, place).into(),
            };
            let answers = reply.calls.iter().map(|call| {
                let result = results.iter().find(|result| result.id == call.id);
                let text = result.map_or("(no result)", |result| or_no_output(&result.text));
                Answer { text, is_error: result.is_none_or(|result| result.is_error) }
            });
            exchange.answers = answers.collect();
        }
        if words.is_empty() && exchange.answers.is_empty() {
            words.push("(no message)");
        }
        exchange.asked = (!words.is_empty()).then(|| words.join("\n\n"));
        exchange
    }

    /// Whether it has a reply. The first has none.
    pub fn has_reply(&self) -> bool {
        self.said.is_some() || !self.calls.is_empty()
    }

    /// Each call with its answer.
    pub fn answered(&self) -> impl Iterator<Item = (&ToolCall, &Answer<'a>)> {
        self.calls.iter().zip(&self.answers)
    }
}

/// Some servers refuse an empty result.
pub(crate) fn or_no_output(text: &str) -> &str {
    if text.trim().is_empty() { "(no output)" } else { text }
}

/// Another's ids may be too long, hold odd characters, or start again with each reply. Nine
/// letters and digits suit even Mistral, and the same place always gives the same id.
fn renamed(calls: &[ToolCall], place: usize) -> Vec<ToolCall> {
    let rename = |(at, call): (usize, &ToolCall)| ToolCall {
        id: format!("c{place:05x}{at:03x}"),
        ..call.clone()
    };
    calls.iter().enumerate().map(rename).collect()
}
