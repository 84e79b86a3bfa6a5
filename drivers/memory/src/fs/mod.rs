//! The virtual file system. What no command has changed stays in the store until it is read.

mod archive;
mod fault;
mod journal;
mod node;
mod resolve;
mod search;
mod tree;
mod view;
mod volume;

use std::{
    io::{self, Read, Write},
    path::Path,
    sync::Arc,
    thread::JoinHandle,
};

use parking_lot::Mutex;
use sandbar_core::{Item, Result, Stored, TreePath};
use tokio::sync::Notify;

use self::volume::Volume;
pub use self::{
    fault::Fault,
    node::{Data, Device, Held, Kind, Node},
    tree::Cursor,
    view::View,
};
use crate::quota::{Charge, Quota};

/// The sandbox's own home.
pub const HOME: &str = "/home/sandbar";
/// A stored file up to this size is read in one piece.
const SMALL: u64 = 8 << 20;

/// All of one sandbox's files. Its methods block.
pub struct Files {
    pub quota: Arc<Quota>,
    /// Tells of each change in the home.
    pub home_changed: Notify,
    workspace: TreePath,
    home: TreePath,
    scratch: [TreePath; 3],
    stored: Arc<dyn Stored>,
    volume: Mutex<Volume>,
}

impl Files {
    /// Lays out an empty home and tmp, `programs` in `/usr/bin`, and the stored workspace.
    pub fn new(
        workspace: &Path,
        stored: Arc<dyn Stored>,
        programs: impl Iterator<Item = (&'static str, String)>,
        quota: Arc<Quota>,
    ) -> Result<Arc<Self>> {
        let inside = |path: &Path| TreePath::parse(path.strip_prefix("/").unwrap_or(path));
        let (workspace, home) = (inside(workspace)?, inside(HOME.as_ref())?);
        let at = |path: &str| TreePath::root().join(path);
        let mut layout = vec![
            (at("bin"), Node::new(Kind::Link(b"usr/bin".into()), 0o777)),
            (at("dev/null"), Node::new(Kind::Device(Device::Null), 0o666)),
            (at("dev/zero"), Node::new(Kind::Device(Device::Zero), 0o666)),
            (at("dev/random"), Node::new(Kind::Device(Device::Random), 0o666)),
            (at("dev/urandom"), Node::new(Kind::Device(Device::Random), 0o666)),
            (home.clone(), Node::new(Kind::EMPTY_DIRECTORY, 0o700)),
        ];
        let scratch = ["tmp", "var/tmp", "dev/shm"].map(at);
        layout.extend(scratch.clone().map(|path| (path, Node::new(Kind::EMPTY_DIRECTORY, 0o1777))));
        for (name, script) in programs {
            let data = Data::of(script.as_bytes(), &quota)?;
            layout.push((at("usr/bin").join(name), Node::new(Kind::File(data), 0o755)));
        }
        let top = stored.item(&TreePath::root())?.filter(|it| matches!(it, Item::Directory { .. }));
        let is_new = top.is_none();
        let top = top.map_or_else(
            || Node::new(Kind::EMPTY_DIRECTORY, 0o755),
            |item| Node::stored(TreePath::root(), item),
        );
        layout.push((workspace.clone(), top));

        let mut volume = Volume::new(stored.clone(), &quota, workspace.clone(), layout)?;
        if is_new {
            volume.edit(&workspace)?;
        }
        let (volume, home_changed) = (Mutex::new(volume), Notify::new());
        Ok(Arc::new(Self { quota, home_changed, workspace, home, scratch, stored, volume }))
    }

    /// Writes out a file's bytes.
    pub fn copy_out(&self, data: &Data, to: &mut dyn Write) -> io::Result<()> {
        match data {
            Data::Held(held) => to.write_all(held.bytes()),
            Data::Stored { path, .. } => Ok(self.stored.read(path, to)?),
        }
    }

    /// A whole file, unless that alone is past the limit.
    pub fn read(&self, data: &Data) -> io::Result<Vec<u8>> {
        if data.size() > self.quota.limit {
            self.quota.reach();
            return Err(Fault::TooLarge.into());
        }
        let mut bytes = Vec::with_capacity(data.size() as usize);
        self.copy_out(data, &mut bytes).map(|()| bytes)
    }

    /// A copy of a file's bytes, which counts against the limit while it lives.
    fn hold(&self, data: &Data) -> io::Result<Held> {
        let mut held = Held::new(Charge::new(&self.quota));
        self.copy_out(data, &mut held).map(|()| held)
    }

    /// Reads a file of any size in bounded memory.
    fn open(&self, data: Data) -> io::Result<Box<dyn Read>> {
        match data {
            Data::Held(held) => Ok(Box::new(io::Cursor::new(Shared(held)))),
            Data::Stored { path, size } if size > SMALL => {
                let ((pipe, mut far_end), stored) = (io::pipe()?, self.stored.clone());
                let writer =
                    std::thread::Builder::new().spawn(move || stored.read(&path, &mut far_end))?;
                Ok(Box::new(pipe.chain(Outcome(Some(writer)))))
            }
            Data::Stored { size, .. } => {
                let mut bytes = Vec::with_capacity(size as usize);
                self.copy_out(&data, &mut bytes)?;
                Ok(Box::new(io::Cursor::new(bytes)))
            }
        }
    }
}

struct Shared(Arc<Held>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// Reads as nothing, or as the failure of the thread that wrote what came before.
struct Outcome(Option<JoinHandle<Result<()>>>);

impl Read for Outcome {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match self.0.take().map(JoinHandle::join) {
            Some(Err(_)) => Err(io::Error::other("reading from the store failed")),
            Some(Ok(Err(error))) => Err(error.into()),
            Some(Ok(Ok(()))) | None => Ok(0),
        }
    }
}
