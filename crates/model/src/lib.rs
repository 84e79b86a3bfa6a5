//! Language models behind one trait.
//!
//! A [`Model`] takes a conversation and returns the next [`Reply`]. [`ModelSpec::connect`] gives one
//! that streams from a server, and [`Replay`] one that reads a file.

mod conversation;
mod failure;
mod format;
mod provider;
mod replay;
mod server;

use std::time::Duration;

use async_trait::async_trait;
use sandbar_core::Result;

pub use conversation::*;
pub use provider::{ModelSpec, Provider};
pub use replay::Replay;

/// Something that continues a conversation.
#[async_trait]
pub trait Model: Send + Sync {
    /// What to call it in front of the user.
    fn name(&self) -> &str;

    /// Gets the next reply, showing its progress to `watch`. Dropping the future abandons it.
    async fn reply(&self, request: &Request<'_>, watch: &Watch<'_>) -> Result<Reply>;
}

/// Hears of a reply while it is made.
pub type Watch<'a> = dyn Fn(Progress<'_>) + Send + Sync + 'a;

/// News of a reply that is not yet whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// More of its text.
    Text(&'a str),
    /// More of the model's reasoning.
    Thinking(&'a str),
    /// The attempt failed, and what it has shown is void. Another follows.
    Retry {
        /// What went wrong.
        reason: &'a str,
        /// The wait before the next attempt.
        delay: Duration,
    },
}
