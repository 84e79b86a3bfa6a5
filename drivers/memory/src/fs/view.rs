//! The files as one action may use them: through links, within modes, and only where it may write.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::SystemTime,
};

use sandbar_core::TreePath;
use tokio_util::sync::CancellationToken;

use super::{
    Data, Fault, Files, Kind, Node,
    resolve::{READ, WRITE, allow, existing, resolve},
    volume::Volume,
};

/// The interpreter reads whole files, so an endless device has to end.
const DEVICE_LENGTH: usize = 1 << 20;

/// Paths are absolute. Its methods block.
#[derive(Clone)]
pub struct View {
    pub files: Arc<Files>,
    pub umask: Arc<AtomicU32>,
    read_only: bool,
    /// Once the action has been ended nothing works, even if its thread has yet to notice.
    ended: CancellationToken,
}

impl View {
    pub fn new(files: &Arc<Files>, read_only: bool, ended: CancellationToken) -> Self {
        Self { files: files.clone(), umask: Arc::new(0o022.into()), read_only, ended }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// A mode for something new.
    pub fn masked(&self, mode: u32) -> u32 {
        mode & !self.umask.load(Relaxed)
    }

    /// Where a path leads. Nothing need be at its last name.
    pub fn canonical(&self, path: &Path, follow: bool) -> io::Result<PathBuf> {
        self.at(path, follow, |_, path| Ok(Path::new("/").join(OsStr::from_bytes(path.as_bytes()))))
    }

    pub fn stat(&self, path: &Path, follow: bool) -> io::Result<Node> {
        self.at(path, follow, |volume, path| existing(volume, path).cloned())
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<(OsString, Node)>> {
        self.at(path, true, |volume, path| {
            allow(existing(volume, path)?, READ)?;
            let entries = volume.entries(path)?.ok_or(Fault::NotDirectory)?.iter();
            Ok(entries.map(|(name, node)| (OsStr::from_bytes(name).into(), node.clone())).collect())
        })
    }

    /// A file's bytes, without reading them.
    pub fn data(&self, path: &Path) -> io::Result<Data> {
        let node = self.stat(path, true)?;
        allow(&node, READ)?;
        match node.kind {
            Kind::File(data) => Ok(data),
            Kind::Device(device) => Data::of(&device.read(DEVICE_LENGTH), &self.files.quota),
            Kind::Directory(_) => Err(Fault::IsDirectory.into()),
            _ => Err(Fault::NotRegular.into()),
        }
    }

    pub fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        self.files.open(self.data(path)?)
    }

    /// Gives a file these bytes. It keeps its mode, or is made with this one.
    pub fn write(&self, path: &Path, data: Data, mode: u32) -> io::Result<()> {
        self.rewrite(path, mode, |old| {
            *old = data;
            Ok(())
        })
    }

    pub fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.rewrite(path, 0o666, |data| {
            if let Data::Held(held) = data
                && let Some(held) = Arc::get_mut(held)
            {
                return held.write_all(bytes);
            }
            let mut held = self.files.hold(data)?;
            held.write_all(bytes).map(|()| *data = held.into())
        })
    }

    /// Makes something where there is nothing.
    pub fn create(&self, path: &Path, node: Node) -> io::Result<()> {
        self.at(path, false, |volume, path| match volume.get(path)? {
            Some(_) => Err(Fault::Exists.into()),
            None => self.add(volume, path, node),
        })
    }

    /// Puts something in place of any file or link.
    pub fn replace(&self, path: &Path, node: Node) -> io::Result<()> {
        self.at(path, false, |volume, path| match volume.get(path)? {
            Some(old) if old.is_directory() => Err(Fault::IsDirectory.into()),
            _ => self.add(volume, path, node),
        })
    }

    /// Makes a directory and those above it, where they are missing.
    pub fn make_directories(&self, path: &Path) -> io::Result<()> {
        let is_missing = |it: &&Path| !self.stat(it, true).is_ok_and(|node| node.is_directory());
        let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
        missing.into_iter().rev().filter(is_missing).try_for_each(|path| {
            self.create(path, Node::new(Kind::EMPTY_DIRECTORY, self.masked(0o777)))
        })
    }

