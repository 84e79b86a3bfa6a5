//! Finds entries: by id or name, and by where they stand in the chain of undos.

use std::{
    collections::{HashMap, HashSet},
    slice,
};

use sandbar_core::{EntryKind, Error, ErrorKind, Result, Selection, TreePath, TurnId, text};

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
        let found = match selection {
            Selection::Entry(checkpoint) => vec![self.to_undo_by_id(checkpoint, scope)?],
            Selection::ForTurn(id, _) => vec![self.to_undo_by_id(id.as_str(), scope)?],
            Selection::Turn(turn) => self.done_by(slice::from_ref(turn), scope)?,
            Selection::Turns(turns) => self.done_by(turns, scope)?,
            _ => self.last(*selection == Selection::LastTurn, scope)?,
        };
        if found.is_empty() { Err(nothing_to("undo")) } else { Ok(found) }
    }

    /// The newest step that stands, or all of the newest turn that has any work standing.
    fn last(&self, whole_turn: bool, scope: &Scope) -> Result<Vec<Stored>> {
        for standing in self.standings() {
            let standing = standing?;
            let found = match (self.stands(&standing, scope)?, &standing.entry.turn) {
                (true, Some(turn)) if whole_turn => self.done_by(slice::from_ref(turn), scope)?,
                (true, _) if standing.entry.step => vec![standing.entry],
                _ => continue,
            };
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    fn done_by(&self, turns: &[TurnId], scope: &Scope) -> Result<Vec<Stored>> {
        let mut found = Vec::<Stored>::new();
        for standing in self.standings() {
            let standing = standing?;
            if standing.entry.turn.as_ref().is_some_and(|turn| turns.contains(turn)) {
                // A step and its undo within the turns cancel out.
                if standing.is_undone {
                    found.retain(|undo| !undo.reverses.contains(&standing.entry.id));
                }
                found.extend(self.stands(&standing, scope)?.then_some(standing.entry));
            }
        }
        Ok(found)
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

    /// Whether it is a step or a turn's undo, with changes in `scope` that have not been taken back.
    fn stands(&self, standing: &Standing, scope: &Scope) -> Result<bool> {
        let Standing { entry, is_undone, undone_paths } = standing;
        let undone = Scope(undone_paths.clone());
        Ok((entry.step || (entry.kind == EntryKind::Undo && entry.turn.is_some()))
            && !is_undone
            && !scope.0.iter().all(|path| undone.contains(path))
            && self.touches(entry, scope)?)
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
