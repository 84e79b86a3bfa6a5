//! Blocks: one zstd frame that holds a large object, or several small ones.
//!
//! Small files compress a tenth better and a third faster together than apart.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Mutex},
};

use sandbar_core::Result;
use zstd::bulk::{Compressor, Decompressor};

use super::{Bytes, Hash, damaged, locked};

const LEVEL: i32 = 1;
/// A block is closed once it holds this much. Reading one object unpacks all of its block.
pub const BLOCK: usize = 128 << 10;
/// No block is this large, so a row that says so is damaged.
const MAX_BLOCK: u32 = 256 << 20;
const MAX_CACHED: usize = 48;

/// Where an object is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// Where its block starts in the file.
    pub offset: u32,
    /// The block's length in the file.
    pub packed: u32,
    /// The block's length once unpacked.
    pub unpacked: u32,
    /// Where the object starts in that.
    pub start: u32,
    pub length: u32,
}

impl Span {
    /// A hash and a span.
    pub const ROW: usize = 52;

    pub fn from_row(row: &[u8]) -> Option<(Hash, Self)> {
        let mut row = Bytes(row);
        let (hash, offset, packed, unpacked) = (row.hash()?, row.u32()?, row.u32()?, row.u32()?);
        Some((hash, Self { offset, packed, unpacked, start: row.u32()?, length: row.u32()? }))
    }

    pub fn to_row(self, hash: &Hash) -> impl Iterator<Item = u8> + use<> {
        let fields = [self.offset, self.packed, self.unpacked, self.start, self.length];
        hash.0.into_iter().chain(fields.into_iter().flat_map(u32::to_le_bytes))
    }

    /// The object's share of the room on disk.
    pub fn cost(self) -> u64 {
        let share =
            u64::from(self.packed) * u64::from(self.length) / u64::from(self.unpacked.max(1));
        share + Self::ROW as u64
    }

    fn block(self) -> [u32; 3] {
        [self.offset, self.packed, self.unpacked]
    }
}

/// A block that is being filled.
#[derive(Default)]
pub struct OpenBlock {
    pub bytes: Vec<u8>,
    pub objects: Vec<(Hash, Range<usize>)>,
}

impl OpenBlock {
    pub fn get(&self, hash: &Hash) -> Option<&[u8]> {
        self.objects.iter().find(|(other, _)| other == hash).map(|(_, at)| &self.bytes[at.clone()])
    }

    pub fn push(&mut self, hash: Hash, bytes: &[u8]) {
        if self.get(&hash).is_none() {
            self.objects.push((hash, self.bytes.len()..self.bytes.len() + bytes.len()));
            self.bytes.extend(bytes);
        }
    }
}

type Unpacked = ([u32; 3], Arc<Vec<u8>>);

/// Packs and unpacks blocks, for any number of threads.
#[derive(Default)]
pub struct Codec {
    compressors: Mutex<Vec<Compressor<'static>>>,
    decompressors: Mutex<Vec<Decompressor<'static>>>,
    recent: Mutex<VecDeque<Unpacked>>,
}

impl Codec {
    pub fn pack(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let spare = locked(&self.compressors).pop();
        let mut compressor = spare.map_or_else(|| Compressor::new(LEVEL), Ok)?;
        let packed = compressor.compress(bytes)?;
        locked(&self.compressors).push(compressor);
        Ok(packed)
    }

    /// An object's bytes, checked against its name. `read` fetches its block, if need be.
    pub fn unpack(
        &self,
        hash: &Hash,
        span: Span,
        read: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let extract = |block: &[u8]| {
            let bytes = block.get(span.start as usize..)?.get(..span.length as usize)?;
            (Hash::of(bytes) == *hash).then(|| bytes.to_vec())
        };
        // A block of another file may have the same numbers, and the hash tells.
        let recent = locked(&self.recent).iter().rfind(|(it, _)| *it == span.block()).cloned();
        if let Some(bytes) = recent.and_then(|(_, block)| extract(&block)) {
            return Ok(bytes);
        }
        let spare = locked(&self.decompressors).pop();
        let mut decompressor = spare.map_or_else(Decompressor::new, Ok)?;
        let block = decompressor.decompress(&read()?, span.unpacked.min(MAX_BLOCK) as usize);
        locked(&self.decompressors).push(decompressor);
        let block = block.unwrap_or_default();
        let bytes = extract(&block);
        if span.length < span.unpacked {
            let mut recent = locked(&self.recent);
            if recent.len() >= MAX_CACHED {
                recent.pop_front();
            }
            recent.push_back((span.block(), Arc::new(block)));
        }
        bytes.ok_or_else(|| damaged(format!("object {hash:?} is not what was written")))
    }
}
