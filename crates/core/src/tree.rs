//! A workspace as checkpoints see it: what changed, the bytes of a file, and a way to rewrite it.

use std::{
    fmt,
    io::{self, Read, Write},
    path::Path,
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Result, TreePath};

/// Whose a file is. Only root's checkpoints say, and only where it is not the workspace's owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The user's number.
    pub user: u32,
    /// The group's number.
    pub group: u32,
}

/// What is at a path. A mode is the twelve permission bits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields say it all")]
pub enum Item {
    /// A regular file.
    File { mode: u32, owner: Option<Owner>, size: u64 },
    /// A directory.
    Directory { mode: u32, owner: Option<Owner> },
    /// A symbolic link.
    Link { target: Vec<u8> },
    /// A named pipe.
    Fifo { mode: u32 },
    /// Something too large or impossible to read. Checkpoints know only that it is there.
    Uncaptured,
}

/// What is at a path before and after a change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// The path.
    pub path: TreePath,
    /// What was there.
    pub before: Option<Item>,
    /// What is there afterwards.
    pub after: Option<Item>,
}

impl Edit {
    /// Whether it is an edit of the workspace itself, or of its second root.
    pub fn is_of_a_root(&self) -> bool {
        self.path.is_root() || self.path.name() == TreePath::GIT_DIR
    }
}

/// What a scan should look at, besides what the tree knows to have changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanRequest {
    /// Paths to report with all that they hold, changed or not, even if they look like caches.
    pub again: Vec<TreePath>,
    /// Directories to pass over from now on, if they look like caches after all.
    pub reconsider: Vec<TreePath>,
    /// Processes that started after this may still run, and may write through memory maps.
    pub running_since: Option<Timestamp>,
}

/// What may have changed since the last scan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    /// What is at each path now. Where that is no directory, all that was under it is gone.
    pub found: Vec<(TreePath, Option<Item>)>,
    /// New directories that look like build caches, and were not entered.
    pub caches: Vec<TreePath>,
}

/// The store's side of [`Tree::apply`].
pub trait Content: Sync {
    /// Writes the bytes that the edit with this index puts in its file.
    fn write(&self, edit: usize, to: &mut dyn Write) -> Result<()>;

    /// Takes in a file that an edit displaced, and that may differ from what was last scanned.
    /// The file may be deleted if this returns true.
    fn keep(&self, edit: usize, file: &mut dyn Read) -> Result<bool>;
}

/// Where [`Tree::apply`] departed from its edits, so as not to destroy what no checkpoint holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// The edits that were not made: of skipped paths, and of directories that are not empty.
    pub left: Vec<usize>,
    /// What stood in an edit's way, and where that is now.
    pub moved: Vec<(TreePath, TreePath)>,
}

/// A workspace's files. A tree serves one timeline, which calls it while holding its lock.
pub trait Tree: Send + Sync {
    /// Makes the next scan relative to the state last saved, and returns that state's token.
    fn resume(&mut self) -> Option<Vec<u8>>;

    /// Makes the next scan report everything.
    fn reset(&mut self);

    /// Reports what changed since the last scan. It may report more, but never less.
    fn scan(&mut self, request: &ScanRequest) -> Result<Scan>;

    /// Keeps what the scans have seen for a later [`resume`](Self::resume). Unless this is the
    /// `last` chance, the tree may put that off.
    fn save(&mut self, token: &[u8], last: bool);

    /// Follows changes as they happen, so that a scan costs only as much as has changed.
    fn watch(&mut self);

    /// All the directories that scans pass over as build caches.
    fn caches(&self) -> Vec<TreePath>;

    /// Whether git, on its way through this cache, would meet a repository.
    fn hides_repository(&self, cache: &TreePath) -> bool;

    /// Opens a file. There is none if the path no longer holds a regular file.
    fn open(&self, path: &TreePath) -> Result<Option<Box<dyn Read + '_>>>;

    /// When a path's status last changed, which no command can set back.
    fn changed_at(&self, path: &TreePath) -> Option<Timestamp>;

    /// Makes these edits, which are in the order of their paths and list all that a new or removed
    /// directory holds. Nothing changes until every new file is written. The names of temporary
    /// files start with `scratch`.
    fn apply(&mut self, edits: &[Edit], content: &dyn Content, scratch: &str) -> Result<Applied>;
}

/// A workspace's state in the store, read as it is needed. Its methods block.
pub trait Stored: Send + Sync + fmt::Debug {
    /// What [`Tree::resume`] returns for a tree that starts from this state, so that its first scan
    /// need report only what has changed since.
    fn token(&self) -> Vec<u8>;

    /// What is at a path.
    fn item(&self, path: &TreePath) -> Result<Option<Item>>;

    /// What a directory holds, in the order of the paths.
    fn list(&self, directory: &TreePath) -> Result<Vec<(TreePath, Item)>>;

    /// Writes out a file's bytes.
    fn read(&self, file: &TreePath, to: &mut dyn Write) -> Result<()>;
}

/// One change to a disk.
#[derive(Clone, Copy, Debug)]
pub enum DiskWrite<'a> {
    /// Bytes go into this file, or it is made or cut.
    Write(&'a Path),
    /// This file or directory is made durable.
    Sync(&'a Path),
    /// Something is renamed to this path.
    Rename(&'a Path),
    /// This is removed.
    Remove(&'a Path),
}

type Trip = dyn Fn(DiskWrite<'_>) -> io::Result<()> + Send + Sync;

/// Is asked before each [`DiskWrite`], and can fail it. Crash tests set one; the default is none.
#[derive(Clone, Default)]
pub struct Tripwire(Option<Arc<Trip>>);

impl Tripwire {
    /// Asks `trip`.
    pub fn new(trip: impl Fn(DiskWrite<'_>) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(trip)))
    }

    /// Announces a write.
    pub fn pass(&self, write: DiskWrite<'_>) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |trip| trip(write))
    }
}

impl fmt::Debug for Tripwire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tripwire")
    }
}
