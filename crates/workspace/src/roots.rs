//! Opens paths of a workspace through directory handles, and never through a link.
//!
//! A command can take its owner's rights away with `chmod`. The owner may give them back, so such a
//! path is unlocked for a moment, and then gets its mode again.

use std::{
    ffi::OsStr,
    fs::File,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use rustix::{
    fs::{self, FileType, Mode, OFlags, ResolveFlags, Stat},
    io::{Errno, Result},
};
use sandbar_core::{Owner, TreePath, Workspace};

/// The longest path that one system call takes.
const PATH_MAX: usize = 4095;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
const LISTING: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);
/// Not blocking, in case the file has just been replaced by a pipe.
const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// The rights that a caller needs on a directory.
#[derive(Clone, Copy)]
pub enum Access {
    List = 0o500,
    Change = 0o700,
}

/// The workspace's directory, and the common git directory of a linked worktree.
pub struct Roots {
    pub workspace: Workspace,
    root: Option<OwnedFd>,
    git_dir: Option<OwnedFd>,
    user: u32,
    /// Directories with more rights than they should have, and their true modes.
    unlocked: Mutex<Vec<(TreePath, u32)>>,
}

impl Roots {
    pub fn new(workspace: Workspace) -> Self {
        let user = rustix::process::geteuid().as_raw();
        Self { workspace, root: None, git_dir: None, user, unlocked: Mutex::default() }
    }

