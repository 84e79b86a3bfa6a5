//! Reads changed files into the store, in parallel.

use std::{
    io::Read,
    sync::atomic::{AtomicU64, Ordering},
};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use sandbar_core::{Context, ErrorKind, Item, Notice, Result, TreePath};

use super::{
    Recorder,
    capture::{Backlog, Found},
};
use crate::{
    state::{Directory, File, Node},
    store::sys,
};

/// A capture of this many bytes shows its progress, each time it has done a further part of them.
const SLOW: u64 = 64 << 20;
const PROGRESS_EVERY: u64 = 8 << 20;
const MIN_READERS: usize = 8;
/// Work below both of these is done before other threads would have woken.
const FEW_FILES: usize = 8;
const FEW_BYTES: u64 = 256 << 10;

impl Recorder {
    /// Stores a backlog's items as `choose` would have them. Returns the state, and the files that
    /// went between the scan and the reading.
    pub(super) fn store(
        &self,
        base: Directory,
        backlog: &Backlog,
        choose: impl Fn(&TreePath, &Item) -> Option<Item>,
    ) -> Result<(Directory, Vec<TreePath>)> {
        let mut changes = Vec::with_capacity(backlog.len());
        let mut files = Vec::new();
        for (path, Found { item, cleared }) in backlog {
            let node = match item.as_ref().and_then(|item| choose(path, item)) {
                None => None,
                Some(Item::File { mode, size }) if size <= self.options.limits.file => {
                    files.push((changes.len(), path, mode as u16, size));
                    None
                }
                Some(Item::Directory { mode }) => {
                    changes.extend(cleared.then_some((path, None)));
                    Some(Node::Directory(Directory::empty(mode as u16)))
                }
                Some(Item::Link { target }) => Some(Node::Link(target.into())),
                Some(Item::Fifo { mode }) => Some(Node::Fifo { mode: mode as u16 }),
                Some(Item::File { .. } | Item::Uncaptured) => Some(Node::Uncaptured),
            };
            changes.push((path, node));
        }
        let mut vanished = Vec::new();
        for (at, node) in self.store_files(files)? {
            vanished.extend(node.is_none().then(|| changes[at].0.clone()));
            changes[at].1 = node;
        }
        let changes = changes.into_iter().map(|(path, node)| (path.clone(), node));
        Ok((base.edit(&self.archive.objects, changes)?, vanished))
    }

    fn store_files(
        &self,
        files: Vec<(usize, &TreePath, u16, u64)>,
    ) -> Result<Vec<(usize, Option<Node>)>> {
        let (objects, reporter) = (&self.archive.objects, &self.options.reporter);
        let (total, done) = (files.iter().map(|file| file.3).sum::<u64>(), AtomicU64::new(0));
        let advance = |bytes: u64| {
            let done = done.fetch_add(bytes, Ordering::Relaxed) + bytes;
            if total >= SLOW && done % PROGRESS_EVERY < bytes {
                let task = "taking a checkpoint".to_owned();
                reporter.report(Notice::Progress { task, done, total: total.max(done) });
            }
        };
        let limit = self.options.limits.file;
        let store = |&(at, path, mode, size): &(usize, &TreePath, u16, u64)| {
            let reader = match self.tree.open(path) {
                Err(error) if error.kind == ErrorKind::Denied => {
                    return Ok((at, Some(Node::Uncaptured)));
                }
                reader => reader?,
            };
            let Some(reader) = reader else { return Ok((at, None)) };
            let mut reader = Counted(reader.take(limit.saturating_add(1)), &advance);
            let file = File::store(objects, mode, size, &mut reader);
            let file = file.context(|| format!("cannot checkpoint {path}"))?;
            Ok((at, Some(if file.size > limit { Node::Uncaptured } else { Node::File(file) })))
        };
        let is_little = files.len() <= FEW_FILES && total <= FEW_BYTES;
        let (in_turn, at_once): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| is_little || file.3 > File::LARGE);
        let store_all = || {
            let mut stored = in_turn.iter().map(store).collect::<Result<Vec<_>>>()?;
            if !at_once.is_empty() {
                stored.extend(at_once.par_iter().map(store).collect::<Result<Vec<_>>>()?);
            }
            Ok(stored)
        };
        let stored = match (total >= SLOW).then(readers).flatten() {
            Some(readers) => readers.install(store_all),
            None => store_all(),
        };
        if total >= SLOW {
            reporter.report(Notice::ProgressDone);
        }
        stored
    }
}

/// More threads than cores, since files that are not in memory keep some of them waiting.
fn readers() -> Option<ThreadPool> {
    sys::keep_heaps_small();
    let threads = rayon::current_num_threads().max(MIN_READERS);
    ThreadPoolBuilder::new().num_threads(threads).build().ok()
}

/// Tells how much has been read.
struct Counted<R, F>(R, F);

impl<R: Read, F: Fn(u64)> Read for Counted<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&read| (self.1)(read as u64))
    }
}
