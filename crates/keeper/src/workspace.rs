//! Joins a directory on this machine to its timeline in the user's store. All of it blocks.

use std::{path::Path, sync::Arc};

use sandbar_checkpoint::{Options, Store, Timeline};
use sandbar_core::{Reporter, Result, Tree, Workspace, WorkspaceId};
use sandbar_workspace::{Directory, Workspaces};

use crate::{Record, git_guard::GitGuard};

/// The workspace that `cwd` is in. `data` is the user's data directory.
pub fn locate(data: &Path, cwd: &Path) -> Result<Workspace> {
    register(data).locate(cwd, &|outer, marker| {
        timeline(data, outer, &[], true, Reporter::default())?.made_by_action(marker)
    })
}

/// The workspace with this id, wherever it is now.
pub fn find(data: &Path, id: &WorkspaceId) -> Result<Workspace> {
    register(data).find(id)
}

/// A workspace's timeline, which leaves out what the `skip` patterns name. If it is
/// `guarded`, no action can set git up to run code on the host.
pub fn timeline(
    data: &Path,
    workspace: &Workspace,
    skip: &[String],
    guarded: bool,
    reporter: Reporter,
) -> Result<Timeline> {
    let (store, name) = (store(data)?, workspace.id.as_str());
    let tree = Directory::new(workspace, skip, store.cache_file(name));
    let review = guarded.then(|| Arc::new(GitGuard::new(workspace)) as _);
    Timeline::open(&store, name, Box::new(tree), Options { review, reporter, ..Options::default() })
}

/// The directories that a sandbox has mounted, as a tree. `directory` is the sandbox's own.
pub(crate) fn tree_of(record: &Record, files: &Workspace, directory: &Path) -> Box<dyn Tree> {
    let tree = Directory::new(files, &record.upkeep.skip, directory.join("stat-cache"));
    Box::new(tree.seen_at(record.inside()))
}

/// The user's checkpoint store.
pub fn store(data: &Path) -> Result<Store> {
    Store::open(&data.join("store"))
}

fn register(data: &Path) -> Workspaces {
    Workspaces::new(data, std::env::home_dir().as_deref())
}
