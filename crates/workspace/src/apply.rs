//! Rewrites a directory without destroying a byte that the store lacks.
//!
//! All that is new is first written under temporary names. Then what must go is removed, and the
//! new is swapped in. An old file is deleted only once it is under a temporary name, and is either
//! what the last scan saw or has been handed to the store.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use jiff::Timestamp;
use rayon::prelude::*;
use rustix::{
    fs::{self, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Stat, Uid},
    io::Errno,
};
use sandbar_core::{
    Applied, Content, Context, DiskWrite, Edit, Item, Owner, Result, TreePath, Tripwire,
};

use crate::{
    roots::{Access, Roots, absent_if_gone, as_path, chmod},
    scan::list,
    skip::Skip,
    sparse::SparseWriter,
    stat_cache::{Stamp, StatCache},
};

/// In a rewrite of up to this many edits, a file is synced before it replaces another.
const MAX_SYNCED: usize = 32;
const FILES_PER_TASK: usize = 16;

pub struct Rewrite<'a> {
    pub roots: &'a Roots,
    pub skip: &'a Skip,
    pub cache: &'a StatCache,
    pub tripwire: &'a Tripwire,
    pub edits: &'a [Edit],
    pub content: &'a dyn Content,
    pub scratch: &'a str,
}

/// Where an edit's new item is made.
struct Staged {
    edit: usize,
    path: TreePath,
    /// Whether it has a temporary name, and is not just inside a directory that has one.
    on_top: bool,
}

