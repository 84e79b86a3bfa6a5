//! Writes into a directory that commands have had their hands on, such as a sandbox's home.
//!
//! No link is followed. Whatever stands where a directory or file is wanted is replaced.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

/// A directory on the host that belongs to a sandbox which is not running.
pub(crate) struct Scratch {
    /// The directories that have been opened, by their paths from the top.
    open: HashMap<OsString, OwnedFd>,
}

impl Scratch {
    /// Opens `root`, whose own name commands cannot change, and makes it if need be.
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self { open: [(OsString::new(), enter(fs::CWD, root.as_os_str())?)].into() })
    }

    /// Makes a directory, and those above it.
    pub fn directory(&mut self, path: &Path) -> io::Result<&OwnedFd> {
        if !self.open.contains_key(path.as_os_str()) {
            let (above, name) = split(path)?;
            let directory = enter(self.directory(above)?, name)?;
            self.open.insert(path.into(), directory);
        }
        Ok(&self.open[path.as_os_str()])
    }

    /// Makes a new file, so that nothing is written through a hard link either.
    pub fn file(&mut self, path: &Path, content: &[u8]) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let create =
            |parent: &OwnedFd, name: &OsStr| fs::openat(parent, name, flags, Mode::from(0o644));
        File::from(self.replace(path, create)?).write_all(content)
    }

    /// Makes a symbolic link.
    pub fn link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        self.replace(path, |parent, name| fs::symlinkat(target, parent, name))
    }

    fn replace<T>(
        &mut self,
        path: &Path,
        create: impl Fn(&OwnedFd, &OsStr) -> Result<T, Errno>,
    ) -> io::Result<T> {
        let (above, name) = split(path)?;
        let parent = self.directory(above)?;
        match create(parent, name) {
            Err(Errno::EXIST) => {}
            created => return Ok(created?),
        }
        match fs::unlinkat(parent, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => {
                let mut aside = name.to_owned();
                aside.push(format!(".{}", fs::statat(parent, name, AtFlags::empty())?.st_ino));
                fs::renameat(parent, name, parent, aside)?;
            }
            removed => removed?,
        }
        Ok(create(parent, name)?)
    }
}

fn split(path: &Path) -> Result<(&Path, &OsStr), Errno> {
    path.parent().zip(path.file_name()).ok_or(Errno::INVAL)
}

/// Removes a tree that a sandbox or an overlay has written, even the directories that it locked.
/// It is no error if there is nothing at `path`.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match std::fs::remove_dir(path).or_else(|_| std::fs::remove_dir_all(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => std::fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(path).and_then(|()| std::fs::remove_dir_all(path))
        }
        result => result,
    }
}

fn unlock(top: &Path) -> io::Result<()> {
    let mut waiting = vec![top.to_owned()];
    while let Some(directory) = waiting.pop() {
        // An empty directory that a container engine left can be removed, though not opened.
        if fs::chmod(&directory, Mode::RWXU).is_err() {
            std::fs::remove_dir(directory)?;
            continue;
        }
        for entry in std::fs::read_dir(directory)? {
            let entry = entry?;
            waiting.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}

fn enter(parent: impl AsFd + Copy, name: &OsStr) -> io::Result<OwnedFd> {
    let create = || fs::mkdirat(parent, name, Mode::from(0o755));
    match fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(found) if FileType::from_raw_mode(found.st_mode) != FileType::Directory => {
            fs::unlinkat(parent, name, AtFlags::empty()).and_then(|()| create())?;
        }
        Ok(found) if found.st_mode & 0o700 != 0o700 => {
            fs::chmodat(parent, name, Mode::from(found.st_mode | 0o700), AtFlags::empty())?;
        }
        Ok(_) => {}
        Err(_) => create()?,
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}
