//! What the model is sent: the sum of a session's facts.

use sandbar_core::{ActionId, CheckpointId};
use sandbar_model::{Message, ToolCall, ToolResult};
use serde::{Deserialize, Serialize};

use crate::{
    compaction::{BYTES_PER_TOKEN, size},
    tools::{Answer, ToolState},
};

/// About what the system prompt and the tools take, until a server says.
const PREAMBLE_TOKENS: u64 = 2000;

/// What an item does to the conversation.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fact {
    /// Adds a message. Results join those just before them.
    Said(Message),
    /// The first call with no result may have run, as this action.
    Began(ActionId),
    /// Takes the place of every message.
    Compacted(Vec<Message>),
    /// What the tools remember.
    Tools(ToolState),
    /// A rewind of this session made this entry, so it is no news to the model.
    Rewound(CheckpointId),
}

impl Fact {
    pub fn note(words: &str) -> Self {
        Self::Said(Message::User(format!("[Sandbar] {words}")))
    }

    pub fn result(id: &str, answer: &Answer) -> Self {
        let (id, text, is_error) = (id.to_owned(), answer.text(), answer.is_error);
        Self::Said(Message::Results(vec![ToolResult { id, text, is_error }]))
    }
}

pub(crate) struct Conversation {
    messages: Vec<Message>,
    tokens: u64,
    began: Option<ActionId>,
}

impl Default for Conversation {
    fn default() -> Self {
        Self { messages: Vec::new(), tokens: PREAMBLE_TOKENS, began: None }
    }
}

impl Conversation {
    pub(super) fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Said(message) => {
                (self.tokens, self.began) = (self.tokens_with(&message), None);
                match (self.messages.last_mut(), message) {
                    (Some(Message::Results(all)), Message::Results(more)) => all.extend(more),
                    (_, message) => self.messages.push(message),
                }
            }
            Fact::Began(action) => self.began = Some(action),
            Fact::Compacted(all) => (self.tokens, self.messages) = (Self::tokens_of(&all), all),
            Fact::Tools(_) | Fact::Rewound(_) => {}
        }
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// About how many tokens the next request will have.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The same with one more message. A reply brings the server's own count.
    pub fn tokens_with(&self, message: &Message) -> u64 {
        match message {
            Message::Reply(reply) if reply.usage.input_tokens > 0 && !reply.usage.estimated => {
                reply.usage.input_tokens.saturating_add(reply.usage.output_tokens)
            }
            _ => self.tokens.saturating_add((size(message) / BYTES_PER_TOKEN) as u64),
        }
    }

    pub fn tokens_of(messages: &[Message]) -> u64 {
        PREAMBLE_TOKENS + (messages.iter().map(size).sum::<usize>() / BYTES_PER_TOKEN) as u64
    }

    /// The last reply's calls that have no result, and the action of the first if it had begun.
    pub fn open_calls(&self) -> (Vec<ToolCall>, Option<ActionId>) {
        let calls = match self.messages.as_slice() {
            [.., Message::Reply(reply)] => &reply.calls[..],
            [.., Message::Reply(reply), Message::Results(results)] => {
                reply.calls.get(results.len()..).unwrap_or_default()
            }
            _ => &[],
        };
        (calls.to_vec(), self.began.clone())
    }
}
