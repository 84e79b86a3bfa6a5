//! Learns from inotify which names to look at. Events are hints; a scan decides what changed.
//!
//! A user may have only 128 instances, so all the trees of a process share one. No thread waits on
//! it: each scan drains the queue, and if that has overflowed, looks at everything.

use std::{
    collections::HashMap,
    io,
    mem::MaybeUninit,
    os::fd::{BorrowedFd, OwnedFd},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};
use sandbar_core::TreePath;

use crate::roots::path_of;

/// Past this many hints, looking at everything is as quick.
const MAX_HINTS: usize = 100_000;
/// How many watches a tree, and a process, may have before files stop getting one as a precaution.
const SPARE_PER_TREE: usize = 4096;
const SPARE_PER_PROCESS: usize = 16_384;

static HUB: Mutex<Option<Hub>> = Mutex::new(None);

/// Paths to look at. With `true`, the path may have changed even if its status has not.
pub type Hints = HashMap<TreePath, bool>;

/// What a watch is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// The names in a directory.
    Names,
    /// The thing itself, under whichever name it is written.
    Itself,
    /// The same, if watches are plentiful.
    ItselfIfSpare,
}

struct Hub {
    instance: OwnedFd,
    watches: HashMap<i32, Vec<Watch>>,
    trees: HashMap<u64, Inbox>,
    next_tree: u64,
}

struct Watch {
    tree: u64,
    path: TreePath,
    names: bool,
}

#[derive(Default)]
struct Inbox {
    /// There are none when events have been missed.
    hints: Option<Hints>,
    watches: usize,
    exhausted: bool,
}

/// One tree's share of the instance.
pub struct Watcher(u64);

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let mut hub = hub();
        let hub = match &mut *hub {
            Some(hub) => hub,
            none => none.insert(Hub {
                instance: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
                watches: HashMap::new(),
                trees: HashMap::new(),
                next_tree: 0,
            }),
        };
        hub.next_tree += 1;
        hub.trees.insert(hub.next_tree, Inbox::default());
        Ok(Self(hub.next_tree))
    }

    /// Watches `name` in an open directory, or with no name that directory. Returns whether the
    /// inode is newly watched.
    pub fn add(&self, parent: BorrowedFd<'_>, at: &TreePath, name: &[u8], why: Interest) -> bool {
        let mut hub = hub();
        let Some(Hub { instance, watches, trees, .. }) = &mut *hub else { return false };
        let Some(inbox) = trees.get_mut(&self.0).filter(|inbox| !inbox.exhausted) else {
            return false;
        };
        let optional = why == Interest::ItselfIfSpare;
        if optional && (inbox.watches >= SPARE_PER_TREE || watches.len() >= SPARE_PER_PROCESS) {
            return false;
        }
        let mut events = WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE;
        events.set(WatchFlags::DONT_FOLLOW, !name.is_empty());
        let id = match inotify::add_watch(&*instance, path_of(parent, name), events) {
            Ok(id) => id,
            Err(error) => {
                // What is gone or unreadable shows in its directory's events when that changes.
                inbox.exhausted = !optional && !matches!(error, Errno::NOENT | Errno::ACCESS);
                return false;
            }
        };
        let new = Watch { tree: self.0, path: at.join(name), names: why == Interest::Names };
        let sharers = watches.entry(id).or_insert_with(|| Vec::with_capacity(1));
        let is_new = sharers.iter().all(|watch| watch.tree != self.0);
        // A directory has one path. A file may have many.
        sharers.retain(|old| old.tree != self.0 || !(new.names || old.path == new.path));
        sharers.push(new);
        inbox.watches += usize::from(is_new);
        is_new
    }

    /// The hints since the last call, or none if anything may have changed.
    pub fn take(&self) -> Option<Hints> {
        let mut hub = hub();
        let hub = hub.as_mut()?;
        hub.drain();
        hub.trees.get_mut(&self.0)?.hints.replace(Hints::new())
    }

    /// Whether a watch that is needed could not be had.
    pub fn is_exhausted(&self) -> bool {
        hub().as_ref().and_then(|hub| hub.trees.get(&self.0)).is_none_or(|inbox| inbox.exhausted)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut hub = hub();
        let Some(Hub { instance, watches, trees, .. }) = &mut *hub else { return };
        trees.remove(&self.0);
        watches.retain(|&id, sharers| {
            sharers.retain(|watch| watch.tree != self.0);
            if sharers.is_empty() {
                let _ = inotify::remove_watch(&*instance, id);
            }
            !sharers.is_empty()
        });
    }
}

impl Hub {
    fn drain(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.instance, &mut buffer);
        // A busy writer could keep the queue filled for ever, so this counts as an overflow too.
        for _ in 0..MAX_HINTS {
            let event = match events.next() {
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                Err(Errno::AGAIN) => return,
                _ => {
                    self.trees.values_mut().for_each(|inbox| inbox.hints = None);
                    continue;
                }
            };
            let name = event.file_name().map_or(&[][..], |name| name.to_bytes());
            let written = event.events().intersects(
                ReadFlags::MODIFY
                    | ReadFlags::CLOSE_WRITE
                    | ReadFlags::CREATE
                    | ReadFlags::MOVED_TO,
            );
            let ended = event.events().contains(ReadFlags::IGNORED);
            for watch in self.watches.get(&event.wd()).into_iter().flatten() {
                let Some(inbox) = self.trees.get_mut(&watch.tree) else { continue };
                inbox.watches = inbox.watches.saturating_sub(ended.into());
                let Some(hints) = &mut inbox.hints else { continue };
                let path = if watch.names { watch.path.join(name) } else { watch.path.clone() };
                *hints.entry(path).or_default() |= written;
                if hints.len() > MAX_HINTS || event.events().contains(ReadFlags::UNMOUNT) {
                    inbox.hints = None;
                }
            }
            if ended {
                self.watches.remove(&event.wd());
            }
        }
        self.trees.values_mut().for_each(|inbox| inbox.hints = None);
    }
}

fn hub() -> MutexGuard<'static, Option<Hub>> {
    HUB.lock().unwrap_or_else(PoisonError::into_inner)
}
