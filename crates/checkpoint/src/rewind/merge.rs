//! Makes a change in a state that has moved on since: a three-way merge of the paths that it touches.

use std::collections::{BTreeMap, BTreeSet};

use sandbar_core::{Result, TreePath};
use similar::TextMerge;

use super::Plan;
use crate::{
    diff::is_text,
    git::{self, Siblings},
    state::{
        Delta, Directory, Draft, File, MAX_IN_MEMORY, Node, Scope, alike, compare, is_directory,
    },
    store::{Objects, Stored},
};

/// Carries the change from `from` to `to` over to the draft's base, which is "ours".
pub struct Merge<'a> {
    pub(super) plan: &'a mut Plan,
    pub objects: &'a Objects,
    pub from: Directory,
    pub to: Directory,
    pub draft: Draft<'a>,
    /// The git directories whose refs or index change, with the changes to their refs' files.
    pub repositories: BTreeMap<TreePath, Vec<Delta>>,
    pub siblings: Siblings<'a>,
    pub shift: &'a Shift,
}

/// A change to be merged, and what conflict markers call its two ends.
pub struct Shift {
    pub from: Directory,
    pub to: Directory,
    pub labels: [String; 2],
    /// Whether it brings new work, and does not go back to how things were.
    pub is_new: bool,
}

impl Shift {
    /// The change that takes back what `entry` did between two states.
    pub fn reversing(entry: &Stored, before: Directory, after: Directory) -> Self {
        let labels = ["after", "before"].map(|end| format!("{end} {}", entry.id));
        Self { from: after, to: before, labels, is_new: false }
    }
}

impl<'a> Merge<'a> {
    pub fn run(
        plan: &'a mut Plan,
        objects: &'a Objects,
        shift: &'a Shift,
        scope: &Scope,
    ) -> Result<()> {
        let (from, to, draft) = (shift.from, shift.to, Draft::new(objects, plan.state));
        let siblings = Siblings::new(objects, plan.state, from, to);
        let mut merge =
            Self { plan, objects, from, to, draft, repositories: BTreeMap::new(), siblings, shift };
        let mut passed: Option<TreePath> = None;
        for delta in compare(objects, from, to, scope) {
            let delta = delta?;
            if passed.as_ref().is_some_and(|passed| delta.path.starts_with(passed)) {
                continue;
            }
            let ours = merge.draft.ours(&delta.path)?;
            if [&ours, &delta.new].contains(&&Some(Node::Uncaptured)) {
                merge.plan.leave_uncaptured(&delta.path);
                passed = Some(delta.path);
            } else if super::is_lost_root(&delta) || merge.whole_repository(&delta)? {
                passed = Some(delta.path);
            } else if let Some((git_dir, role)) = git::place(&delta.path) {
                merge.in_repository(git_dir, role, delta, &ours)?;
            } else {
                merge.path(&delta, &ours)?;
            }
        }
        merge.refs_and_objects()?;
        // Half an undo of a repository would be worse than none.
        let at_odds: BTreeSet<_> = merge.plan.conflicts.iter().filter_map(git::top_of).collect();
        for top in at_odds {
            merge.draft.drop_changes(&top);
            merge.plan.note(match shift.is_new {
                true => format!("left your branches and index in {top} as they are"),
                false => format!("left {top} as it is: git has been used there since"),
            });
        }
        let (state, blocked) = merge.draft.finish(to)?;
        merge.plan.state = state;
        merge.plan.conflicts.extend(blocked);
        Ok(())
    }

    /// Merges one path. A conflict in text gets markers; any other leaves ours.
    pub fn path(&mut self, delta: &Delta, ours: &Option<Node>) -> Result<()> {
        if self.if_untouched(delta, ours) {
            return Ok(());
        }
        let files = [&delta.old, &delta.new, ours].map(|node| node.as_ref()?.as_file());
        let merged = match files {
            [Some(from), Some(to), Some(ours)] => self.file(from, to, ours)?,
            _ => None,
        };
        let is_clean = merged.is_some_and(|(_, is_clean)| is_clean);
        if !is_clean {
            self.plan.conflicts.insert(delta.path.clone());
        }
        // Markers would break git's own files.
        if let Some((file, _)) = merged.filter(|_| is_clean || !delta.path.in_git()) {
            self.draft.set(delta.path.clone(), Some(Node::File(file)));
        }
        Ok(())
    }

    /// Makes a change if nothing since stands against it, and says whether that was so.
    pub fn if_untouched(&mut self, Delta { path, old, new }: &Delta, ours: &Option<Node>) -> bool {
        let (was_directory, is_to_be_one) = (is_directory(old), is_directory(new));
        if alike(ours, old) || (was_directory && is_directory(ours) && !is_to_be_one) {
            self.draft.set(path.clone(), new.clone());
            return true;
        }
        // What was done to a directory's mode is no reason to refuse.
        alike(ours, new) || (is_to_be_one && (was_directory || is_directory(ours)))
    }

    /// The merged file, and whether it is free of conflicts. There is none unless it is text.
    fn file(&self, from: File, to: File, ours: File) -> Result<Option<(File, bool)>> {
        let mode = if ours.mode == from.mode { to.mode } else { ours.mode };
        if ours.hash == from.hash {
            return Ok(Some((File { mode, ..to }, true)));
        }
        if to.hash == from.hash || to.hash == ours.hash {
            return Ok(Some((File { mode, ..ours }, true)));
        }
        if [from, to, ours].iter().any(|file| file.size > MAX_IN_MEMORY) {
            return Ok(None);
        }
        let read = |file: File| file.read(self.objects);
        let texts = [read(from)?, read(ours)?, read(to)?];
        if !texts.iter().all(|text| is_text(text)) {
            return Ok(None);
        }
        let mut merge = TextMerge::from_lines(&texts[0][..], &texts[1][..], &texts[2][..]);
        merge.labels(&self.shift.labels[0], "now", &self.shift.labels[1]);
        let mut merged = Vec::new();
        merge.to_writer(&mut merged)?;
        Ok(Some((File::of(self.objects, mode, &merged)?, !merge.is_conflicted())))
    }
}
