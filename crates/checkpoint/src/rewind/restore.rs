//! Plans a restore: the workspace becomes a checkpoint, less what must be left alone.

use std::collections::{BTreeSet, HashMap};

use sandbar_core::{ErrorKind, Result, TreePath};

use super::Plan;
use crate::{
    git::{self, Role, Siblings, refs},
    state::{Delta, Directory, Draft, File, Mode, Node, Scope, compare, is_directory},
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
        let mut siblings = Siblings::new(objects, present, present, target);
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
            if let Some(((git_dir, role), top)) = git::place(path).zip(git::top_of(path)) {
                if !is_sound.contains_key(&top) {
                    is_sound.insert(top.clone(), git::has_head(objects, present, &top)?);
                }
                if is_sound[&top] && !with_git {
                    moved_on.extend((role == Role::Ref || path.name() == b"HEAD").then_some(top));
                    continue;
                }
                let stays = is_directory(&target.get(objects, &git_dir)?);
                let is_kept = role == Role::Object && new.is_none() && stays;
                let is_foreign = siblings.own(&delta)?;
                if is_foreign && role == Role::Ref {
                    self.leave_to_sibling(path);
                }
                if is_kept || is_foreign || (role == Role::Lock && new.is_some()) {
                    continue;
                }
            }
            draft.set(delta.path, delta.new);
        }
        // A sibling's branch may be packed, now or then, so it gets a file that overrides that.
        for (top, _) in is_sound.iter().filter(|(_, is_sound)| with_git || !**is_sound) {
            let branches = &siblings.of(top)?.branches;
            let now =
                if branches.is_empty() { continue } else { refs::read(objects, present, top)? };
            for (name, value) in now.iter().filter(|(name, _)| branches.contains(*name)) {
                let file = draft.ours(&top.join(name))?.and_then(|node| node.as_file());
                let new = || File::of(objects, Mode::FILE, &[value, &b"\n"[..]].concat());
                draft.set(top.join(name), Some(Node::File(file.map_or_else(new, Ok)?)));
            }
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
