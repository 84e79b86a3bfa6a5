//! Packs: blocks one after another, then a sorted index of the objects in them.

use std::{
    collections::HashMap,
    fs::File,
    io,
    num::NonZero,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use memmap2::Mmap;
use sandbar_core::{Context, OsText, Result};

use super::{Bytes, Hash, Store, block::Span, cannot_write, damaged, sys};

const MAGIC: &[u8; 8] = b"sbpack1\n";
const ROW: usize = Span::ROW;
/// The number of rows, and the magic.
const FOOTER: usize = 16;
/// A draft stays in memory up to this size.
const BUFFER: usize = 512 << 10;

pub fn read_block(file: &File, span: Span) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; span.packed as usize];
    file.read_exact_at(&mut bytes, span.offset.into()).map(|()| bytes)
}

pub struct Pack {
    pub path: PathBuf,
    pub size: u64,
    file: File,
    index: Mmap,
}

impl Pack {
    pub fn open(path: &Path) -> Result<Self> {
        let shown = OsText::from(path);
        let failed = || format!("cannot read {shown}");
        let file = File::open(path).context(failed)?;
        let size = file.metadata().context(failed)?.len();
        let mut footer = [0; FOOTER];
        if let Some(offset) = size.checked_sub(FOOTER as u64) {
            file.read_exact_at(&mut footer, offset).context(failed)?;
        }
        let (start, length) =
            find_index(&footer, size).ok_or_else(|| damaged(format!("{shown} has no index")))?;
        let index = sys::map(&file, start, length).context(failed)?;
        Ok(Self { path: path.to_owned(), size, file, index })
    }

    pub fn is_intact(&self) -> bool {
        self.file.metadata().is_ok_and(|now| now.len() == self.size)
    }

    pub fn find(&self, hash: &Hash) -> Option<Span> {
        let (rows, _) = self.index.as_chunks::<ROW>();
        let at = rows.binary_search_by(|row| row[..32].cmp(&hash.0)).ok()?;
        Some(Span::from_row(&rows[at])?.1).filter(|span| self.holds(*span))
    }

    /// Its objects, in the order in which they lie in the file.
    pub fn rows(&self) -> Vec<(Hash, Span)> {
        let mut rows: Vec<_> = self.index.chunks(ROW).filter_map(Span::from_row).collect();
        rows.sort_unstable_by_key(|(_, span)| *span);
        rows
    }

    pub fn read(&self, span: Span) -> Result<Vec<u8>> {
        let shown = || OsText::from(&self.path);
        if !self.holds(span) {
            return Err(damaged(format!("the index of {} points past its end", shown())));
        }
        read_block(&self.file, span).context(|| format!("cannot read {}", shown()))
    }

    fn holds(&self, span: Span) -> bool {
        u64::from(span.offset) + u64::from(span.packed) <= self.size
    }
}

/// The rows of a pack that is held in memory.
pub fn rows_of(pack: &[u8]) -> Option<impl Iterator<Item = (Hash, Span)>> {
    let (start, length) = find_index(pack.last_chunk()?, pack.len() as u64)?;
    Some(pack[start as usize..][..length].chunks(ROW).filter_map(Span::from_row))
}

fn find_index(footer: &[u8; FOOTER], size: u64) -> Option<(u64, usize)> {
    let mut footer = Bytes(footer);
    let length = footer.u64()?.checked_mul(ROW as u64)?;
    let start = size.checked_sub(FOOTER as u64)?.checked_sub(length)?;
    (footer.0 == MAGIC && length > 0).then_some((start, length as usize))
}

/// A pack that is being written. It has a file only once it has outgrown its buffer.
pub struct Draft {
    store: Store,
    path: PathBuf,
    index: HashMap<Hash, Span>,
    file: Option<File>,
    written: u64,
    buffer: Vec<u8>,
}

impl Draft {
    pub fn new(store: Store, path: PathBuf) -> Self {
        Self { store, path, index: HashMap::new(), file: None, written: 0, buffer: Vec::new() }
    }

    /// Takes what has been added, and starts again.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.store.clone(), self.path.clone()))
    }

    pub fn size(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    pub fn is_in_memory(&self) -> bool {
        self.file.is_none()
    }

    pub fn find(&self, hash: &Hash) -> Option<Span> {
        self.index.get(hash).copied()
    }

    pub fn read(&self, span: Span) -> io::Result<Vec<u8>> {
        match (&self.file, u64::from(span.offset).checked_sub(self.written)) {
            (Some(file), None) => read_block(file, span),
            (_, start) => {
                Ok(self.buffer[start.unwrap_or(0) as usize..][..span.packed as usize].to_vec())
            }
        }
    }

    /// Adds a block that holds these objects. It is part of the draft even if this fails.
    pub fn add(&mut self, packed: &[u8], objects: &[(Hash, Range<usize>)]) -> io::Result<()> {
        let (offset, unpacked) =
            (self.size() as u32, objects.last().map_or(0, |(_, at)| at.end) as u32);
        for (hash, at) in objects {
            let (start, length) = (at.start as u32, at.len() as u32);
            self.index.insert(
                *hash,
                Span { offset, packed: packed.len() as u32, unpacked, start, length },
            );
        }
        self.buffer.extend(packed);
        if self.buffer.len() > BUFFER { self.spill() } else { Ok(()) }
    }

    /// The whole of a pack that never left memory.
    pub fn into_bytes(mut self) -> Vec<u8> {
        self.append_index();
        std::mem::take(&mut self.buffer)
    }

    /// Makes it one of the store's packs, durably. An empty draft comes to nothing.
    pub fn publish(mut self) -> Result<Option<Pack>> {
        if self.index.is_empty() {
            return Ok(None);
        }
        self.append_index();
        let path = self.store.path("packs").join(format!("{:032x}.pack", fastrand::u128(..)));
        let published = self.spill().and_then(|()| match &self.file {
            Some(file) => self.store.disk().publish(file, &self.path, &path),
            None => Ok(()),
        });
        published.map_err(cannot_write)?;
        Pack::open(&path).map(Some)
    }

    fn append_index(&mut self) {
        let mut rows: Vec<_> = self.index.iter().collect();
        rows.sort_unstable_by_key(|(hash, _)| *hash);
        for (hash, span) in &rows {
            self.buffer.extend(span.to_row(hash));
        }
        self.buffer.extend((rows.len() as u64).to_le_bytes());
        self.buffer.extend(MAGIC);
    }

    fn spill(&mut self) -> io::Result<()> {
        let disk = self.store.disk();
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(disk.create(&self.path)?),
        };
        disk.write(file, &self.path, &self.buffer, self.written)?;
        // This starts the writing out, so that the sync at the end has little left to wait for.
        let length = NonZero::new(self.buffer.len() as u64);
        let _ = rustix::fs::fadvise(&*file, self.written, length, rustix::fs::Advice::DontNeed);
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.file.is_some() {
            let _ = self.store.disk().remove(&self.path);
        }
    }
}
