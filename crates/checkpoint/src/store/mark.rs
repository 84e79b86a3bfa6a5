//! Finds all the objects that some states and entries need.

use std::collections::HashSet;

use sandbar_core::{ErrorKind, Result};

use super::{Archive, Hash, Objects, Stored, ledger::EntryPage};
use crate::state::{self, Directory, Node, Page};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Chunk,
    ChunkList,
    Directory,
    Entries,
}

#[derive(Default)]
pub struct Marker {
    live: HashSet<[u8; 16]>,
    /// A file can have the same bytes as a directory's page, so being live is not being walked.
    walked: HashSet<[u8; 16]>,
    /// Objects that were missing or damaged. Another timeline's journal may yet hold them.
    missed: HashSet<(Hash, Kind)>,
    /// What the live objects take on disk.
    pub bytes: u64,
}

impl Marker {
    /// Whether all of a state is in the store.
    pub fn is_whole(objects: &Objects, state: Directory) -> Result<bool> {
        let mut marker = Self::default();
        marker.walk(objects, vec![(state.hash, Kind::Directory)])?;
        Ok(marker.missed.is_empty())
    }

    pub fn is_live(&self, hash: &Hash) -> bool {
        self.live.contains(&hash.short())
    }

    pub fn count(&self) -> usize {
        self.live.len()
    }

    pub fn missed(&self) -> usize {
        self.missed.len()
    }

    pub fn mark_entry(&mut self, objects: &Objects, entry: &Stored) -> Result<()> {
        self.walk(objects, states_of(entry).collect())
    }

    pub fn mark_timeline(&mut self, archive: &Archive) -> Result<()> {
        let ledger = archive.ledger();
        let mut work: Vec<_> = self.missed.drain().collect();
        work.extend(ledger.older.map(|page| (page, Kind::Entries)));
        work.extend(ledger.recent.iter().flat_map(states_of));
        work.extend(ledger.pinned().map(|state| (state.hash, Kind::Directory)));
        if let Some(intent) = &ledger.intent {
            work.extend([intent.from, intent.to].map(|state| (state.hash, Kind::Directory)));
            work.extend(states_of(&intent.entry));
        }
        self.walk(&archive.objects, work)
    }

    fn walk(&mut self, objects: &Objects, mut work: Vec<(Hash, Kind)>) -> Result<()> {
        while let Some((hash, kind)) = work.pop() {
            if hash == Hash::EMPTY || (kind != Kind::Chunk && self.walked.contains(&hash.short())) {
                continue;
            }
            let size = objects.stored_size(&hash);
            if self.live.insert(hash.short()) {
                self.bytes += size.unwrap_or(0);
            }
            match children(objects, &hash, kind, &mut work) {
                Ok(()) if kind != Kind::Chunk => _ = self.walked.insert(hash.short()),
                Ok(()) if size.is_some() => {}
                Err(error) if error.kind != ErrorKind::Corrupt => return Err(error),
                _ => _ = self.missed.insert((hash, kind)),
            }
        }
        Ok(())
    }
}

fn states_of(entry: &Stored) -> impl Iterator<Item = (Hash, Kind)> {
    entry.states().map(|state| (state.hash, Kind::Directory))
}

fn children(
    objects: &Objects,
    hash: &Hash,
    kind: Kind,
    work: &mut Vec<(Hash, Kind)>,
) -> Result<()> {
    match kind {
        Kind::Chunk => {}
        Kind::ChunkList => {
            work.extend(state::chunk_list(objects, hash)?.into_iter().map(|it| (it, Kind::Chunk)));
        }
        Kind::Directory => match &*objects.page(hash)? {
            Page::Parts(parts) => work.extend(parts.iter().map(|(_, it)| (*it, Kind::Directory))),
            Page::Names(names) => work.extend(names.iter().filter_map(|(_, node)| match node {
                Node::File(file) if file.is_chunked() => Some((file.hash, Kind::ChunkList)),
                Node::File(file) => Some((file.hash, Kind::Chunk)),
                Node::Directory(directory) => Some((directory.hash, Kind::Directory)),
                _ => None,
            })),
        },
        Kind::Entries => {
            let page = EntryPage::read(objects, hash)?;
            work.extend(page.older.map(|older| (older, Kind::Entries)));
            work.extend(page.entries.iter().flat_map(states_of));
        }
    }
    Ok(())
}
