//! A process that waits in a system call: its memory, its descriptors and its umask.

use std::{
    ffi::OsString,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, Mode, OFlags},
    io::{Errno, Result, pread},
    process::umask,
};

use super::fence::Place;

pub struct Caller(pub u32);

/// A path that a caller gave, and where it starts.
pub struct Given(OwnedFd, PathBuf);

impl Given {
    pub fn place(&self) -> Place<'_> {
        Place(self.0.as_fd(), &self.1)
    }
}

impl Caller {
    fn open(&self, name: &str, flags: OFlags) -> Result<OwnedFd> {
        fs::open(format!("/proc/{}/{name}", self.0), flags | OFlags::CLOEXEC, Mode::empty())
    }

    /// Up to `length` bytes, or as many as there are before its memory ends.
    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = pread(self.open("mem", OFlags::RDONLY)?, &mut bytes, address);
        bytes.truncate(read.map_err(|_| Errno::FAULT)?);
        Ok(bytes)
    }

    pub fn text(&self, address: u64) -> Result<PathBuf> {
        let mut bytes = self.bytes(address, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// The path at `address`, from a descriptor or from `AT_FDCWD`.
    pub fn path(&self, start: u64, address: u64) -> Result<Given> {
        self.path_or_start(start, address, 0)
    }

    /// The same, where `AT_EMPTY_PATH` in the flags lets an empty path mean the start itself.
    pub fn path_or_start(&self, start: u64, address: u64, flags: u64) -> Result<Given> {
        let path = self.text(address)?;
        if path.as_os_str().is_empty() && flags as i32 & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno::NOENT);
        }
        self.given(start, &path)
    }

    pub fn descriptor(&self, number: u64) -> Result<Given> {
        self.given(number, "".as_ref())
    }

    pub fn given(&self, start: u64, path: &Path) -> Result<Given> {
        let (start, path) = match through_descriptor(path) {
            Some(found) => found,
            None if path.is_absolute() => (libc::AT_FDCWD, path),
            None => (start as i32, path),
        };
        let name = if start == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{start}") };
        Ok(Given(self.open(&name, OFlags::PATH)?, path.into()))
    }

    /// Makes files as the caller would. The reaper has one thread, so nothing else is affected.
    pub fn with_umask<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let status = std::fs::read(format!("/proc/{}/status", self.0)).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let digits = status.lines().find_map(|line| line.strip_prefix("Umask:"));
        let mask = digits.and_then(|digits| u32::from_str_radix(digits.trim(), 8).ok());
        let usual = umask(Mode::from_raw_mode(mask.ok_or(Errno::SRCH)?));
        let made = make();
        umask(usual);
        made
    }
}

/// A path such as `/dev/stdout`, as the caller's descriptor and what follows that.
fn through_descriptor(path: &Path) -> Option<(i32, &Path)> {
    if let Some(number) =
        ["/dev/stdin", "/dev/stdout", "/dev/stderr"].iter().position(|it| path == *it)
    {
        return Some((number as i32, "".as_ref()));
    }
    let directories = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
    let mut parts = directories.iter().find_map(|it| path.strip_prefix(it).ok())?.iter();
    Some((parts.next()?.to_str()?.parse::<u16>().ok()?.into(), parts.as_path()))
}
