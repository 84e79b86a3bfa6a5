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
    state::{Directory, File, Mode, Node, is_directory},
    store::{Hash, sys},
};

/// A capture of this many bytes shows its progress, each time it has done a further part of them.
const SLOW: u64 = 64 << 20;
const PROGRESS_EVERY: u64 = 8 << 20;
const MIN_READERS: usize = 8;
/// Work below both of these is done before other threads would have woken.
const FEW_FILES: usize = 8;
const FEW_BYTES: u64 = 256 << 10;

type Change<'a> = (&'a TreePath, Option<Node>);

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
        for (path, Found { item, cleared }) in backlog {
            let node = item.as_ref().and_then(|item| choose(path, item)).map(|item| match item {
                Item::File { mode, owner, size } if size <= self.options.limits.file => {
                    Node::File(File {
                        mode: Mode { bits: mode as u16 & 0o7777, owner },
                        hash: Hash::EMPTY,
                        size,
                    })
                }
                Item::Directory { mode, owner } => {
                    Node::Directory(Directory::empty(Mode { bits: mode as u16 & 0o7777, owner }))
                }
                Item::Link { target } => Node::Link(target.into()),
                Item::Fifo { mode } => Node::Fifo { mode: mode as u16 & 0o7777 },
                Item::File { .. } | Item::Uncaptured => Node::Uncaptured,
            });
            changes.extend((*cleared && is_directory(&node)).then_some((path, None)));
            changes.push((path, node));
        }
        let is_unread = |(_, node): &&mut Change<'_>| bytes_in(node) > 0;
        let mut files: Vec<_> = changes.iter_mut().filter(is_unread).collect();
        self.read_files(&mut files)?;
        let vanished = files.into_iter().filter(|(_, node)| node.is_none());
        let vanished = vanished.map(|(path, _)| (*path).clone()).collect();
        let changes = changes.into_iter().map(|(path, node)| (path.clone(), node));
        Ok((base.edit(&self.archive.objects, changes)?, vanished))
    }

    /// Stores each file, and puts its true node in place of the scan's.
    fn read_files(&self, files: &mut [&mut Change<'_>]) -> Result<()> {
        let reporter = &self.options.reporter;
        let (total, done) =
            (files.iter().map(|it| bytes_in(&it.1)).sum::<u64>(), AtomicU64::new(0));
        let advance = |bytes: u64| {
            let done = done.fetch_add(bytes, Ordering::Relaxed) + bytes;
            if total >= SLOW && done % PROGRESS_EVERY < bytes {
                let task = "taking a checkpoint".to_owned();
                reporter.report(Notice::Progress { task, done, total: total.max(done) });
            }
        };
        let read = |(path, node): &mut &mut Change<'_>| {
            let Some(Node::File(scanned)) = node else { return Ok(()) };
            self.read_file(path, *scanned, advance).map(|read| *node = read)
        };
        if files.len() <= FEW_FILES && total <= FEW_BYTES {
            return files.iter_mut().try_for_each(read);
        }
        files.sort_by_key(|it| bytes_in(&it.1) > File::LARGE);
        let (small, large) =
            files.split_at_mut(files.partition_point(|it| bytes_in(&it.1) <= File::LARGE));
        let mut read_all = || {
            small
                .par_iter_mut()
                .try_for_each(read)
                .and_then(|()| large.iter_mut().try_for_each(read))
        };
        if total < SLOW {
            return read_all();
        }
        let done = match readers() {
            Some(readers) => readers.install(read_all),
            None => read_all(),
        };
        reporter.report(Notice::ProgressDone);
        done
    }

    fn read_file(
        &self,
        path: &TreePath,
        scanned: File,
        advance: impl Fn(u64),
    ) -> Result<Option<Node>> {
        let reader = match self.tree.open(path) {
            Err(error) if error.kind == ErrorKind::Denied => return Ok(Some(Node::Uncaptured)),
            reader => reader?,
        };
        let (Some(reader), limit) = (reader, self.options.limits.file) else { return Ok(None) };
        let mut reader = Counted(reader.take(limit.saturating_add(1)), advance);
        let file = File::store(&self.archive.objects, scanned.mode, scanned.size, &mut reader);
        let file = file.context(|| format!("cannot checkpoint {path}"))?;
        Ok(Some(if file.size > limit { Node::Uncaptured } else { Node::File(file) }))
    }
}

fn bytes_in(node: &Option<Node>) -> u64 {
    node.as_ref().map_or(0, Node::bytes)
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
