//! How a file is stored: whole if it is small, else as chunks that are cut by their content, so
//! that an edit stores only the chunks around it.

use std::io::{Read, Write};

use fastcdc::v2020::FastCDC;
use rayon::prelude::*;
use sandbar_core::Result;

use super::Mode;
use crate::store::{Hash, Objects, damaged};

/// The largest file that is one object.
const MAX_WHOLE: usize = 256 << 10;
const MIN_CHUNK: usize = 128 << 10;
const USUAL_CHUNK: usize = 256 << 10;
const MAX_CHUNK: usize = 1 << 20;
/// How much of a file is read at a time.
const WINDOW: usize = 8 << 20;
/// The largest file that is diffed, merged or parsed.
pub const MAX_IN_MEMORY: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File {
    pub mode: Mode,
    /// Of its bytes, or of its list of chunks.
    pub hash: Hash,
    pub size: u64,
}

impl File {
    /// Files over this size use all the cores, and are best stored one at a time.
    pub const LARGE: u64 = 2 << 20;

    pub fn of(objects: &Objects, mode: Mode, bytes: &[u8]) -> Result<Self> {
        Self::store(objects, mode, bytes.len() as u64, &mut &*bytes)
    }

    /// Stores all that `reader` gives, which is likely to be `expected` bytes.
    pub fn store(
        objects: &Objects,
        mode: Mode,
        expected: u64,
        reader: &mut dyn Read,
    ) -> Result<Self> {
        let mut window = Window { bytes: Vec::new(), is_last: false };
        window.fill(reader, expected.min(WINDOW as u64) as usize + 1)?;
        if !window.is_last {
            window.fill(reader, WINDOW)?;
        }
        if window.bytes.len() <= MAX_WHOLE {
            let hash =
                if window.bytes.is_empty() { Hash::EMPTY } else { objects.put(&window.bytes)? };
            return Ok(Self { mode, hash, size: window.bytes.len() as u64 });
        }
        let (mut list, mut size) = (vec![b'C'], 0_u64);
        while !window.bytes.is_empty() {
            let bytes = &window.bytes;
            // Where a chunk ends must not depend on where the window does.
            let chunks: Vec<_> = FastCDC::new(bytes, MIN_CHUNK, USUAL_CHUNK, MAX_CHUNK)
                .take_while(|chunk| window.is_last || chunk.offset + MAX_CHUNK <= bytes.len())
                .map(|chunk| &bytes[chunk.offset..][..chunk.length])
                .collect();
            let hashes: Vec<_> = if expected > Self::LARGE {
                chunks.par_iter().map(|chunk| objects.put(chunk)).collect::<Result<_>>()?
            } else {
                chunks.iter().map(|chunk| objects.put(chunk)).collect::<Result<_>>()?
            };
            list.extend(hashes.iter().flat_map(|hash| hash.0));
            let used: usize = chunks.iter().map(|chunk| chunk.len()).sum();
            size += used as u64;
            window.bytes.drain(..used);
            if !window.is_last {
                window.fill(reader, WINDOW)?;
            }
        }
        Ok(Self { mode, hash: objects.put(&list)?, size })
    }

    pub fn is_chunked(&self) -> bool {
        self.size > MAX_WHOLE as u64
    }

    pub fn write_to(&self, objects: &Objects, out: &mut dyn Write) -> Result<()> {
        let chunks = match self.size {
            0 => Vec::new(),
            _ if self.is_chunked() => chunk_list(objects, &self.hash)?,
            _ => vec![self.hash],
        };
        chunks.iter().try_for_each(|chunk| Ok(out.write_all(&objects.get(chunk)?)?))
    }

    pub fn read(&self, objects: &Objects) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size as usize);
        self.write_to(objects, &mut bytes).map(|()| bytes)
    }
}

pub fn chunk_list(objects: &Objects, hash: &Hash) -> Result<Vec<Hash>> {
    match objects.get(hash)?.split_first().map(|(tag, rest)| (tag, rest.as_chunks())) {
        Some((b'C', (hashes, []))) => Ok(hashes.iter().copied().map(Hash).collect()),
        _ => Err(damaged(format!("{hash:?} is no list of chunks"))),
    }
}

struct Window {
    bytes: Vec<u8>,
    is_last: bool,
}

impl Window {
    /// Reads until it holds `length` bytes, or the file ends. `read_to_end` would take many small
    /// reads for that.
    fn fill(&mut self, reader: &mut dyn Read, length: usize) -> Result<()> {
        let mut filled = self.bytes.len();
        self.bytes.resize(length.max(filled), 0);
        while filled < length && !self.is_last {
            let read = reader.read(&mut self.bytes[filled..])?;
            (filled, self.is_last) = (filled + read, read == 0);
        }
        self.bytes.truncate(filled);
        Ok(())
    }
}
