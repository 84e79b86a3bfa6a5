//! A linked worktree or a submodule as a plain repository, for a copy that has no second root, and
//! the way back.

use sandbar_core::{Result, TreePath};

use super::{directory_of, siblings::is_per_worktree};
use crate::{
    state::{Directory, Node},
    store::Objects,
};

/// The state with its second root as `.git`, less all that is another worktree's.
pub fn flatten(objects: &Objects, state: Directory) -> Result<Directory> {
    let (git, second) = roots();
    let Some(common) = state.get(objects, &second)? else { return Ok(state) };
    let plain = state.graft(objects, &second, None)?;
    let Some(own) = own_directory(objects, state)? else { return Ok(plain) };
    let mut plain = plain.graft(objects, &git, Some(common))?;
    plain = plain.graft(objects, &git.join("worktrees"), None)?;
    if own != second {
        for (name, _) in private(objects, state, &second)? {
            plain = plain.graft(objects, &git.join(name), None)?;
        }
        for (name, node) in private(objects, state, &own)? {
            plain = plain.graft(objects, &git.join(name), Some(node))?;
        }
    }
    Ok(plain)
}

/// Whether `state` has a second root where `other` has none.
pub fn is_flattened(objects: &Objects, state: Directory, other: Directory) -> Result<bool> {
    Ok(own_directory(objects, state)?.is_some() && other.get(objects, &roots().1)?.is_none())
}

/// A flattened state, laid out as `model` is.
pub fn relink(objects: &Objects, plain: Directory, model: Directory) -> Result<Directory> {
    let (git, second) = roots();
    let repository = plain.get(objects, &git)?.filter(|node| node.as_directory().is_some());
    let mut linked = plain.graft(objects, &git, model.get(objects, &git)?)?;
    linked = linked.graft(objects, &second, repository)?;
    let Some(own) = own_directory(objects, model)?.filter(|own| *own != second) else {
        return Ok(linked);
    };
    for (name, node) in private(objects, plain, &git)? {
        linked = linked.graft(objects, &second.join(&name), None)?;
        linked = linked.graft(objects, &own.join(name), Some(node))?;
    }
    Ok(linked)
}

fn roots() -> (TreePath, TreePath) {
    (TreePath::root().join(".git"), TreePath::root().join(TreePath::GIT_DIR))
}

/// The workspace's own git directory, if that is in a second root.
fn own_directory(objects: &Objects, state: Directory) -> Result<Option<TreePath>> {
    let own = directory_of(objects, state, &TreePath::root())?;
    let has_second = state.get(objects, &roots().1)?.is_some();
    Ok(own.filter(|own| has_second && own.in_git_dir().is_some()))
}

/// What a git directory holds for one worktree alone, by its path in there.
fn private(
    objects: &Objects,
    state: Directory,
    git_dir: &TreePath,
) -> Result<Vec<(Vec<u8>, Node)>> {
    let mut held = state.list(objects, git_dir)?;
    held.extend(state.list(objects, &git_dir.join("logs"))?);
    let named =
        held.into_iter().filter_map(|(path, node)| Some((path.below(git_dir)?.to_vec(), node)));
    Ok(named.filter(|(name, _)| is_per_worktree(name) || name == b"config.worktree").collect())
}
