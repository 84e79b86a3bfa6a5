//! A project's directory on this machine: how it is found, and how checkpoints read and rewrite it.
//!
//! [`Workspaces`] gives a directory its lasting id. [`Directory`] is its [`Tree`](sandbar_core::Tree).

mod apply;
mod directory;
mod git_dir;
mod listing;
mod locate;
mod look;
mod mapped;
mod roots;
mod scan;
pub mod search;
mod skip;
mod sparse;
mod stat_cache;
mod watch;

pub use directory::Directory;
pub use git_dir::find as outside_git_dir;
pub use locate::Workspaces;