    pub fn remove(&self, path: &Path, recursive: bool) -> io::Result<()> {
        self.at(path, false, |volume, path| {
            existing(volume, path)?;
            self.may_unlink(volume, path)?;
            if !recursive && volume.entries(path)?.is_some_and(|entries| !entries.is_empty()) {
                return Err(Fault::NotEmpty.into());
            }
            volume.remove(path)
        })
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.at(from, false, |volume, from| {
            let to = &resolve(volume, to, false)?;
            let is_directory = existing(volume, from)?.is_directory();
            self.may_unlink(volume, from)?;
            self.may_unlink(volume, to)?;
            let is_full = volume.entries(to)?.is_some_and(|entries| !entries.is_empty());
            match (is_directory, volume.get(to)?.map(Node::is_directory)) {
                _ if from == to => Ok(()),
                _ if to.starts_with(from) => Err(Fault::Invalid.into()),
                (true, Some(false)) => Err(Fault::NotDirectory.into()),
                (false, Some(true)) => Err(Fault::IsDirectory.into()),
                _ if is_full => Err(Fault::NotEmpty.into()),
                _ => volume.rename(from, to),
            }
        })
    }

    pub fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.change(path, |node| node.mode = mode & 0o7777)
    }

    pub fn set_modified(&self, path: &Path, time: SystemTime) -> io::Result<()> {
        self.change(path, |node| node.modified = time)
    }

    fn change(&self, path: &Path, change: impl FnOnce(&mut Node)) -> io::Result<()> {
        self.at(path, true, |volume, path| {
            existing(volume, path)?;
            self.may_write(path)?;
            volume.edit(path).map(change)
        })
    }

    fn rewrite(
        &self,
        path: &Path,
        mode: u32,
        rewrite: impl FnOnce(&mut Data) -> io::Result<()>,
    ) -> io::Result<()> {
        self.at(path, true, |volume, path| {
            match volume.get(path)?.map(|node| (&node.kind, allow(node, WRITE))) {
                Some((Kind::File(_), allowed)) => self.may_write(path).and(allowed)?,
                Some((Kind::Device(_), _)) => return Ok(()),
                Some((Kind::Directory(_), _)) => return Err(Fault::IsDirectory.into()),
                Some(_) => return Err(Fault::NotRegular.into()),
                None => {
                    let empty = Kind::File(Data::of(&[], &self.files.quota)?);
                    self.add(volume, path, Node::new(empty, self.masked(mode)))?;
                }
            }
            let node = volume.edit(path)?;
            node.modified = SystemTime::now();
            if let Kind::File(data) = &mut node.kind { rewrite(data) } else { Ok(()) }
        })
    }

    fn add(&self, volume: &mut Volume, path: &TreePath, node: Node) -> io::Result<()> {
        self.may_unlink(volume, path)?;
        if matches!(&node.kind, Kind::Link(to) if to.is_empty() || to.contains(&0)) {
            return Err(Fault::Missing.into());
        }
        volume.check_room()?;
        volume.put(path, node)
    }

    pub(super) fn at<T>(
        &self,
        path: &Path,
        follow: bool,
        act: impl FnOnce(&mut Volume, &TreePath) -> io::Result<T>,
    ) -> io::Result<T> {
        let volume = &mut *self.files.volume.lock();
        if self.has_ended() {
            return Err(Fault::Ended.into());
        }
        let path = resolve(volume, path, follow)?;
        act(volume, &path)
    }

    fn may_write(&self, path: &TreePath) -> io::Result<()> {
        let Files { workspace, home, scratch, home_changed, .. } = &*self.files;
        let is_writable = if path.starts_with(workspace) {
            !self.read_only
        } else if path.starts_with(home) {
            home_changed.notify_one();
            true
        } else {
            scratch.iter().any(|it| path.starts_with(it))
        };
        if is_writable { Ok(()) } else { Err(Fault::ReadOnly.into()) }
    }

    /// Whether a name may be made or removed. The workspace, home and tmp stay, as mounts would.
    fn may_unlink(&self, volume: &mut Volume, path: &TreePath) -> io::Result<()> {
        let Files { workspace, home, scratch, .. } = &*self.files;
        if [workspace, home].into_iter().chain(scratch).any(|fixed| fixed.starts_with(path)) {
            return Err(Fault::Busy.into());
        }
        self.may_write(path)?;
        allow(existing(volume, &path.parent().unwrap_or_default())?, WRITE)
    }
}
