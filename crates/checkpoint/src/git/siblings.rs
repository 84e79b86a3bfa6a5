//! What in a repository belongs to its other worktrees, outside the workspace. People work there
//! while actions run here, so that is no action's doing, and no undo may touch it.

use std::collections::{BTreeSet, HashMap};

use sandbar_core::{Result, TreePath};

use super::directory_of;
use crate::{
    state::{Delta, Directory},
    store::Objects,
};

/// The other worktrees of each repository that is asked about.
pub struct Siblings<'a> {
    objects: &'a Objects,
    /// The present, the state that a change starts from, and the one that it leads back to.
    states: [Directory; 3],
    known: HashMap<TreePath, Theirs>,
}

#[derive(Default)]
pub struct Theirs {
    git_dirs: Vec<TreePath>,
    /// The branches of those that have moved since the oldest state, such as `refs/heads/main`.
    pub branches: BTreeSet<Vec<u8>>,
}

impl<'a> Siblings<'a> {
    pub fn new(objects: &'a Objects, now: Directory, from: Directory, to: Directory) -> Self {
        Self { objects, states: [now, from, to], known: HashMap::new() }
    }

    /// Whether a path is theirs. One that they cannot do without is not, while it is missing.
    pub fn own(&mut self, Delta { path, .. }: &Delta) -> Result<bool> {
        let Some(top) = super::top_of(path) else { return Ok(false) };
        let (objects, now) = (self.objects, self.states[0]);
        let theirs = self.of(&top)?;
        let inside = path.below(&top).unwrap_or_default();
        let is_branch = theirs.branches.contains(inside.strip_prefix(b"logs/").unwrap_or(inside));
        let is_private = theirs.git_dirs.iter().any(|git_dir| match *git_dir == top {
            true => is_per_worktree(inside),
            false => path.starts_with(git_dir) || inside == b"worktrees",
        });
        let is_vital = is_branch || matches!(path.name(), b"index" | b"gitdir" | b"commondir");
        Ok((is_branch || is_private) && (!is_vital || now.get(objects, path)?.is_some()))
    }

    /// The other worktrees of the repository whose outermost git directory is `top`.
    pub fn of(&mut self, top: &TreePath) -> Result<&Theirs> {
        if !self.known.contains_key(top) {
            self.known.insert(top.clone(), self.find(top)?);
        }
        Ok(&self.known[top])
    }

    fn find(&self, top: &TreePath) -> Result<Theirs> {
        let (objects, [now, _, to]) = (self.objects, self.states);
        let mut theirs = Theirs::default();
        let linked = now.list(objects, &top.join("worktrees"))?.into_iter().map(|(path, _)| path);
        for git_dir in linked.chain((top.name() == TreePath::GIT_DIR).then(|| top.clone())) {
            let head = |state: Directory| state.read(objects, &git_dir.join("HEAD"));
            let is_valid = |head: &Vec<u8>| {
                head.starts_with(b"ref: refs/")
                    || head.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
            };
            if head(now)?.filter(is_valid).is_none() || self.is_inside(&git_dir)? {
                continue;
            }
            // If its log has not grown, it was not that worktree that moved its branch.
            let [log, old_log] =
                [now, to].map(|state| state.get(objects, &git_dir.join("logs/HEAD")));
            let log = log?;
            for state in
                self.states.into_iter().filter(|_| log.is_none() || Ok(&log) != old_log.as_ref())
            {
                let head = head(state)?.unwrap_or_default();
                theirs
                    .branches
                    .extend(head.strip_prefix(b"ref:").map(|it| it.trim_ascii().to_vec()));
            }
            theirs.git_dirs.push(git_dir);
        }
        // A command can make up a worktree, but that must not put our own branch out of reach.
        let own = directory_of(objects, to, &top.parent().unwrap_or_default())?;
        if let Some(own) = own.filter(|_| !theirs.branches.is_empty()) {
            let head = to.read(objects, &own.join("HEAD"))?.unwrap_or_default();
            theirs.branches.remove(head.strip_prefix(b"ref:").unwrap_or_default().trim_ascii());
        }
        Ok(theirs)
    }

    /// Whether the files of a git directory's worktree are in the workspace.
    fn is_inside(&self, git_dir: &TreePath) -> Result<bool> {
        let objects = self.objects;
        for state in self.states {
            if directory_of(objects, state, &TreePath::root())?.as_ref() == Some(git_dir) {
                return Ok(true);
            }
            // The path is absolute, and where the workspace lies is not known here.
            let back = state.read(objects, &git_dir.join("gitdir"))?.unwrap_or_default();
            let back = back.trim_ascii();
            for slash in (0..back.len().min(4096)).filter(|&at| back[at] == b'/') {
                let pointer = state.read(objects, &TreePath::root().join(&back[slash + 1..]))?;
                let ending = [b"/worktrees/", git_dir.name()].concat();
                if pointer.is_some_and(|pointer| pointer.trim_ascii().ends_with(&ending)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Whether a path in the main git directory is the main worktree's own.
pub fn is_per_worktree(path: &[u8]) -> bool {
    let first = path.split(|&byte| byte == b'/').next().unwrap_or_default();
    let is_capitals =
        !first.is_empty() && first.iter().all(|it| it.is_ascii_uppercase() || *it == b'_');
    is_capitals
        || path == b"logs/HEAD"
        || matches!(first, b"index" | b"rebase-merge" | b"rebase-apply" | b"sequencer")
        || first.starts_with(b"sharedindex.")
}