impl Rewrite<'_> {
    pub fn run(&self) -> Result<Applied> {
        let is_skipped = |&index: &usize| {
            let edit = &self.edits[index];
            self.skip.covers(&edit.path, is_directory(&edit.after))
        };
        let (left, wanted): (Vec<_>, Vec<_>) = (0..self.edits.len()).partition(is_skipped);
        let mut applied = Applied { left, moved: Vec::new() };
        let staged = self.places(&wanted);
        if let Err(error) = self.stage(&staged) {
            staged.iter().rev().for_each(|staged| _ = self.unstage(staged));
            return Err(error);
        }
        for &index in wanted.iter().rev().filter(|&&index| self.edits[index].after.is_none()) {
            self.explain(index, self.remove(index, &mut applied))?;
        }
        for staged in staged.iter().filter(|staged| staged.on_top) {
            self.explain(staged.edit, self.swap_in(staged, &mut applied))?;
        }
        for &index in wanted.iter().rev().filter(|&&index| stays(&self.edits[index])) {
            self.set_mode(index, &self.edits[index].path)?;
        }
        Ok(applied)
    }

    fn places(&self, wanted: &[usize]) -> Vec<Staged> {
        let mut new_directories: HashMap<&TreePath, TreePath> = HashMap::new();
        let mut staged = Vec::new();
        for &index in wanted {
            let edit = &self.edits[index];
            if edit.after.is_none() || stays(edit) {
                continue;
            }
            let parent = edit.path.parent().unwrap_or_default();
            let inside = new_directories.get(&parent).map(|made| made.join(edit.path.name()));
            let on_top = inside.is_none();
            let path = inside.unwrap_or_else(|| parent.join(format!("{}-{index}", self.scratch)));
            if is_directory(&edit.after) {
                new_directories.insert(&edit.path, path.clone());
            }
            staged.push(Staged { edit: index, path, on_top });
        }
        staged
    }

    fn stage(&self, staged: &[Staged]) -> Result<()> {
        let (directories, leaves): (Vec<_>, Vec<_>) =
            staged.iter().partition(|staged| is_directory(&self.edits[staged.edit].after));
        let make = |staged: &&Staged| self.explain(staged.edit, self.make(staged));
        directories.iter().try_for_each(make)?;
        if leaves.len() < 2 * FILES_PER_TASK {
            leaves.iter().try_for_each(make)?;
        } else {
            leaves.par_iter().with_min_len(FILES_PER_TASK).try_for_each(make)?;
        }
        directories.iter().rev().try_for_each(|staged| self.set_mode(staged.edit, &staged.path))
    }

    fn make(&self, staged: &Staged) -> io::Result<()> {
        let edit = &self.edits[staged.edit];
        let (parent, _) = self.parent(&staged.path)?;
        let name = staged.path.name();
        self.tripwire.pass(DiskWrite::Write(as_path(staged.path.as_bytes())))?;
        let give = || self.give(parent.as_fd(), name, &edit.after);
        let flags = OFlags::NOFOLLOW | OFlags::CLOEXEC;
        match &edit.after {
            Some(Item::File { mode, .. }) => {
                let flags = flags | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                let file = File::from(fs::openat(&parent, name, flags, Mode::RUSR | Mode::WUSR)?);
                let mut writer = SparseWriter::new(&file);
                self.content.write(staged.edit, &mut writer)?;
                writer.flush()?;
                give();
                fs::fchmod(&file, Mode::from_raw_mode(*mode))?;
                if edit.before.is_some() && self.edits.len() <= MAX_SYNCED {
                    self.tripwire.pass(DiskWrite::Sync(as_path(staged.path.as_bytes())))?;
                    file.sync_data()?;
                }
            }
            Some(Item::Directory { .. }) => {
                fs::mkdirat(&parent, name, Mode::RWXU).map(|()| give())?;
            }
            Some(Item::Link { target }) => {
                fs::symlinkat(&target[..], &parent, name).map(|()| give())?;
            }
            Some(Item::Fifo { mode }) => {
                fs::mkfifoat(&parent, name, Mode::empty()).map(|()| give())?;
                let pipe = fs::openat(&parent, name, flags | OFlags::PATH, Mode::empty())?;
                chmod(pipe.as_fd(), *mode)?;
            }
            Some(Item::Uncaptured) | None => {}
        }
        Ok(())
    }

    /// Sets an item's owner. Where that cannot be done the item stays root's, which leaks nothing.
    fn give(&self, parent: BorrowedFd<'_>, name: &[u8], item: &Option<Item>) {
        let recorded = match item {
            Some(Item::File { owner, .. } | Item::Directory { owner, .. }) => *owner,
            _ => None,
        };
        if let Some(Owner { user, group }) =
            self.roots.usual_owner().map(|it| recorded.unwrap_or(it))
        {
            let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
            let _ = fs::chownat(parent, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
        }
    }

    fn unstage(&self, staged: &Staged) -> io::Result<()> {
        let is_directory = is_directory(&self.edits[staged.edit].after);
        self.unlink(self.parent(&staged.path)?.0.as_fd(), staged.path.name(), is_directory)
    }

    fn remove(&self, index: usize, applied: &mut Applied) -> io::Result<()> {
        let edit = &self.edits[index];
        if edit.is_of_a_root() {
            applied.left.push(index);
            return Ok(());
        }
        let Some((parent, _)) = absent_if_gone(self.parent(&edit.path))? else { return Ok(()) };
        let Some(old) = status(parent.as_fd(), edit.path.name())? else { return Ok(()) };
        if FileType::from_raw_mode(old.st_mode).is_dir() && edit.before != Some(Item::Uncaptured) {
            if !self.remove_directory(parent.as_fd(), &edit.path)? {
                applied.left.push(index);
            }
            return Ok(());
        }
        let aside = format!("{}-{index}", self.scratch);
        self.rename(parent.as_fd(), edit.path.name(), aside.as_bytes(), RenameFlags::empty())?;
        self.dispose(index, parent.as_fd(), aside.as_bytes(), &old, applied)
    }

    fn swap_in(&self, staged: &Staged, applied: &mut Applied) -> io::Result<()> {
        let path = &self.edits[staged.edit].path;
        let (parent, _) = self.parent(path)?;
        let (parent, new, name) = (parent.as_fd(), staged.path.name(), path.name());
        let Some(old) = status(parent, name)? else {
            return self.rename(parent, new, name, RenameFlags::NOREPLACE);
        };
        match self.rename(parent, new, name, RenameFlags::EXCHANGE) {
            // Some network file systems cannot swap.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => {
                let aside = [new, b"-old"].concat();
                self.rename(parent, name, &aside, RenameFlags::empty())?;
                self.rename(parent, new, name, RenameFlags::empty())?;
                self.dispose(staged.edit, parent, &aside, &old, applied)
            }
            swapped => swapped.and_then(|()| self.dispose(staged.edit, parent, new, &old, applied)),
        }
    }

    /// Gets rid of what an edit displaced, which had the status `old` and is now called `aside`.
    fn dispose(
        &self,
        index: usize,
        parent: BorrowedFd<'_>,
        aside: &[u8],
        old: &Stat,
        applied: &mut Applied,
    ) -> io::Result<()> {
        let edit = &self.edits[index];
        let directory = edit.path.parent().unwrap_or_default();
        let Some(now) = status(parent, aside)? else { return Ok(()) };
        let is_held = match FileType::from_raw_mode(now.st_mode) {
            FileType::Directory if self.remove_directory(parent, &directory.join(aside))? => {
                return Ok(());
            }
            FileType::Directory => false,
            FileType::RegularFile if !self.is_as_scanned(edit, old, &now) => {
                match self.roots.file(&directory.join(aside)) {
                    Ok(Some(mut file)) => self.content.keep(index, &mut file)?,
                    _ => false,
                }
            }
            _ => true,
        };
        if is_held {
            return self.unlink(parent, aside, false);
        }
        let name = edit.path.name();
        let kept = [&name[..name.len().min(200)], aside, b".kept"].concat();
        self.rename(parent, aside, &kept, RenameFlags::NOREPLACE)?;
        applied.moved.push((edit.path.clone(), directory.join(kept)));
        Ok(())
    }

    /// The rename changed the file's ctime, so the status from just before it has to speak for that.
    fn is_as_scanned(&self, edit: &Edit, old: &Stat, now: &Stat) -> bool {
        let bytes = |it: &Stat| (it.st_ino, it.st_size, it.st_mtime, it.st_mtime_nsec);
        let stamp = Stamp::of(old, Timestamp::MAX);
        matches!(edit.before, Some(Item::File { .. }))
            && bytes(old) == bytes(now)
            && self.cache.get(&edit.path).is_some_and(|known| stamp.vouches_for(known.stamp))
    }

    /// Removes a directory, unless it holds something other than sockets.
    fn remove_directory(&self, parent: BorrowedFd<'_>, path: &TreePath) -> io::Result<bool> {
        match self.unlink(parent, path.name(), true) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            removed => return removed.map(|()| true),
        }
        let Ok((directory, _)) = self.roots.directory(path, Access::Change) else {
            return Ok(false);
        };
        let names = list(directory.as_fd())?;
        let is_socket = |name: &[u8]| {
            let stat = status(directory.as_fd(), name).ok().flatten();
            stat.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_socket())
        };
        if !names.iter().all(|name| is_socket(name)) {
            return Ok(false);
        }
        names.iter().try_for_each(|name| self.unlink(directory.as_fd(), name, false))?;
        Ok(self.unlink(parent, path.name(), true).is_ok())
    }

    fn set_mode(&self, index: usize, path: &TreePath) -> Result<()> {
        let Some(Item::Directory { mode, .. }) = self.edits[index].after else { return Ok(()) };
        if let Some((parent, _)) = self
            .edits
            .get(index)
            .filter(|it| stays(it) && !it.is_of_a_root())
            .and_then(|_| self.parent(path).ok())
        {
            self.give(parent.as_fd(), path.name(), &self.edits[index].after);
        }
        let allowed = self.tripwire.pass(DiskWrite::Write(as_path(path.as_bytes())));
        self.explain(index, allowed.and_then(|()| Ok(self.roots.set_directory_mode(path, mode)?)))
    }

    fn parent(&self, path: &TreePath) -> Result<(OwnedFd, Stat), Errno> {
        self.roots.directory(&path.parent().unwrap_or_default(), Access::Change)
    }

    fn rename(
        &self,
        at: BorrowedFd<'_>,
        from: &[u8],
        to: &[u8],
        how: RenameFlags,
    ) -> io::Result<()> {
        self.tripwire.pass(DiskWrite::Rename(as_path(to)))?;
        Ok(match fs::renameat_with(at, from, at, to, how) {
            Err(Errno::INVAL) if how == RenameFlags::NOREPLACE => fs::renameat(at, from, at, to),
            renamed => renamed,
        }?)
    }

    fn unlink(&self, at: BorrowedFd<'_>, name: &[u8], is_directory: bool) -> io::Result<()> {
        self.tripwire.pass(DiskWrite::Remove(as_path(name)))?;
        Ok(fs::unlinkat(
            at,
            name,
            if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() },
        )?)
    }

    fn explain(&self, index: usize, result: io::Result<()>) -> Result<()> {
        result.context(|| format!("cannot restore {}", self.edits[index].path))
    }
}

fn is_directory(item: &Option<Item>) -> bool {
    matches!(item, Some(Item::Directory { .. }))
}

/// Whether an edit changes no more than a directory's mode.
fn stays(edit: &Edit) -> bool {
    is_directory(&edit.after) && (is_directory(&edit.before) || edit.is_of_a_root())
}

fn status(directory: BorrowedFd<'_>, name: &[u8]) -> Result<Option<Stat>, Errno> {
    absent_if_gone(fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW))
}
