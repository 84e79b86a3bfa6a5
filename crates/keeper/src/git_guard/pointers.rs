//! Whether a path that git would follow leads only to where the guard is watching.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use sandbar_checkpoint::Snapshot;
use sandbar_core::{Item, Result, SandboxId, TreePath, Workspace, WorkspaceId};

pub struct Pointers<'a> {
    pub workspace: &'a Workspace,
    pub state: &'a dyn Snapshot,
}

impl Pointers<'_> {
    /// A `.git` file may lead into the `.git` of a directory above it, as a submodule's or a
    /// worktree's does. No link can be slipped into that path without moving the file too.
    pub fn is_gitdir_safe(&self, file: &TreePath, content: &[u8]) -> Result<bool> {
        let holder = file.parent().unwrap_or_default();
        let target = content
            .strip_prefix(b"gitdir: ")
            .and_then(|path| self.resolve(&holder, path.trim_ascii_end()));
        let Some(target) = target.and_then(|target| self.workspace.relative(&target)) else {
            return Ok(false);
        };
        let is_git = |path: &TreePath| TreePath::is_git_name(path.name());
        let Some(git) = target.ancestors().filter(is_git).last() else { return Ok(false) };
        let is_above = holder.ancestors().any(|above| Some(above) == git.parent());
        Ok(is_above && matches!(self.state.item(&git)?, Some(Item::Directory { .. })))
    }

    /// `commondir` and `gitdir` belong in `worktrees/NAME`. The first leads two up. The second says
    /// where the worktree is, and may be changed only to somewhere in the workspace.
    pub fn is_worktree_link_safe(&self, file: &TreePath, content: &[u8], was_there: bool) -> bool {
        let (holder, content) = (file.parent().unwrap_or_default(), content.trim_ascii_end());
        let is_inside = || {
            self.resolve(&holder, content)
                .is_some_and(|target| target.starts_with(&self.workspace.root))
        };
        holder.parent().is_some_and(|above| above.name() == b"worktrees")
            && if file.name() == b"commondir" {
                content == b"../.."
            } else {
                !was_there || is_inside()
            }
    }

    /// A submodule's repository names its files' directory. Any other could have git write anywhere.
    pub fn is_work_tree_safe(&self, repository: &TreePath, path: &str) -> bool {
        let target = self
            .resolve(repository, path.as_bytes())
            .and_then(|target| self.workspace.relative(&target));
        repository.parent().is_some_and(|above| above.in_git())
            && target.is_some_and(|target| !target.in_git() && self.is_plain(&target, true))
    }

    /// A push to a directory runs its hooks, so it must not be one that only a sandbox has seen into.
    pub fn is_remote_safe(&self, repository: &TreePath, url: &str) -> bool {
        let path = url.strip_prefix("file://").unwrap_or(url);
        if url.contains("::") || url.starts_with('-') {
            return false;
        }
        if let Some((before_colon, rest)) =
            path.split_once(':').filter(|(before, _)| !before.contains('/'))
        {
            return !rest.starts_with("//")
                || ["http", "https", "ssh", "git"].contains(&before_colon);
        }
        // The host's copies of a sandbox's home and caches are in directories with these names.
        if [SandboxId::PREFIX, WorkspaceId::PREFIX, "%", "~"].iter().any(|text| path.contains(text))
        {
            return false;
        }
        let Some(target) = self.resolve(&repository.parent().unwrap_or_default(), path.as_bytes())
        else {
            return false;
        };
        match self.workspace.relative(&target) {
            // A bare word is a remote's name.
            Some(inside) => self.is_plain(&inside, !path.contains('/')),
            None => !target.starts_with("/proc") && !target.starts_with("/dev"),
        }
    }

    /// Whether a path is a captured directory, or with `may_be_missing` has no link in its way.
    fn is_plain(&self, path: &TreePath, may_be_missing: bool) -> bool {
        let is_plain = |path: TreePath| match self.state.item(&path) {
            Ok(Some(Item::Directory { .. })) => true,
            Ok(None) => may_be_missing,
            _ => false,
        };
        path.ancestors().chain([path.clone()]).filter(|path| !path.is_root()).all(is_plain)
    }

    fn resolve(&self, directory: &TreePath, path: &[u8]) -> Option<PathBuf> {
        resolve(&self.workspace.absolute(directory), OsStr::from_bytes(path).as_ref())
    }
}

/// Joins a path to a directory. A `..` after a name could be undoing a link, and gives none.
pub fn resolve(directory: &Path, path: &Path) -> Option<PathBuf> {
    let (mut resolved, mut went_down) = (directory.to_owned(), false);
    for part in path.components() {
        match part {
            Component::ParentDir if went_down => return None,
            Component::ParentDir => drop(resolved.pop()),
            Component::CurDir => {}
            part => {
                went_down = true;
                resolved.push(part);
            }
        }
    }
    path.as_os_str().as_bytes().iter().all(|byte| !byte.is_ascii_control()).then_some(resolved)
}
