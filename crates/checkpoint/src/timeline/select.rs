//! Finds entries: by id or name, and by where they stand in the chain of undos.

use std::collections::{HashMap, HashSet};

use sandbar_core::{
    CheckpointId, EntryKind, Error, ErrorKind, Result, Selection, TreePath, TurnId, text,
};

use crate::{
    state::{Directory, Scope, compare},
    store::{Archive, Stored},
};

/// An entry, and how much of it later ones have taken back.
pub struct Standing {
    pub entry: Stored,
    pub is_undone: bool,
    undone_paths: Vec<TreePath>,
}

impl Archive {
    /// The entry with this name, or whose id starts with this.
    pub fn find(&self, checkpoint: &str) -> Result<Stored> {
        Ok(self.find_standing(checkpoint)?.entry)
    }

    pub fn find_standing(&self, checkpoint: &str) -> Result<Standing> {
        let mut found = Vec::new();
        for standing in self.standings() {
            let standing = standing?;
            let entry = &standing.entry;
            if entry.id.as_str() == checkpoint || (entry.is_named() && entry.label == checkpoint) {
                return Ok(standing);
            }
            if !checkpoint.is_empty() && entry.id.as_str().starts_with(checkpoint) {
                found.push(standing);
            }
        }
        let shown = text::one_line(checkpoint);
        let whose = if self.ledger().origin.is_some() { &self.name } else { "this workspace" };
        match (found.pop(), found.last()) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(other)) => Err(ErrorKind::Usage
                .error(format!("{shown} could be {} or {}", one.entry.id, other.entry.id))
                .hint("give more of the id")),
            (None, _) => Err(ErrorKind::NotFound
                .error(format!("{whose} has no checkpoint {shown}"))
                .hint(format!("{} lists them", self.command("log")))),
        }
    }

    /// The entries that an undo of `scope` would take back, newest first.
    pub fn to_undo(&self, selection: &Selection, scope: &Scope) -> Result<Vec<Stored>> {
        let turns = match selection {
            Selection::Turn(turn) => vec![turn.clone()],
            Selection::Turns { turns, entries } => return self.done_by(turns, entries, scope),
            Selection::Entry(checkpoint) => {
                return Ok(vec![self.to_undo_by_id(checkpoint, scope)?]);
            }
            Selection::LastStep | Selection::LastTurn => {
                let last = self.standing_steps(scope, None).next().transpose()?;
                match (selection, last.ok_or_else(|| nothing_to("undo"))?) {
                    (Selection::LastTurn, Stored { turn: Some(turn), .. }) => vec![turn],
                    (_, last) => return Ok(vec![last]),
                }
            }
        };
        let steps = self.standing_steps(scope, Some(&turns)).collect::<Result<Vec<_>>>()?;
        if steps.is_empty() { Err(nothing_to("undo")) } else { Ok(steps) }
    }

    fn done_by(
        &self,
        turns: &[TurnId],
        made: &[CheckpointId],
        scope: &Scope,
    ) -> Result<Vec<Stored>> {
        let steps = self.standing_steps(scope, Some(turns)).map(|step| step.map(|step| step.id));
        let (steps, mut found) = (steps.collect::<Result<HashSet<_>>>()?, Vec::<Stored>::new());
        for standing in self.standings() {
            let Standing { entry, is_undone, .. } = standing?;
            let is_their_undo = entry.kind == EntryKind::Undo && made.contains(&entry.id);
            if steps.contains(&entry.id) || (is_their_undo && !is_undone) {
                found.push(entry);
            } else if is_undone && entry.turn.as_ref().is_some_and(|turn| turns.contains(turn)) {
                // A step and its undo within the turns cancel out.
                found.retain(|undo| !undo.reverses.contains(&entry.id));
            }
        }
        if found.is_empty() { Err(nothing_to("undo")) } else { Ok(found) }
    }

    /// The newest undo that still stands, unless a step has come since.
    pub fn to_redo(&self) -> Result<Stored> {
        for standing in self.standings() {
            match standing? {
                Standing { entry, .. } if entry.step => break,
                Standing { entry, is_undone: false, .. } if entry.kind == EntryKind::Undo => {
                    return Ok(entry);
                }
                _ => {}
            }
        }
        Err(nothing_to("redo"))
    }

    /// Whether an entry changed anything in `scope`.
    pub fn touches(&self, entry: &Stored, scope: &Scope) -> Result<bool> {
        let before = entry.before.unwrap_or(Directory::NOTHING);
        Ok(compare(&self.objects, before, entry.after, scope).next().transpose()?.is_some())
    }

    fn to_undo_by_id(&self, checkpoint: &str, scope: &Scope) -> Result<Stored> {
        let Standing { entry, is_undone, .. } = self.find_standing(checkpoint)?;
        let why = if is_undone {
            "has been undone already"
        } else if entry.before.is_none() {
            "is where history starts"
        } else if !self.touches(&entry, scope)? {
            if scope.is_all() { "changed nothing" } else { "did not change those paths" }
        } else {
            return Ok(entry);
        };
        Err(ErrorKind::NothingToDo.error(format!("nothing to undo: {} {why}", entry.id)))
    }

    /// The steps whose changes in `scope` have not been taken back.
    fn standing_steps(
        &self,
        scope: &Scope,
        turns: Option<&[TurnId]>,
    ) -> impl Iterator<Item = Result<Stored>> {
        let stands = move |Standing { entry, is_undone, undone_paths }| {
            let undone = Scope(undone_paths);
            let stands = entry.step
                && !is_undone
                && turns
                    .is_none_or(|turns| entry.turn.as_ref().is_some_and(|it| turns.contains(it)))
                && !scope.0.iter().all(|path| undone.contains(path))
                && self.touches(&entry, scope)?;
            Ok(stands.then_some(entry))
        };
        self.standings().filter_map(move |standing| standing.and_then(stands).transpose())
    }

    /// An entry is undone if a later one reverses it, and is not undone itself.
    pub fn standings(&self) -> impl Iterator<Item = Result<Standing>> {
        let (mut undone, mut partly) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
        self.entries().map(move |entry| {
            let entry = entry?;
            let is_undone = undone.remove(&entry.id);
            for target in entry.reverses.iter().filter(|_| !is_undone).cloned() {
                if entry.only.is_empty() {
                    undone.insert(target);
                } else {
                    partly.entry(target).or_default().extend_from_slice(&entry.only);
                }
            }
            Ok(Standing {
                undone_paths: partly.remove(&entry.id).unwrap_or_default(),
                is_undone,
                entry,
            })
        })
    }
}

fn nothing_to(verb: &str) -> Error {
    ErrorKind::NothingToDo.error(format!("nothing to {verb}"))
}
