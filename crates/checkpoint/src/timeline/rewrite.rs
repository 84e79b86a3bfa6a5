//! Changes the workspace from one stored state to another, so that a crash can be got over.
//!
//! The intent is durable before the first file is touched, and its entry ends it.

use std::{
    io::{Read, Write},
    sync::{PoisonError, RwLock},
};

use sandbar_core::{Content, Result, TreePath};

use super::{Recorder, follow::Hold};
use crate::{
    state::{Delta, Directory, Draft, File, Mode, Node, Scope, alike, compare},
    store::{Archive, Intent, Objects, Record, Stored},
};

impl Recorder {
    /// Takes the workspace from `from`, its present state, to `to`, and records `entry`.
    pub fn rewrite(&mut self, from: Directory, to: Directory, entry: Stored) -> Result<Stored> {
        if from == to || self.hold == Hold::Absent {
            return self.commit(entry);
        }
        let applied = self.apply(Intent::new(from, to, entry), from, to);
        self.commit_or_give_up(applied)
    }

    /// Finishes a rewrite whose process died.
    pub(super) fn finish_rewrite(&mut self) -> Result<()> {
        let Some(mut intent) = self.archive.ledger().intent.clone() else { return Ok(()) };
        if self.hold == Hold::Absent {
            return self.commit(intent.entry).map(drop);
        }
        let present = self.capture(None)?;
        let objects = &self.archive.objects;
        let mut draft = without_scratch(objects, present, &mut intent)?;
        for delta in compare(objects, intent.from, intent.to, &Scope::all()) {
            let Delta { path, old, new } = delta?;
            let ours = draft.ours(&path)?;
            // Anything else is an edit made since. A power cut can leave a new file empty.
            if alike(&ours, &old)
                || ours.is_none_or(|it| it.as_file().is_some_and(|it| it.size == 0))
            {
                draft.set(path, new);
            }
        }
        let (rest, _) = draft.finish(intent.to)?;
        let applied = self.apply(*intent, present, rest);
        match self.commit_or_give_up(applied) {
            Ok(entry) => {
                self.options.reporter.note(format!("finished {}, which was cut short", entry.id))
            }
            Err(error) if self.archive.ledger().intent.is_none() => {
                self.options.reporter.note(error)
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn commit_or_give_up(&mut self, applied: Result<Stored>) -> Result<Stored> {
        let error = match applied {
            Ok(entry) => return self.commit(entry),
            Err(error) => error,
        };
        if let Err(error) = self.give_up() {
            tracing::debug!(%error, "the rewrite stays open");
        }
        Err(error)
    }

    /// Ends a rewrite that cannot go on. The part that was done, if any, gets the entry.
    fn give_up(&mut self) -> Result<()> {
        self.archive.refresh()?;
        let Some(mut intent) = self.archive.ledger().intent.clone() else { return Ok(()) };
        let present = self.capture(None)?;
        let objects = &self.archive.objects;
        let before = intent.entry.before.unwrap_or(Directory::NOTHING);
        let mut done = Draft::new(objects, before);
        for delta in compare(objects, intent.from, intent.to, &Scope::all()) {
            let delta = delta?;
            if alike(&present.get(objects, &delta.path)?, &delta.new) {
                done.set(delta.path, delta.new);
            }
        }
        let (clean, _) = without_scratch(objects, present, &mut intent)?.finish(present)?;
        let after = done.finish(present)?.0;
        if after == before && present == clean && intent.entry.displaced.is_none() {
            return self.archive.append(Record::Intent(None));
        }
        let label = format!("{} (failed partway)", intent.entry.label);
        let (reverses, notes, bases) = Default::default();
        let entry = Stored { after, label, reverses, notes, bases, ..intent.entry };
        let entry =
            self.apply(Intent { from: clean, to: clean, entry, ..*intent }, present, clean)?;
        self.commit(entry).map(drop)
    }

    /// Journals an intent and rewrites the tree. Returns the entry as things turned out.
    pub(super) fn apply(
        &mut self,
        intent: Intent,
        from: Directory,
        to: Directory,
    ) -> Result<Stored> {
        let all = Scope::all();
        let deltas = compare(&self.archive.objects, from, to, &all).collect::<Result<Vec<_>>>()?;
        let edits: Vec<_> = deltas.iter().map(Delta::to_edit).collect();
        // A second attempt must not meet the names of the first.
        let scratch = format!("{}{:04x}", intent.scratch, fastrand::u16(..));
        declare(&mut self.archive, &intent)?;
        let shared = RwLock::new((&mut self.archive, intent));
        let supply = Supply { shared, deltas: &deltas, limit: self.options.limits.file };
        let applied = self.tree.apply(&edits, &supply, &scratch)?;
        let (archive, intent) = supply.shared.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut entry = intent.entry;
        let mut left: Vec<_> = applied.left.iter().filter_map(|&index| deltas.get(index)).collect();
        left.sort_by_key(|delta| &delta.path);
        let as_they_are = left.into_iter().map(|delta| (delta.path.clone(), delta.old.clone()));
        entry.after = entry.after.edit(&archive.objects, as_they_are)?;
        entry.notes.extend(applied.moved.iter().map(|(from, to)| {
            format!("no checkpoint holds what was at {from}, so it was moved to {to}")
        }));
        Ok(entry)
    }
}

fn declare(archive: &mut Archive, intent: &Intent) -> Result<()> {
    archive.append(Record::Intent(Some(intent.clone().into())))?;
    archive.sync()
}

/// A draft that removes an intent's temporary files. They may be all that is left of an edit made
/// at the wrong moment, so its entry keeps them.
fn without_scratch<'a>(
    objects: &'a Objects,
    present: Directory,
    intent: &mut Intent,
) -> Result<Draft<'a>> {
    let mut draft = Draft::new(objects, present);
    let mut found = Vec::new();
    for delta in compare(objects, intent.from, present, &Scope::all()) {
        let Delta { path, new, .. } = delta?;
        if intent.is_scratch(&path) && new != Some(Node::Uncaptured) {
            draft.set(path.clone(), None);
            found.push((path, new));
        }
    }
    intent.entry.displaced = displace(objects, intent.entry.displaced, found)?;
    Ok(draft)
}

/// Adds files and links to what an entry has displaced.
pub fn displace(
    objects: &Objects,
    displaced: Option<Directory>,
    nodes: impl IntoIterator<Item = (TreePath, Option<Node>)>,
) -> Result<Option<Directory>> {
    let mut draft = Draft::forceful(objects, displaced.unwrap_or(Directory::NOTHING));
    for (path, node) in nodes {
        if matches!(node, Some(Node::File(_) | Node::Link(_))) {
            draft.set(path, node);
        }
    }
    Ok(Some(draft.finish(Directory::NOTHING)?.0).filter(|it| *it != Directory::NOTHING))
}

struct Supply<'a> {
    shared: RwLock<(&'a mut Archive, Intent)>,
    deltas: &'a [Delta],
    limit: u64,
}

impl Content for Supply<'_> {
    fn write(&self, edit: usize, to: &mut dyn Write) -> Result<()> {
        let shared = self.shared.read().unwrap_or_else(PoisonError::into_inner);
        let file = self.deltas.get(edit).and_then(|delta| delta.new.as_ref()?.as_file());
        file.map_or(Ok(()), |file| file.write_to(&shared.0.objects, to))
    }

    fn keep(&self, edit: usize, file: &mut dyn Read) -> Result<bool> {
        let delta = self.deltas.get(edit).filter(|delta| delta.old != Some(Node::Uncaptured));
        let Some(Delta { path, old, .. }) = delta else { return Ok(false) };
        let (archive, intent) = &mut *self.shared.write().unwrap_or_else(PoisonError::into_inner);
        let expected = old.as_ref().and_then(Node::as_file);
        let (mode, size) = expected.map_or((Mode::FILE, 0), |file| (file.mode, file.size));
        let mut reader = file.take(self.limit.saturating_add(1));
        let found = File::store(&archive.objects, mode, size, &mut reader)?;
        if Some(found) == expected || found.size > self.limit {
            return Ok(found.size <= self.limit);
        }
        let entry = &mut intent.entry;
        let nodes = [(path.clone(), Some(Node::File(found)))];
        entry.displaced = displace(&archive.objects, entry.displaced, nodes)?;
        let show = archive.command(&format!("show --all {}", entry.id));
        entry.notes.push(format!("{path} changed just as it was replaced; {show} has those bytes"));
        declare(archive, intent).map(|()| true)
    }
}
