//! The part of a copy's changes that may reach the user's directory. A copy is not trusted.

use std::collections::BTreeSet;

use sandbar_core::{Result, TreePath};

use crate::{
    git::{self, Role},
    rewind::listed,
    state::{Delta, Directory, Draft, Node, Scope, compare, is_directory},
    store::{Archive, Objects},
};

/// What comes back from a git directory besides objects, refs, logs and the index. None of it can
/// name a program, as the to-do list of a rebase can.
const GIT_STATE: [&[u8]; 10] = [
    b"",
    b"HEAD",
    b"shallow",
    b"MERGE_HEAD",
    b"MERGE_MODE",
    b"MERGE_MSG",
    b"CHERRY_PICK_HEAD",
    b"REVERT_HEAD",
    b"info/exclude",
    b"info/sparse-checkout",
];
/// A new repository cannot do without these. The review checks them.
const GIT_FOUNDATION: [&[u8]; 3] = [b"config", b"commondir", b"gitdir"];
const SET_ID: u16 = 0o6000;

/// What a copy has done since its base.
pub struct Work {
    pub base: Directory,
    /// The base, with the changes that may be applied.
    pub state: Directory,
    /// What was left out, for the user.
    pub notes: Vec<String>,
}

impl Archive {
    /// The work that leads from `base` to this copy's state `now`.
    pub fn work(&self, base: Directory, now: Directory) -> Result<Work> {
        let (objects, withheld) = (&self.objects, self.origin()?.withheld);
        let mut draft = Draft::new(objects, base);
        let [mut of_git, mut users, mut too_large] = [(); 3].map(|()| BTreeSet::new());
        let mut passed: Option<TreePath> = None;
        for delta in compare(objects, base, now, &Scope::all()) {
            let delta = delta?;
            let path = &delta.path;
            if path.is_root() || passed.as_ref().is_some_and(|passed| path.starts_with(passed)) {
                continue;
            }
            let left = if let Some(top) = withheld_above(objects, withheld, path)? {
                users.insert(top.clone());
                top
            } else if delta.new == Some(Node::Uncaptured) {
                too_large.insert(path.clone());
                delta.path
            } else if !may_come_back(objects, base, now, &delta)? {
                let is_passing = git::place(path).is_some_and(|(_, role)| role != Role::Other);
                if !is_passing && is_worth_telling(&delta) {
                    of_git.insert(path.clone());
                }
                continue;
            } else {
                let new = without_privileges(&delta);
                draft.set(delta.path, new);
                continue;
            };
            passed = Some(left);
        }
        let notes = [
            (of_git, "git could run code on your machine through that"),
            (users, "you have your own, which the copy was not given"),
            (too_large, "no checkpoint holds that"),
        ];
        let notes = (notes.iter().filter(|(paths, _)| !paths.is_empty()))
            .map(|(paths, why)| format!("left out {}: {why}", listed(paths)));
        Ok(Work { base, state: draft.finish(now)?.0, notes: notes.collect() })
    }
}

/// The path at or above this one that the copy was not given.
fn withheld_above(
    objects: &Objects,
    withheld: Directory,
    path: &TreePath,
) -> Result<Option<TreePath>> {
    let (mut directory, mut walked) = (withheld, TreePath::root());
    for name in path.components().take_while(|_| withheld.uncaptured > 0) {
        walked = walked.join(name);
        match directory.child(objects, name)? {
            Some(Node::Directory(below)) => directory = below,
            node => return Ok(node.map(|_| walked)),
        }
    }
    Ok(None)
}

/// Whether git on the user's machine can safely be given this change.
fn may_come_back(
    objects: &Objects,
    base: Directory,
    now: Directory,
    delta: &Delta,
) -> Result<bool> {
    // Some file systems take `.GIT` for `.git`.
    let is_disguised = |name: &[u8]| name.eq_ignore_ascii_case(b".git") && name != b".git";
    if delta.path.components().any(is_disguised) {
        return Ok(delta.new.is_none());
    }
    let Some((git_dir, role)) = git::place(&delta.path) else { return Ok(true) };
    let inside = delta.path.below(&git_dir).unwrap_or_default();
    let is_repository = |state: Directory| state.get(objects, &git_dir).map(|it| is_directory(&it));
    Ok(match role {
        _ if delta.new.is_none() && !is_repository(now)? => true,
        // An object is named after its content, so new content under an old name is a forgery.
        Role::Object => delta.old.is_none() || delta.new.is_none(),
        Role::Lock => false,
        Role::Other => {
            let is_plain_directory = delta.to_change().is_none() && !inside.starts_with(b"rebase-");
            (is_plain_directory && inside != b"sequencer")
                || GIT_STATE.contains(&inside)
                || inside.starts_with(b"reftable/")
                || (GIT_FOUNDATION.contains(&inside) && !is_repository(base)?)
        }
        _ => true,
    })
}

fn is_worth_telling(delta: &Delta) -> bool {
    let name = delta.path.name();
    delta.to_change().is_some() && !name.ends_with(b".sample") && name != b"description"
}

/// The new node, with no owner and no set-id bit that the old one lacked.
fn without_privileges(Delta { old, new, .. }: &Delta) -> Option<Node> {
    let mut new = new.clone();
    match &mut new {
        Some(Node::File(file)) => {
            let old = old.as_ref().and_then(Node::as_file).map(|old| old.mode);
            file.mode.bits &= !SET_ID | old.map_or(0, |old| old.bits);
            file.mode.owner = old.and_then(|old| old.owner);
        }
        Some(Node::Directory(new)) => {
            new.mode.owner = old.as_ref().and_then(|old| old.as_directory()?.mode.owner);
        }
        _ => {}
    }
    new
}
