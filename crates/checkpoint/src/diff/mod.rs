//! Compares two states for a person to read, or for `git apply`.

mod binary;
mod patch;

use std::collections::BTreeMap;

use sandbar_core::{DiffQuery, DiffRange, ErrorKind, FileDiff, Result, Selection, TreePath};

use crate::{
    git::Ignores,
    state::{Delta, Directory, Scope, alike, compare},
    store::{Objects, Stored},
    timeline::Recorder,
};

/// A batch of patches ends once it has this many bytes, or files.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_FILES: usize = 256;

/// Patches that are made as they are asked for, with no lock held.
pub struct Patches {
    objects: Objects,
    deltas: std::vec::IntoIter<Delta>,
    stat: bool,
}

impl Patches {
    /// The next few. There are none at the end.
    pub fn next_batch(&mut self) -> Result<Vec<FileDiff>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && batch.len() < BATCH_FILES {
            let Some(delta) = self.deltas.next() else { break };
            let diff = patch::of(&self.objects, &delta, self.stat)?;
            bytes += diff.as_ref().map_or(0, |diff| diff.patch.len());
            batch.extend(diff);
        }
        Ok(batch)
    }
}

impl Recorder {
    pub fn diff(&mut self, query: &DiffQuery) -> Result<Patches> {
        let scope = Scope::parse(&query.paths)?;
        let mut entries = Vec::new();
        let spans = match &query.range {
            DiffRange::Between(from, to) => {
                let from = self.archive.find(from)?.after;
                let to = to.as_ref().map(|to| self.archive.find(to)).transpose()?;
                vec![(from, to.map_or_else(|| self.capture(None), |to| Ok(to.after))?)]
            }
            DiffRange::Unapplied => {
                let (present, base) = (self.capture(None)?, self.archive.base()?);
                let work = self.archive.work(base, present)?;
                vec![(work.base, work.state)]
            }
            DiffRange::Of(selection) => {
                entries = self.selected(selection)?;
                let span = |it: &Stored| (it.before.unwrap_or(Directory::NOTHING), it.after);
                entries.iter().rev().map(span).collect()
            }
        };
        let objects = &self.archive.objects;
        let mut deltas = BTreeMap::<TreePath, Delta>::new();
        for (before, after) in spans {
            let mut ignores = [before, after].map(|state| Ignores::new(objects, state));
            for delta in compare(objects, before, after, &scope) {
                let delta = delta?;
                if let Some(earlier) = deltas.get_mut(&delta.path) {
                    earlier.new = delta.new;
                } else if query.all || is_shown(&delta, &mut ignores)? {
                    deltas.insert(delta.path.clone(), delta);
                }
            }
        }
        let mut deltas: Vec<_> =
            deltas.into_values().filter(|it| !alike(&it.old, &it.new)).collect();
        for displaced in
            entries.iter().rev().filter_map(|entry| entry.displaced).filter(|_| query.all)
        {
            for delta in compare(objects, Directory::NOTHING, displaced, &scope) {
                let delta = delta?;
                let name = [delta.path.name(), b".reverted"].concat();
                deltas.push(Delta {
                    path: delta.path.parent().unwrap_or_default().join(name),
                    ..delta
                });
            }
        }
        Ok(Patches { objects: objects.reader(), deltas: deltas.into_iter(), stat: query.stat })
    }

    fn selected(&self, selection: &Selection) -> Result<Vec<Stored>> {
        if let Selection::Entry(checkpoint) = selection {
            return Ok(vec![self.archive.find(checkpoint)?]);
        }
        match self.archive.to_undo(selection, &Scope::all()) {
            Err(error) if error.kind == ErrorKind::NothingToDo => Ok(Vec::new()),
            steps => steps,
        }
    }
}

/// A file is hidden only if each state that has it ignores it, so that a command cannot hide an
/// edit by changing `.gitignore`.
fn is_shown(delta: &Delta, ignores: &mut [Ignores<'_>; 2]) -> Result<bool> {
    if delta.path.in_git() || delta.to_change().is_none() {
        return Ok(false);
    }
    for (node, ignores) in [&delta.old, &delta.new].into_iter().zip(ignores) {
        if node.is_some() && !ignores.is_ignored(&delta.path, false)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0)
}
