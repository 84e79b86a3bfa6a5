//! Plans a restore: the workspace becomes a checkpoint, less what must be left alone.

use std::collections::{BTreeSet, HashMap};

use sandbar_core::{ErrorKind, Result, TreePath};

use super::Plan;
use crate::{
    git::{self, Role},
    state::{Delta, Directory, Draft, Node, Scope, compare, is_directory},
    store::Objects,
};

impl Plan {
    pub(super) fn restore(
        &mut self,
        objects: &Objects,
        target: Directory,
        with_git: bool,
        scope: &Scope,
    ) -> Result<()> {
        let present = self.state;
        for path in &scope.0 {
            if present.get(objects, path)?.or(target.get(objects, path)?).is_none() {
                let error = format!("neither that checkpoint nor the present one has {path}");
                return Err(ErrorKind::NotFound.error(error));
            }
        }
        let own = git::directory_of(objects, present, &TreePath::root())?;
        let mut draft = Draft::forceful(objects, present);
        let mut is_sound = HashMap::new();
        let mut moved_on = BTreeSet::new();
        let mut passed: Option<TreePath> = None;
        for delta in compare(objects, present, target, scope) {
            let delta = delta?;
            let Delta { path, old, new } = &delta;
            if passed.as_ref().is_some_and(|passed| path.starts_with(passed)) {
                continue;
            }
            if [old, new].contains(&&Some(Node::Uncaptured)) {
                self.leave_uncaptured(path);
            }
            if [old, new].contains(&&Some(Node::Uncaptured)) || super::is_lost_root(&delta) {
                passed = Some(delta.path);
                continue;
            }
            if let Some((git_dir, role)) = git::place(path) {
                let names =
                    path.components().take_while(|name| !TreePath::is_git_name(name)).count();
                let top = path
                    .components()
                    .take(names + 1)
                    .fold(TreePath::root(), |top, name| top.join(name));
                if !is_sound.contains_key(&top) {
                    is_sound.insert(top.clone(), git::has_head(objects, present, &top)?);
                }
                if is_sound[&top] && !with_git {
                    moved_on.extend((role == Role::Ref || path.name() == b"HEAD").then_some(top));
                    continue;
                }
                let stays = is_directory(&target.get(objects, &git_dir)?);
                let is_kept = role == Role::Object && new.is_none() && stays;
                let is_foreign = is_sound[&top] && is_of_sibling(path, &git_dir, own.as_ref());
                if is_kept || is_foreign || (role == Role::Lock && new.is_some()) {
                    continue;
                }
            }
            draft.set(delta.path, delta.new);
        }
        let notes =
            moved_on.iter().map(|git| format!("left {git} as it is; --git restores it too"));
        self.notes.extend(notes);
        let (state, blocked) = draft.finish(target)?;
        self.state = state;
        self.conflicts.extend(blocked);
        Ok(())
    }
}

/// Whether a path in the second root is the private state of another worktree than `own`.
fn is_of_sibling(path: &TreePath, git_dir: &TreePath, own: Option<&TreePath>) -> bool {
    let Some((own, inside)) = own.zip(path.in_git_dir()) else { return false };
    let is_private =
        matches!(inside, b"HEAD" | b"index" | b"logs/HEAD") || inside.starts_with(b"worktrees/");
    is_private && git_dir != own && path != own
}
