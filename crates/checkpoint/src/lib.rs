//! Checkpoints: a [`Store`] for each user, and in it a [`Timeline`] for each workspace.
//!
//! - `store` keeps objects and entries on disk, as `docs/store.md` describes.
//! - `state` is a workspace at one moment: a Merkle tree of those objects.
//! - `timeline` captures states from a [`Tree`](sandbar_core::Tree), and records who changed what.
//! - `rewind` and `diff` undo, restore and compare; `git` is what they know of repositories.
//! - `copy` starts one timeline from another, and merges its work back.

mod copy;
mod diff;
mod git;
mod rewind;
mod state;
mod store;
mod timeline;

pub use copy::{Packing, Source};
pub use store::{Budget, CheckReport, GcReport, Store};
pub use timeline::{
    Correction, OpenAction, Options, Outcome, Review, SizeLimits, Snapshot, Tenancy, Timeline,
    Verdict,
};
