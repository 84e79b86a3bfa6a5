//! The agent: a loop between a model and the tools of a sandbox.
//!
//! An [`Agent`] sees a `Sandbox`, a `History` and a `Model`, and has no other way to a file or a
//! process. It prints nothing: a front end draws its [`Event`]s.

mod agent;
mod event;
mod excerpt;
mod outcome;
mod prompt;
mod text_file;
pub mod tools;

pub use agent::{Agent, Options};
pub use event::Event;
pub use outcome::{FileChange, Outcome, Status};
pub use prompt::with_data;
