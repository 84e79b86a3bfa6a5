//! The end of a command's output, addressed by offset, in constant memory.

use std::collections::VecDeque;

use bytes::Bytes;
use sandbar_core::{Ending, Exit, Output};

/// How much output is kept for a job's log, and for a reader that comes back.
const KEPT: usize = 4 << 20;
/// What a chunk costs besides its bytes, so that a flood of tiny writes is bounded too.
const CHUNK_COST: usize = 128;
/// How many chunks a command may be ahead of its reader.
const LEAD: usize = 4;

/// Which of a command's streams some bytes are from.
#[derive(Clone, Copy)]
pub enum Channel {
    /// Its stdout or its terminal.
    Stdout,
    /// Its stderr.
    Stderr,
}

struct Chunk {
    offset: u64,
    channel: Channel,
    bytes: Bytes,
}

impl Chunk {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

/// What a command has printed lately, and how it ended.
#[derive(Default)]
pub struct Log {
    chunks: VecDeque<Chunk>,
    cost: usize,
    /// The offset after the last byte.
    pub(super) end: u64,
    /// How far the readers that the command waits for have come, and how many they are.
    pub(super) read: u64,
    pub(super) readers: usize,
    /// How the command ended, and at what offset. Its background processes may print on.
    pub(super) ended: Option<(Ending, u64)>,
    /// Whether the last of its processes has gone.
    pub(super) gone: bool,
}

impl Log {
    /// Adds output.
    pub fn push(&mut self, channel: Channel, bytes: Bytes) {
        let chunk = Chunk { offset: self.end, channel, bytes };
        self.cost += chunk.bytes.len() + CHUNK_COST;
        self.end = chunk.end();
        self.chunks.push_back(chunk);
        self.trim(KEPT);
    }

    /// Says how the command ended, if that is not yet known, and whether what it started lives on.
    pub fn finish(&mut self, ending: Ending, lingers: bool) {
        self.ended.get_or_insert((ending, self.end));
        self.gone = !lingers;
    }

    /// Drops the oldest output past `kept`, but none that a reader is waiting for.
    pub(super) fn trim(&mut self, kept: usize) {
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| {
            self.cost > kept && (self.readers == 0 || chunk.end() <= self.read)
        }) {
            self.cost -= chunk.bytes.len() + CHUNK_COST;
        }
    }

    /// Whether the command may print more, or must wait for its reader.
    pub fn has_room(&self) -> bool {
        self.readers == 0
            || self.chunks.iter().rev().nth(LEAD).is_none_or(|chunk| chunk.end() <= self.read)
    }

    /// The output at `offset`, if there is any yet, and the offset after it.
    pub(super) fn at(&self, offset: u64) -> Option<(Output, u64)> {
        let next = self.chunks.get(self.chunks.partition_point(|chunk| chunk.end() <= offset));
        let kept_from = next.map_or(self.end, |chunk| chunk.offset);
        if offset < kept_from {
            return Some((Output::Skipped(kept_from - offset), kept_from));
        }
        let chunk = next?;
        let bytes = chunk.bytes.slice((offset - chunk.offset) as usize..);
        let output = match chunk.channel {
            Channel::Stdout => Output::Stdout(bytes),
            Channel::Stderr => Output::Stderr(bytes),
        };
        Some((output, chunk.end()))
    }

    /// The end of the output for a reader at `offset`. A job's comes only when its tree is empty.
    pub(super) fn exit_at(&self, offset: u64, job: bool) -> Option<Exit> {
        let (ending, ended_at) = self.ended?;
        let reached = if job { self.gone && offset >= self.end } else { offset >= ended_at };
        reached.then(|| Exit { ending, lingers: !self.gone, steps: Vec::new() })
    }
}
