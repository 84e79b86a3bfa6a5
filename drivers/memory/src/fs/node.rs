//! What is at a path, and where a file's bytes are.

use std::{io, sync::Arc, time::SystemTime};

use sandbar_core::{Item, Owner, TreePath};

use crate::quota::{Charge, Quota};

#[derive(Clone)]
pub struct Node {
    pub kind: Kind,
    pub mode: u32,
    pub owner: Option<Owner>,
    pub modified: SystemTime,
}

#[derive(Clone)]
pub enum Kind {
    File(Data),
    /// With the place in the store of what it held at first, if it came from there.
    Directory(Option<TreePath>),
    Link(Vec<u8>),
    Device(Device),
    /// A named pipe, which is kept but cannot be opened.
    Fifo,
    /// Something of which the store knows only that it was there.
    Uncaptured,
}

impl Kind {
    pub const EMPTY_DIRECTORY: Self = Self::Directory(None);
}

#[derive(Clone, Copy)]
pub enum Device {
    Null,
    Zero,
    Random,
}

impl Device {
    /// Its next bytes.
    pub fn read(self, length: usize) -> Vec<u8> {
        match self {
            Self::Null => Vec::new(),
            Self::Zero => vec![0; length],
            Self::Random => {
                let mut bytes = vec![0; length];
                // Scripts make secrets of these, so they are the kernel's or there are none.
                if getrandom::fill(&mut bytes).is_ok() { bytes } else { Vec::new() }
            }
        }
    }
}

/// A file's bytes. Copies share them.
#[derive(Clone)]
pub enum Data {
    Stored { path: TreePath, size: u64 },
    Held(Arc<Held>),
}

impl Data {
    pub fn of(bytes: &[u8], quota: &Arc<Quota>) -> io::Result<Self> {
        let mut held = Held::new(Charge::new(quota));
        io::Write::write_all(&mut held, bytes).map(|()| held.into())
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Stored { size, .. } => *size,
            Self::Held(held) => held.bytes.len() as u64,
        }
    }
}

/// Bytes in memory. Writing more fails at the limit.
pub struct Held {
    bytes: Vec<u8>,
    charge: Charge,
}

impl Held {
    pub fn new(charge: Charge) -> Self {
        Self { bytes: Vec::new(), charge }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl io::Write for Held {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.charge.add(bytes.len() as u64)?;
        self.bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<Held> for Data {
    fn from(held: Held) -> Self {
        Self::Held(Arc::new(held))
    }
}

impl Node {
    pub fn new(kind: Kind, mode: u32) -> Self {
        Self { kind, mode, owner: None, modified: SystemTime::now() }
    }

    /// The item that is at `path` in the store.
    pub fn stored(path: TreePath, item: Item) -> Self {
        let (kind, mode, owner) = match item {
            Item::File { mode, owner, size } => {
                (Kind::File(Data::Stored { path, size }), mode, owner)
            }
            Item::Directory { mode, owner } => (Kind::Directory(Some(path)), mode, owner),
            Item::Link { target } => (Kind::Link(target), 0o777, None),
            Item::Fifo { mode } => (Kind::Fifo, mode, None),
            Item::Uncaptured => (Kind::Uncaptured, 0, None),
        };
        Self { owner, ..Self::new(kind, mode) }
    }

    pub fn to_item(&self) -> Item {
        let Self { mode, owner, .. } = *self;
        match &self.kind {
            Kind::File(data) => Item::File { mode, owner, size: data.size() },
            Kind::Directory(_) => Item::Directory { mode, owner },
            Kind::Link(target) => Item::Link { target: target.clone() },
            Kind::Fifo => Item::Fifo { mode },
            Kind::Device(_) | Kind::Uncaptured => Item::Uncaptured,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.kind, Kind::Directory(_))
    }
}