    /// Opens each root anew if it was deleted, and says whether either is a different one now.
    pub fn reopen(&mut self) -> Result<bool> {
        let git_dir = self.workspace.git_dir.as_ref().map(|path| path.as_path());
        let mut changed = false;
        for (handle, path) in
            [(&mut self.root, Some(self.workspace.root.as_path())), (&mut self.git_dir, git_dir)]
        {
            let Some(path) = path else { continue };
            if handle.as_ref().is_some_and(|fd| fs::fstat(fd).is_ok_and(|it| it.st_nlink > 0)) {
                continue;
            }
            let flags = HANDLE | OFlags::CLOEXEC;
            let new = fs::openat2(fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
            let new = absent_if_gone(new)?;
            changed |= handle.is_some() || new.is_some();
            *handle = new;
        }
        Ok(changed)
    }

    fn is_superuser(&self) -> bool {
        self.user == 0
    }

    /// Whose files are, unless they say otherwise. Only root can give files away, so it alone asks.
    pub fn usual_owner(&self) -> Option<Owner> {
        self.is_superuser().then(|| self.stat(&TreePath::root()).ok().as_ref().map(owner_of))?
    }

    /// Whether missing rights on this are no obstacle.
    pub fn may_unlock(&self, stat: &Stat) -> bool {
        stat.st_uid == self.user
    }

    pub fn stat(&self, path: &TreePath) -> Result<Stat> {
        match self.split(path)? {
            (root, b"") => fs::fstat(root),
            _ => fs::fstat(self.open(path, OFlags::PATH | OFlags::NOFOLLOW)?),
        }
    }

    /// Opens a directory. It and those above it may stay unlocked until [`Self::relock`].
    pub fn directory(&self, path: &TreePath, access: Access) -> Result<(OwnedFd, Stat)> {
        let opened = self.open(path, LISTING).and_then(|fd| Ok((fs::fstat(&fd)?, fd)));
        match opened {
            Ok((stat, fd)) if !self.is_locked(&stat, access as u32) => return Ok((fd, stat)),
            Ok(_) | Err(Errno::ACCESS) => {}
            Err(error) => return Err(error),
        }
        let mut unlocked = self.unlocked.lock().unwrap_or_else(PoisonError::into_inner);
        self.unlock(path, access, &mut unlocked)?;
        let fd = self.open(path, LISTING)?;
        let stat = fs::fstat(&fd)?;
        Ok((fd, stat))
    }

    /// Opens a regular file.
    pub fn file(&self, path: &TreePath) -> Result<Option<File>> {
        let opened = match self.open(path, READING) {
            Err(Errno::ACCESS) => self.locked_file(path),
            // That is what a socket answers.
            Err(Errno::NXIO) => return Ok(None),
            opened => opened,
        };
        let Some(fd) = absent_if_gone(opened)? else { return Ok(None) };
        Ok(FileType::from_raw_mode(fs::fstat(&fd)?.st_mode).is_file().then(|| fd.into()))
    }

    pub fn set_directory_mode(&self, path: &TreePath, mode: u32) -> Result<()> {
        if let Some(parent) = path.parent() {
            self.directory(&parent, Access::List)?;
        }
        self.chmod_directory(path, mode)?;
        let mut unlocked = self.unlocked.lock().unwrap_or_else(PoisonError::into_inner);
        unlocked.retain(|(other, _)| other != path);
        Ok(())
    }

    /// Gives unlocked directories their modes back.
    pub fn relock(&self) {
        self.lock(&mut self.unlocked.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn locked_file(&self, path: &TreePath) -> Result<OwnedFd> {
        // One at a time, or a thread could take another's passing mode for the true one.
        let _turn = self.unlocked.lock().unwrap_or_else(PoisonError::into_inner);
        let mut unlocked = Vec::new();
        let parent = path.parent().unwrap_or_default();
        let opened = self.unlock(&parent, Access::List, &mut unlocked).and_then(|()| {
            let handle = self.open(path, OFlags::PATH)?;
            let stat = fs::fstat(&handle)?;
            if !self.is_locked(&stat, 0o400) {
                return self.open(path, READING);
            }
            chmod(handle.as_fd(), stat.st_mode | 0o400)?;
            let opened = self.open(path, READING);
            chmod(handle.as_fd(), stat.st_mode).and(opened)
        });
        self.lock(&mut unlocked);
        opened
    }

    fn unlock(
        &self,
        path: &TreePath,
        access: Access,
        unlocked: &mut Vec<(TreePath, u32)>,
    ) -> Result<()> {
        let mut way: Vec<_> = path.ancestors().map(|above| (above, 0o100)).collect();
        way.reverse();
        for (step, rights) in way.into_iter().chain([(path.clone(), access as u32)]) {
            let stat = self.stat(&step)?;
            if self.is_locked(&stat, rights) {
                self.chmod_directory(&step, stat.st_mode | 0o700)?;
                unlocked.push((step, stat.st_mode));
            }
        }
        Ok(())
    }

    fn lock(&self, unlocked: &mut Vec<(TreePath, u32)>) {
        unlocked.sort();
        for (path, mode) in unlocked.drain(..).rev() {
            if let Err(error) = self.chmod_directory(&path, mode) {
                tracing::debug!(%path, %error, "cannot give a directory its mode back");
            }
        }
    }

    fn chmod_directory(&self, path: &TreePath, mode: u32) -> Result<()> {
        match self.split(path)? {
            (root, b"") => chmod(root, mode),
            _ => chmod(self.open(path, HANDLE)?.as_fd(), mode),
        }
    }

    fn is_locked(&self, stat: &Stat, rights: u32) -> bool {
        !self.is_superuser() && self.may_unlock(stat) && stat.st_mode & rights != rights
    }

    fn split<'a>(&self, path: &'a TreePath) -> Result<(BorrowedFd<'_>, &'a [u8])> {
        let (root, rest) = match path.in_git_dir() {
            Some(rest) => (&self.git_dir, rest),
            None => (&self.root, path.as_bytes()),
        };
        Ok((root.as_ref().ok_or(Errno::NOENT)?.as_fd(), rest))
    }

    fn open(&self, path: &TreePath, flags: OFlags) -> Result<OwnedFd> {
        let (root, mut rest) = self.split(path)?;
        let mut above: Option<OwnedFd> = None;
        while rest.len() > PATH_MAX {
            let slash = rest[..PATH_MAX].iter().rposition(|&byte| byte == b'/');
            let (start, end) = rest.split_at(slash.ok_or(Errno::NAMETOOLONG)?);
            above = Some(open_beneath(above.as_ref().map_or(root, AsFd::as_fd), start, HANDLE)?);
            rest = &end[1..];
        }
        let rest = if rest.is_empty() { b"." } else { rest };
        open_beneath(above.as_ref().map_or(root, AsFd::as_fd), rest, flags)
    }
}

pub fn owner_of(stat: &Stat) -> Owner {
    Owner { user: stat.st_uid, group: stat.st_gid }
}

/// Opens a file below a directory for reading.
pub fn read_beneath(directory: BorrowedFd<'_>, path: &[u8]) -> Result<File> {
    open_beneath(directory, path, READING).map(File::from)
}

fn open_beneath(directory: BorrowedFd<'_>, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    fs::openat2(directory, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)
}

/// Turns "that is not there, or not of that type" into `None`.
pub fn absent_if_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        Err(error) => Err(error),
    }
}

/// A short path to a name in an open directory, for calls that take no handle.
pub fn path_of(handle: BorrowedFd<'_>, name: &[u8]) -> PathBuf {
    let path = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
    if name.is_empty() { path } else { path.join(as_path(name)) }
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `fchmod` refuses a handle opened with `O_PATH`.
pub fn chmod(handle: BorrowedFd<'_>, mode: u32) -> Result<()> {
    fs::chmod(path_of(handle, b""), Mode::from_raw_mode(mode & 0o7777))
}
