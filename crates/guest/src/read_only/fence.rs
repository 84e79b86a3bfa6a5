//! Turns a path into a descriptor that is known to lie outside the workspace.
//!
//! What is checked is what is then changed, so no link that is swapped meanwhile makes a difference.

use std::{
    ffi::{OsStr, OsString},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags},
    io::{Errno, Result},
};
use sandbar_core::OsText;
use serde::{Deserialize, Serialize};

/// The directories that must not change: the workspace, and a linked worktree's repository.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fence(Vec<OsText>);

/// A path, and where it starts if it is relative. An empty one means the start itself.
#[derive(Clone, Copy)]
pub struct Place<'a>(pub BorrowedFd<'a>, pub &'a Path);

/// A name in a directory, whether or not anything has it yet.
pub struct Entry {
    pub directory: OwnedFd,
    pub name: OsString,
}

impl Fence {
    pub fn around(workspace: &Path) -> std::io::Result<Self> {
        let workspace = workspace.canonicalize()?;
        let repository = sandbar_workspace::outside_git_dir(&workspace);
        Ok(Self(repository.into_iter().chain([workspace]).map(Into::into).collect()))
    }

    /// The directories that hold the fenced ones.
    pub fn above(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().flat_map(|root| root.as_path().ancestors().skip(1))
    }

    /// Whether it neither lies in a fenced directory nor holds one.
    pub fn is_apart(&self, file: &OwnedFd) -> bool {
        path_of(file).is_ok_and(|path| !self.holds(&path) && !self.is_in(&path))
    }

    fn holds(&self, path: &Path) -> bool {
        self.0.iter().any(|root| path.starts_with(root.as_path()))
    }

    fn is_in(&self, path: &Path) -> bool {
        self.0.iter().any(|root| root.as_path().starts_with(path))
    }

    /// What is at a place, if that may be changed.
    pub fn file(&self, place: Place<'_>, follow: bool) -> Result<OwnedFd> {
        let file = place.pin(follow)?;
        self.check(&file).map(|()| file)
    }

    fn check(&self, file: &OwnedFd) -> Result<()> {
        if self.holds(&path_of(file)?) {
            return Err(Errno::ROFS);
        }
        // `/proc/self` would be this process, and not the command.
        if is_of_proc(file)? { Err(Errno::PERM) } else { Ok(()) }
    }

    /// A name that may be removed, moved or replaced.
    pub fn entry(&self, place: Place<'_>) -> Result<Entry> {
        let entry = place.entry()?;
        self.check_entry(&entry).map(|()| entry)
    }

    /// A name that may be made. As on a read-only mount, one that exists is refused for that.
    pub fn new_entry(&self, place: Place<'_>) -> Result<Entry> {
        let entry = place.entry()?;
        match self.check_entry(&entry) {
            Err(_)
                if fs::statat(&entry.directory, &entry.name, AtFlags::SYMLINK_NOFOLLOW).is_ok() =>
            {
                Err(Errno::EXIST)
            }
            checked => checked.map(|()| entry),
        }
    }

    fn check_entry(&self, Entry { directory, name }: &Entry) -> Result<()> {
        self.check(directory)?;
        if self.is_in(&path_of(directory)?.join(name)) { Err(Errno::ROFS) } else { Ok(()) }
    }

    /// Does as `open` would. There is no file for what only the command itself can open, such as
    /// its terminal.
    pub fn open(&self, place: Place<'_>, flags: OFlags, mode: Mode) -> Result<Option<OwnedFd>> {
        let (flags, must_be_new) = (flags | OFlags::CLOEXEC, OFlags::CREATE | OFlags::EXCL);
        let create = || {
            let Entry { directory, name } = self.new_entry(place)?;
            fs::openat(directory, name, flags | OFlags::EXCL, mode).map(Some)
        };
        if flags.contains(must_be_new) {
            return create();
        }
        let file = match place.pin(!flags.contains(OFlags::NOFOLLOW)) {
            // A name that leads nowhere, and yet exists, is a dangling link.
            Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => match create() {
                Err(Errno::EXIST) => return Ok(None),
                created => return created,
            },
            Err(Errno::LOOP) => return Ok(None),
            file => file?,
        };
        let reopen = |flags: OFlags| {
            self.check(&file)?;
            fs::open(by_number(&file), flags - OFlags::NOFOLLOW - OFlags::CREATE, mode)
        };
        match kind_of(&file)? {
            _ if is_of_proc(&file)? => Ok(None),
            // `flock` asks to create a file that it only reads.
            FileType::RegularFile if !flags.intersects(OFlags::RWMODE | OFlags::TRUNC) => Ok(None),
            FileType::RegularFile => reopen(flags).map(Some),
            FileType::Directory if flags.contains(OFlags::TMPFILE) => reopen(flags).map(Some),
            // This process must not wait for a reader.
            FileType::Fifo if flags.intersects(OFlags::RWMODE) => {
                match reopen(flags | OFlags::NONBLOCK) {
                    Ok(fifo) => fs::fcntl_setfl(&fifo, flags).map(|()| Some(fifo)),
                    Err(_) => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }
}

impl Place<'_> {
    fn pin(self, follow: bool) -> Result<OwnedFd> {
        let Self(start, path) = self;
        if path.as_os_str().is_empty() {
            return rustix::io::fcntl_dupfd_cloexec(start, 0);
        }
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let flags = if follow { flags } else { flags | OFlags::NOFOLLOW };
        // The links in `/proc` would lead to this process's own descriptors.
        fs::openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
    }

    fn entry(self) -> Result<Entry> {
        let path = self.1.as_os_str().as_bytes();
        // Slashes at the end stay with the name, for the kernel to judge.
        let last = path.iter().rposition(|&byte| byte != b'/').ok_or(Errno::EXIST)?;
        let slash = path[..last].iter().rposition(|&byte| byte == b'/');
        let (above, name) = path.split_at(slash.map_or(0, |at| at + 1));
        let above = if above.is_empty() { b"." } else { above };
        let directory = Place(self.0, OsStr::from_bytes(above).as_ref()).pin(true)?;
        Ok(Entry { directory, name: OsStr::from_bytes(name).into() })
    }
}

/// A path that leads to just this file, even if that is a link.
pub fn by_number(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

pub fn kind_of(file: &OwnedFd) -> Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(file)?.st_mode))
}

fn path_of(file: &OwnedFd) -> Result<PathBuf> {
    Ok(OsString::from_vec(fs::readlink(by_number(file), Vec::new())?.into_bytes()).into())
}

fn is_of_proc(file: &OwnedFd) -> Result<bool> {
    Ok(fs::fstatfs(file)?.f_type == fs::PROC_SUPER_MAGIC)
}
