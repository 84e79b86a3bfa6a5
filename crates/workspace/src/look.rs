//! Looks at one name in an open directory: what it is, whether it has changed, whether to watch it.

use std::os::fd::BorrowedFd;

use rustix::{
    fs::{self, AtFlags, FileType, Stat},
    io::Errno,
};
use sandbar_core::{Item, TreePath};

use crate::{
    listing::{Kind, Known},
    roots::{absent_if_gone, owner_of},
    scan::{Doubt, Findings, Scanner},
    skip::{PYTHON_CACHE, is_cache},
    stat_cache::Stamp,
    watch::Interest,
};

/// Directories deeper than this many bytes of path are not entered.
pub const MAX_PATH: usize = 16 << 10;

/// An open directory that is being visited.
pub struct Place<'a> {
    pub scanner: &'a Scanner<'a>,
    pub fd: BorrowedFd<'a>,
    pub path: &'a TreePath,
    /// Whether the directories in it are entered even if they seem the same.
    pub deep: bool,
}

impl Place<'_> {
    pub fn look(
        &self,
        name: &[u8],
        known: Option<Known>,
        doubt: Doubt,
        findings: &mut Findings,
    ) -> Result<(), Errno> {
        let Some(stat) = absent_if_gone(fs::statat(self.fd, name, AtFlags::SYMLINK_NOFOLLOW))?
        else {
            known.inspect(|known| findings.lose(self.path, name, *known));
            return Ok(());
        };
        let file_type = FileType::from_raw_mode(stat.st_mode);
        let was = known.map(|known| known.kind);
        let kind = self.classify(name, &stat, was, doubt);
        let stamp = match kind {
            Kind::Leaf if doubt == Doubt::Mapped => Stamp::UNSURE,
            Kind::Leaf => Stamp::of(&stat, self.scanner.start),
            _ => Stamp::of_directory(&stat),
        };
        let same = known.is_some_and(|known| known.kind == kind && stamp.vouches_for(known.stamp));
        match kind {
            Kind::Directory if self.deep || !same || doubt > Doubt::None => {
                let inside = if doubt >= Doubt::Again { Doubt::Again } else { Doubt::None };
                findings.enter.push((self.path.join(name), inside));
            }
            Kind::Leaf if file_type.is_file() => findings.new_link |= self.watch_file(name, &stat),
            // It stops being a cache if its tag goes, or if it turns out to be a virtualenv.
            Kind::Cache if name != PYTHON_CACHE => _ = self.watch(name, Interest::Itself),
            _ => {}
        }
        let trusted = if kind == Kind::Leaf { doubt == Doubt::None } else { doubt < Doubt::Again };
        if same && trusted {
            return Ok(());
        }
        let path = self.path.join(name);
        if was == Some(Kind::Directory) && kind != Kind::Directory {
            findings.closed.push(path.clone());
        }
        if kind == Kind::Cache {
            findings.scan.caches.push(path.clone());
        }
        let mode = stat.st_mode & 0o7777;
        let owner = self
            .scanner
            .usual_owner
            .and_then(|usual| Some(owner_of(&stat)).filter(|it| *it != usual));
        let item = match (kind, file_type) {
            (Kind::Cache | Kind::Skipped, _) => None,
            (Kind::Directory, _) => Some(Item::Directory { mode, owner }),
            (_, FileType::RegularFile) => {
                Some(Item::File { mode, owner, size: stat.st_size as u64 })
            }
            (_, FileType::Fifo) => Some(Item::Fifo { mode }),
            (_, FileType::Symlink) => match fs::readlinkat(self.fd, name, Vec::new()) {
                Ok(target) => Some(Item::Link { target: target.into_bytes() }),
                Err(Errno::NOENT | Errno::INVAL) => None,
                Err(error) => return Err(error),
            },
            _ => Some(Item::Uncaptured),
        };
        if item.is_some() || matches!(was, Some(Kind::Leaf | Kind::Directory)) {
            findings.scan.found.push((path, item));
        }
        if known != Some(Known { kind, stamp }) {
            findings.updates.push((name.into(), Some(Known { kind, stamp })));
        }
        Ok(())
    }

    fn classify(&self, name: &[u8], stat: &Stat, was: Option<Kind>, doubt: Doubt) -> Kind {
        let file_type = FileType::from_raw_mode(stat.st_mode);
        if self.scanner.skip.names(self.path, name, file_type.is_dir()) {
            return Kind::Skipped;
        }
        match file_type {
            FileType::RegularFile | FileType::Symlink | FileType::Fifo => Kind::Leaf,
            FileType::Directory => {
                let captured = (was == Some(Kind::Directory) && doubt != Doubt::Cache)
                    || doubt == Doubt::Wanted;
                if self.path.as_bytes().len() > MAX_PATH || !self.can_enter(name, stat) {
                    Kind::Leaf
                } else if !captured && is_cache(self.fd, self.path, name) {
                    Kind::Cache
                } else {
                    Kind::Directory
                }
            }
            _ => Kind::Skipped,
        }
    }

    fn can_enter(&self, name: &[u8], stat: &Stat) -> bool {
        let rights = fs::Access::READ_OK | fs::Access::EXEC_OK;
        self.scanner.roots.may_unlock(stat)
            || fs::accessat(self.fd, name, rights, AtFlags::EACCESS) != Err(Errno::ACCESS)
    }

    /// A directory's watch misses writes through a file's other names, so files get their own:
    /// always if they have other names or steer git, and else as far as watches are plentiful.
    fn watch_file(&self, name: &[u8], stat: &Stat) -> bool {
        if self.scanner.watcher.is_none() {
            return false;
        }
        let linked = stat.st_nlink > 1;
        let bulk = |name: &[u8]| matches!(name, b"objects" | b"refs" | b"logs" | b"lfs");
        let in_git = || self.path.in_git() || TreePath::is_git_name(name);
        let needed = linked || (in_git() && !self.path.components().any(bulk));
        self.watch(name, if needed { Interest::Itself } else { Interest::ItselfIfSpare }) && linked
    }

    pub fn watch(&self, name: &[u8], why: Interest) -> bool {
        self.scanner.watcher.is_some_and(|watcher| watcher.add(self.fd, self.path, name, why))
    }
}
