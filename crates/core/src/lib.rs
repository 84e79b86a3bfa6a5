//! The traits and types that every part of Sandbar shares. Nothing here does I/O.
//!
//! A [`Driver`] starts a [`Sandbox`], which runs commands and edits files. Each call that can
//! change something carries an [`Action`], and [`History`] takes an action's changes back.

mod action;
mod command;
mod driver;
mod error;
mod history;
mod id;
mod network;
mod notice;
pub mod os_text;
mod sandbox;
mod search;
mod spec;
pub mod text;
mod tree;
mod tree_path;

pub use action::*;
pub use command::*;
pub use driver::*;
pub use error::*;
pub use history::*;
pub use id::*;
pub use network::*;
pub use notice::*;
pub use os_text::OsText;
pub use sandbox::*;
pub use search::*;
pub use spec::*;
pub use tree::*;
pub use tree_path::*;
