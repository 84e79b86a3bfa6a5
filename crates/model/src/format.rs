//! The wire formats. Each turns a conversation into a request, and a stream of events into a reply.

mod anthropic;
mod chat;
mod chat_calls;
mod responses;

use std::fmt::Debug;

use serde_json::Value;

pub(crate) use self::{anthropic::Anthropic, chat::Chat, responses::Responses};
use crate::{Reply, Request, ToolResult, Watch, failure::Failure, server::Endpoint};

/// One API.
pub(crate) trait Format: Debug + Sync {
    /// What follows the base URL.
    fn path(&self) -> &'static [&'static str];

    /// A header that carries the key, besides `Authorization`.
    fn key_header(&self) -> Option<&'static str> {
        None
    }

    /// Its own headers.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// A request for a streamed reply.
    fn body(&self, endpoint: &Endpoint, request: &Request<'_>) -> Value;

    /// Starts to read a reply.
    fn reader(&self) -> Box<dyn Reader>;
}

/// Puts one reply together. It passes over what it does not know, since APIs grow.
pub(crate) trait Reader: Send {
    /// Takes an event that is not an error.
    fn read(&mut self, event: &Value, watch: &Watch<'_>) -> Result<(), Failure>;

    /// Takes the `[DONE]` that ends some streams.
    fn done(&mut self) {}

    /// Whether nothing more will come.
    fn is_done(&self) -> bool;

    /// The reply, unless the stream ended too early.
    fn finish(self: Box<Self>, origin: String) -> Option<Reply>;
}

/// The reply in the form that this endpoint gave it, if it did.
fn native(reply: &Reply, endpoint: &Endpoint) -> Option<Vec<Value>> {
    let native = reply.native.as_ref().filter(|native| native.origin == endpoint.origin())?;
    Some(native.items.clone())
}

/// Some servers refuse an empty result.
fn result_text(result: &ToolResult) -> &str {
    if result.text.trim().is_empty() { "(no output)" } else { &result.text }
}

/// A string's text, and nothing for any other value.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items, and none for any other value.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds to the string in `slot`, making one if there is none.
fn append(slot: &mut Value, more: &str) {
    match slot {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// Arguments as text, whether they came as text or as JSON.
pub(crate) fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
fn read_all(format: &dyn Format, events: &[Value]) -> Option<Reply> {
    let mut reader = format.reader();
    for event in events {
        reader.read(event, &|_| ()).unwrap();
    }
    reader.finish(String::new())
}
