//! A workspace at one moment: a Merkle tree of directories and files.
//!
//! Nothing here recurses, so no depth of directories can overflow the stack.

mod compare;
mod draft;
mod edit;
mod file;
mod finder;
mod page;

use sandbar_core::{Item, Owner, Result, TreePath};
use serde::{Deserialize, Serialize};

pub use self::{
    compare::{Delta, Scope, compare},
    draft::Draft,
    file::{File, MAX_IN_MEMORY, chunk_list},
    finder::Finder,
    page::{Name, Page},
};
use crate::store::{Hash, Objects};

/// What a state has at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    File(File),
    Directory(Directory),
    Link(Box<[u8]>),
    Fifo { mode: u16 },
    Uncaptured,
}

/// A directory and all below it. A state is the workspace's own directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    pub mode: Mode,
    pub hash: Hash,
    /// The size of all the files below it.
    pub bytes: u64,
    /// How many paths below it are [`Node::Uncaptured`].
    pub uncaptured: u32,
}

/// Who may do what. In JSON, which holds only roots, it is just the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Mode {
    pub bits: u16,
    #[serde(skip)]
    pub owner: Option<Owner>,
}

impl Mode {
    /// For a file that no state has had.
    pub const FILE: Self = Self { bits: 0o644, owner: None };
    pub const DIRECTORY: Self = Self { bits: 0o755, owner: None };
}

impl Node {
    pub fn as_directory(&self) -> Option<Directory> {
        if let Self::Directory(directory) = self { Some(*directory) } else { None }
    }

    pub fn as_file(&self) -> Option<File> {
        if let Self::File(file) = self { Some(*file) } else { None }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::File(file) => file.size,
            Self::Directory(directory) => directory.bytes,
            _ => 0,
        }
    }

    pub fn uncaptured(&self) -> u32 {
        match self {
            Self::Uncaptured => 1,
            Self::Directory(directory) => directory.uncaptured,
            _ => 0,
        }
    }

    /// What it holds, in order, if it is the directory at `path`.
    fn list(&self, objects: &Objects, path: &TreePath) -> Result<Vec<(TreePath, Self)>> {
        let Self::Directory(directory) = self else { return Ok(Vec::new()) };
        let names = page::names(objects, &page::parts(objects, &directory.hash)?)?;
        Ok(names.into_iter().map(|(name, node)| (path.join(name), node)).collect())
    }

    pub fn to_item(&self) -> Item {
        match self {
            Self::File(file) => {
                Item::File { mode: file.mode.bits.into(), owner: file.mode.owner, size: file.size }
            }
            Self::Directory(Directory { mode, .. }) => {
                Item::Directory { mode: mode.bits.into(), owner: mode.owner }
            }
            Self::Link(target) => Item::Link { target: target.to_vec() },
            Self::Fifo { mode } => Item::Fifo { mode: (*mode).into() },
            Self::Uncaptured => Item::Uncaptured,
        }
    }
}

/// Whether two nodes are the same, leaving aside what directories hold.
pub fn alike(a: &Option<Node>, b: &Option<Node>) -> bool {
    match (a, b) {
        (Some(Node::Directory(a)), Some(Node::Directory(b))) => a.mode == b.mode,
        _ => a == b,
    }
}

pub fn is_directory(node: &Option<Node>) -> bool {
    matches!(node, Some(Node::Directory(_)))
}

/// A node's bytes, if it is a file small enough to hold in memory.
pub fn read(objects: &Objects, node: Option<Node>) -> Result<Option<Vec<u8>>> {
    let file = node.and_then(|node| node.as_file());
    file.filter(|file| file.size <= MAX_IN_MEMORY).map(|file| file.read(objects)).transpose()
}

impl Directory {
    /// The state of a workspace that does not exist.
    pub const NOTHING: Self = Self::empty(Mode { bits: 0, owner: None });

    pub const fn empty(mode: Mode) -> Self {
        Self { mode, hash: Hash::EMPTY, bytes: 0, uncaptured: 0 }
    }

    pub fn child(&self, objects: &Objects, name: &[u8]) -> Result<Option<Node>> {
        let mut page = objects.page(&self.hash)?;
        loop {
            page = match &*page {
                Page::Names(names) => {
                    let at = names.binary_search_by(|(other, _)| (**other).cmp(name));
                    return Ok(at.ok().map(|at| names[at].1.clone()));
                }
                Page::Parts(parts) => {
                    match parts.get(parts.partition_point(|(last, _)| **last < *name)) {
                        Some((_, part)) => objects.page(part)?,
                        None => return Ok(None),
                    }
                }
            };
        }
    }

    pub fn get(&self, objects: &Objects, path: &TreePath) -> Result<Option<Node>> {
        let mut node = Some(Node::Directory(*self));
        for name in path.components() {
            let Some(Node::Directory(directory)) = node else { return Ok(None) };
            node = directory.child(objects, name)?;
        }
        Ok(node)
    }

    /// The file or link that stands where a directory above `path` should be.
    pub fn file_above(&self, objects: &Objects, path: &TreePath) -> Result<Option<TreePath>> {
        let finder = Finder::new(objects, *self);
        for above in path.ancestors() {
            if let Some(node) = finder.get(&above)? {
                return Ok(node.as_directory().is_none().then_some(above));
            }
        }
        Ok(None)
    }

    /// The bytes of the file at `path`, if that is a file small enough to hold in memory.
    pub fn read(&self, objects: &Objects, path: &TreePath) -> Result<Option<Vec<u8>>> {
        read(objects, self.get(objects, path)?)
    }

    /// What the directory at `path` holds, in order. Anything else holds nothing.
    pub fn list(&self, objects: &Objects, path: &TreePath) -> Result<Vec<(TreePath, Node)>> {
        Finder::new(objects, *self).list(path)
    }

    pub fn uncaptured_paths(&self, objects: &Objects) -> Result<Vec<TreePath>> {
        let mut found = Vec::new();
        let mut work = vec![(TreePath::root(), Node::Directory(*self))];
        while let Some((path, node)) = work.pop() {
            match node {
                Node::Uncaptured => found.push(path),
                node if node.uncaptured() > 0 => work.extend(node.list(objects, &path)?),
                _ => {}
            }
        }
        found.sort();
        Ok(found)
    }
}
