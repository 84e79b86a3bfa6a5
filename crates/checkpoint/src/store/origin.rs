//! What journals say of copies: where each came from, and how much of its work is applied.

use sandbar_core::{CheckpointId, SandboxId, WorkspaceId};
use serde::{Deserialize, Serialize};

use crate::state::Directory;

/// What a copy's timeline knows of where it came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The timeline that its work is applied to, if there is one.
    pub workspace: Option<WorkspaceId>,
    /// Its base until the first apply.
    pub base: Directory,
    /// Has an uncaptured node at each of the user's paths that the copy was not given.
    pub withheld: Directory,
}

/// A move of a copy's base, which is the state of the copy that the workspace has had applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advance {
    pub copy: SandboxId,
    pub from: Directory,
    pub to: Directory,
}

/// What a workspace knows of a fork whose source had been applied there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heir {
    pub copy: SandboxId,
    /// Its first base.
    pub base: Directory,
    /// How entries that are older than the fork would have moved its base.
    pub moves: Vec<(CheckpointId, Advance)>,
}
