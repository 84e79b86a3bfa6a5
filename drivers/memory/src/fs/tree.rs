//! The workspace as checkpoints see it.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use jiff::Timestamp;
use sandbar_core::{
    Applied, Content, Context, Edit, Item, Result, Scan, ScanRequest, Tree, TreePath,
};

use super::{Data, Files, Held, Kind, Node, volume::Volume};
use crate::quota::Charge;

/// One reader's place in the journal of changes.
pub struct Cursor {
    files: Arc<Files>,
    /// The last change reported. With none, everything is to be.
    seen: Option<u64>,
    saved: Option<(Vec<u8>, Option<u64>)>,
}

impl Cursor {
    pub fn new(files: Arc<Files>) -> Self {
        Self { files, seen: Some(0), saved: None }
    }

    fn absolute(&self, path: &TreePath) -> TreePath {
        self.files.workspace.join(path.as_bytes())
    }

    /// The node that an edit puts in place, with its bytes.
    fn stage(&self, index: usize, edit: &Edit, content: &dyn Content) -> Result<Option<Node>> {
        let Some(item) = edit.after.clone() else { return Ok(None) };
        let mut node = Node::stored(edit.path.clone(), item);
        match &mut node.kind {
            Kind::Directory(origin) => *origin = None,
            Kind::File(data) if !self.is_as_stored(index, edit, data, content)? => {
                let mut held = Held::new(Charge::with_overdraft(&self.files.quota));
                content.write(index, &mut held).map_err(|error| self.files.quota.explain(error))?;
                *data = held.into();
            }
            _ => {}
        }
        Ok(Some(node))
    }

    /// Whether a file gets back the bytes that it started with, which then need not be in memory.
    fn is_as_stored(
        &self,
        index: usize,
        edit: &Edit,
        data: &Data,
        content: &dyn Content,
    ) -> Result<bool> {
        let first = self.files.stored.item(&edit.path)?;
        if !matches!(first, Some(Item::File { size, .. }) if size == data.size()) {
            return Ok(false);
        }
        let mut comparison = Comparison { with: self.files.open(data.clone())?, is_equal: true };
        content.write(index, &mut comparison)?;
        Ok(comparison.is_equal)
    }

    /// Whether what is at an edit's path may go. What the store lacks is first handed to it.
    fn may_displace(
        &self,
        volume: &mut Volume,
        (index, path): (usize, &TreePath),
        is_unseen: bool,
        content: &dyn Content,
    ) -> Result<bool> {
        match volume.get(path)?.map(|node| node.kind.clone()) {
            Some(Kind::File(data)) if is_unseen => content.keep(index, &mut self.files.open(data)?),
            _ => Ok(volume.entries(path)?.is_none_or(|entries| entries.is_empty())),
        }
    }
}

impl Tree for Cursor {
    fn resume(&mut self) -> Option<Vec<u8>> {
        let (token, seen) = self.saved.clone().unwrap_or((self.files.stored.token(), Some(0)));
        self.seen = seen;
        Some(token)
    }

    fn reset(&mut self) {
        self.seen = None;
    }

    fn scan(&mut self, request: &ScanRequest) -> Result<Scan> {
        let (workspace, mut volume) = (&self.files.workspace, self.files.volume.lock());
        let mut changed = match self.seen {
            Some(seen) => volume.journal.since(seen),
            None => [(workspace.clone(), true)].into(),
        };
        changed.extend(request.again.iter().map(|path| (self.absolute(path), true)));
        let relative =
            |path: &TreePath| TreePath::root().join(path.below(workspace).unwrap_or(&[]));
        let (mut found, mut covered) = (Vec::new(), None);
        for (path, is_replaced) in changed {
            if covered.as_ref().is_some_and(|above| path.starts_with(above)) {
                continue;
            }
            let item = volume.get(&path)?.map(Node::to_item);
            if is_replaced && matches!(item, Some(Item::Directory { .. })) {
                found.extend((path != *workspace).then(|| (relative(&path), None)));
                let all = volume.walk(&path)?.into_iter();
                found.extend(all.map(|(path, node)| (relative(&path), Some(node.to_item()))));
            } else {
                found.push((relative(&path), item));
            }
            covered = is_replaced.then_some(path);
        }
        self.seen = Some(volume.journal.count);
        Ok(Scan { found, caches: Vec::new() })
    }

    fn save(&mut self, token: &[u8], _: bool) {
        self.saved = Some((token.into(), self.seen));
    }

    fn watch(&mut self) {}

    fn caches(&self) -> Vec<TreePath> {
        Vec::new()
    }

    fn hides_repository(&self, _: &TreePath) -> bool {
        false
    }

    fn open(&self, path: &TreePath) -> Result<Option<Box<dyn Read + '_>>> {
        let node = self.files.volume.lock().get(&self.absolute(path))?.cloned();
        let Some(Node { kind: Kind::File(data), .. }) = node else { return Ok(None) };
        Ok(Some(self.files.open(data)?))
    }

    fn changed_at(&self, path: &TreePath) -> Option<Timestamp> {
        self.files.volume.lock().journal.time(&self.absolute(path))
    }

    fn apply(&mut self, edits: &[Edit], content: &dyn Content, _: &str) -> Result<Applied> {
        let staged = edits.iter().enumerate().map(|(index, edit)| {
            let node = self.stage(index, edit, content);
            Ok((self.absolute(&edit.path), node.context(|| format!("cannot write {}", edit.path))?))
        });
        let staged = staged.collect::<Result<Vec<_>>>()?;

        let volume = &mut *self.files.volume.lock();
        let is_unseen = |path| self.seen.is_none_or(|seen| volume.journal.has_changed(path, seen));
        let unseen: Vec<bool> = staged.iter().map(|(path, _)| is_unseen(path)).collect();
        let mut left = vec![false; edits.len()];
        for (index, (path, new)) in staged.iter().enumerate().rev() {
            let Some(old) = volume.get(path)? else { continue };
            if old.is_directory() && new.as_ref().is_some_and(Node::is_directory) {
                continue;
            }
            left[index] = edits[index].path.is_root()
                || !self.may_displace(volume, (index, path), unseen[index], content)?;
            if !left[index] {
                volume.remove(path)?;
            }
        }
        for ((path, new), left) in staged.into_iter().zip(&mut left) {
            let Some(new) = new.filter(|_| !*left) else { continue };
            if volume.get(&path)?.is_some() {
                let directory = volume.edit(&path)?;
                (directory.mode, directory.owner) = (new.mode, new.owner);
            } else if volume.entries(&path.parent().unwrap_or_default())?.is_some() {
                volume.put(&path, new)?;
            } else {
                *left = true;
            }
        }
        let left = (0..edits.len()).filter(|&index| left[index]).collect();
        Ok(Applied { left, moved: Vec::new() })
    }
}

/// Compares what is written to it with a file of the same length.
struct Comparison {
    with: Box<dyn Read>,
    is_equal: bool,
}

impl Write for Comparison {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_equal {
            let mut theirs = vec![0; bytes.len()];
            self.is_equal = self.with.read_exact(&mut theirs).is_ok() && theirs == bytes;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
