//! Mounts as values: made detached, restricted, and only then put in place. No path is followed
//! through a link, since a command in another sandbox could be swapping one in.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, Mode, OFlags, ResolveFlags},
    mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags},
};
use sandbar_confine::Layer;

use super::kernel;

/// No device works, and no program gains rights.
pub const WRITABLE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
pub const DEVICES: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
/// It can be written to, but its mode and owner on the host cannot be changed.
pub const HOST_DEVICE: MountAttrFlags = DEVICES.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

pub struct Mount(pub OwnedFd);

impl Mount {
    /// A new file system of this kind. `options` are separated by commas, as for `mount -o`.
    pub fn new(kind: &str, options: &str, flags: MountAttrFlags) -> io::Result<Self> {
        let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_set_string(&context, "source", kind)?;
        for option in options.split_terminator(',') {
            match option.split_once('=') {
                Some((key, value)) => mount::fsconfig_set_string(&context, key, value)?,
                None => mount::fsconfig_set_flag(&context, option)?,
            }
        }
        mount::fsconfig_create(&context)?;
        Ok(Self(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?))
    }

    /// What is at `source`, with the mounts in it.
    pub fn bind(source: impl AsRef<Path>, flags: MountAttrFlags) -> io::Result<Self> {
        let how = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH
            | OpenTreeFlags::AT_RECURSIVE;
        let tree = mount::open_tree(open(fs::CWD, source.as_ref())?, "", how)?;
        kernel::restrict(&tree, flags, true)?;
        Ok(Self(tree))
    }

    pub fn overlay(layer: &Layer) -> io::Result<Self> {
        // By descriptor, so that a comma, a colon or the length of a path does not matter.
        let directories = [&layer.lower, &layer.upper, &layer.work].map(|path| open(fs::CWD, path));
        let [lower, upper, work] = directories;
        let (lower, upper, work) = (lower?, upper?, work?);
        let options = format!(
            "lowerdir={},upperdir={},workdir={},{}",
            path_of(&lower).display(),
            path_of(&upper).display(),
            path_of(&work).display(),
            Layer::OPTIONS
        );
        Self::new("overlay", &options, WRITABLE)
    }

    /// Puts `inner` at `path`, which is absolute and taken from this mount.
    pub fn mount(&self, path: impl AsRef<Path>, inner: &Self) -> io::Result<()> {
        let path = path.as_ref();
        inner.attach(&open(&self.0, path.strip_prefix("/").unwrap_or(path))?)
    }

    /// Lays this mount over the host's root, to be built on. Absolute paths go on meaning the
    /// host's, because they start from beneath it.
    pub fn cover_root(&self) -> io::Result<()> {
        self.attach(&open(fs::CWD, Path::new("/"))?)
    }

    pub fn path(&self) -> PathBuf {
        path_of(&self.0)
    }

    fn attach(&self, point: &OwnedFd) -> io::Result<()> {
        let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(mount::move_mount(&self.0, "", point, "", how)?)
    }
}

fn open(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn path_of(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
