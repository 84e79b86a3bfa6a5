//! Compares directories with the stat cache: a level of the tree at a time, each in parallel.

use std::{
    collections::{BTreeMap, HashMap},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd},
};

use jiff::Timestamp;
use rayon::prelude::*;
use rustix::{fs::RawDir, io::Errno};
use sandbar_core::{Context, Owner, Result, Scan, TreePath};

use crate::{
    listing::{Kind, Known, Listing, Update},
    look::Place,
    roots::{Access, Roots, absent_if_gone},
    skip::Skip,
    stat_cache::{Stamp, StatCache},
    watch::{Interest, Watcher},
};

/// The least work that is worth another thread.
const DIRECTORIES_PER_TASK: usize = 8;
const NAMES_PER_TASK: usize = 2048;

/// How far to trust what is known of a name.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Its status tells whether it changed.
    #[default]
    None,
    /// It was written or replaced.
    Written,
    /// It may be written at any time, without a sign.
    Mapped,
    /// It was entered, but may be a cache.
    Cache,
    /// It is to be reported with all that it holds.
    Again,
    /// The same, even if it looks like a cache.
    Wanted,
}

/// What to look at in one directory.
#[derive(Default)]
struct Visit {
    /// The doubt about every name, if all are to be looked at, and all below them.
    all: Option<Doubt>,
    names: BTreeMap<Box<[u8]>, Doubt>,
}

/// The visits still to make, by depth.
#[derive(Default)]
pub struct Agenda(BTreeMap<usize, HashMap<TreePath, Visit>>);

impl Agenda {
    /// Looks at one path.
    pub fn add(&mut self, path: &TreePath, doubt: Doubt) {
        let Some(parent) = path.parent().filter(|_| path.name() != TreePath::GIT_DIR) else {
            return;
        };
        let known = self.visit(parent).names.entry(path.name().into()).or_default();
        *known = doubt.max(*known);
    }

    /// Looks at all that a directory holds.
    pub fn add_all(&mut self, directory: TreePath, doubt: Doubt) {
        let visit = self.visit(directory);
        visit.all = visit.all.max(Some(doubt));
    }

    fn visit(&mut self, directory: TreePath) -> &mut Visit {
        self.0.entry(directory.components().count()).or_default().entry(directory).or_default()
    }
}

/// What looking at some names of one directory turned up.
#[derive(Default)]
pub struct Findings {
    pub scan: Scan,
    pub updates: Vec<Update>,
    pub enter: Vec<(TreePath, Doubt)>,
    /// Paths that are no longer directories to enter.
    pub closed: Vec<TreePath>,
    /// The directory's own stamp, if all of it was seen.
    stamp: Option<Stamp>,
    pub new_link: bool,
}

pub struct Scanner<'a> {
    pub roots: &'a Roots,
    pub skip: &'a Skip,
    pub watcher: Option<&'a Watcher>,
    pub start: Timestamp,
    pub usual_owner: Option<Owner>,
}

/// What a scan did besides finding changes.
#[derive(Default)]
pub struct Effects {
    /// How many facts in the cache it changed.
    pub updates: usize,
    /// It met a file with several names that had no watch, so that the others may have changed.
    pub new_link: bool,
}

impl Scanner<'_> {
    pub fn run(
        &self,
        mut agenda: Agenda,
        cache: &mut StatCache,
        scan: &mut Scan,
    ) -> Result<Effects> {
        let mut effects = Effects::default();
        while let Some((_, level)) = agenda.0.pop_first() {
            let level: Vec<_> =
                level.into_iter().filter(|(path, _)| cache.listings.contains_key(path)).collect();
            let visit = |(path, visit): &(TreePath, Visit)| {
                self.visit(path, visit, &cache.listings[path])
                    .context(|| format!("cannot scan {path}"))
            };
            let findings: Vec<Findings> = if level.len() < 2 * DIRECTORIES_PER_TASK {
                level.iter().map(visit).collect::<Result<_>>()?
            } else {
                level
                    .par_iter()
                    .with_min_len(DIRECTORIES_PER_TASK)
                    .map(visit)
                    .collect::<Result<_>>()?
            };
            for ((path, _), mut found) in level.into_iter().zip(findings) {
                effects.updates += found.updates.len();
                effects.new_link |= found.new_link;
                scan.found.append(&mut found.scan.found);
                scan.caches.append(&mut found.scan.caches);
                found.closed.into_iter().for_each(|path| cache.remove(path));
                if let Some(listing) = cache.listings.get_mut(&path) {
                    listing.update(found.updates);
                    let stamp = found.stamp.unwrap_or(Stamp::UNSURE);
                    effects.updates += usize::from(listing.stamp != stamp);
                    listing.stamp = stamp;
                }
                for (path, doubt) in found.enter {
                    cache.listings.entry(path.clone()).or_insert(Listing::EMPTY);
                    agenda.add_all(path, doubt);
                }
            }
        }
        Ok(effects)
    }

    fn visit(&self, path: &TreePath, visit: &Visit, listing: &Listing) -> Result<Findings, Errno> {
        let Some((fd, stat)) = absent_if_gone(self.roots.directory(path, Access::List))? else {
            // It went a moment ago. What takes its place is reported by the next scan.
            let mut findings = Findings::default();
            listing.iter().for_each(|(name, known)| findings.lose(path, name, known));
            return Ok(findings);
        };
        let place = Place { scanner: self, fd: fd.as_fd(), path, deep: visit.all.is_some() };
        let stamp = Stamp::of(&stat, self.start);
        let listed;
        let names: Vec<(&[u8], Option<Known>)> = if visit.all.is_none() {
            visit.names.keys().map(|name| (&**name, listing.get(name))).collect()
        } else {
            place.watch(b"", Interest::Names);
            let known = listing.iter().map(|(name, known)| (name, Some(known)));
            listed = if stamp.vouches_for(listing.stamp) { Vec::new() } else { list(place.fd)? };
            let new = listed.iter().filter(|name| listing.get(name).is_none());
            known.chain(new.map(|name| (&**name, None))).collect()
        };
        let look = |names: &[(&[u8], Option<Known>)]| {
            let mut findings = Findings::default();
            for &(name, known) in names {
                let doubt = visit.names.get(name).copied().max(visit.all).unwrap_or_default();
                place.look(name, known, doubt, &mut findings)?;
            }
            Ok(findings)
        };
        let findings = if names.len() <= NAMES_PER_TASK {
            look(&names)?
        } else {
            let parts = names.par_chunks(NAMES_PER_TASK).map(look);
            parts.try_reduce(Findings::default, |all, part| Ok(all.and(part)))?
        };
        Ok(Findings { stamp: visit.all.map(|_| stamp), ..findings })
    }
}

impl Findings {
    pub fn lose(&mut self, directory: &TreePath, name: &[u8], known: Known) {
        let path = directory.join(name);
        self.updates.push((name.into(), None));
        if known.kind == Kind::Directory {
            self.closed.push(path.clone());
        }
        if matches!(known.kind, Kind::Leaf | Kind::Directory) {
            self.scan.found.push((path, None));
        }
    }

    fn and(mut self, other: Self) -> Self {
        self.scan.found.extend(other.scan.found);
        self.scan.caches.extend(other.scan.caches);
        self.updates.extend(other.updates);
        self.enter.extend(other.enter);
        self.closed.extend(other.closed);
        self.new_link |= other.new_link;
        self
    }
}

pub fn list(directory: BorrowedFd<'_>) -> Result<Vec<Box<[u8]>>, Errno> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut entries = RawDir::new(directory, &mut buffer);
    let mut names: Vec<Box<[u8]>> = Vec::new();
    while let Some(entry) = entries.next() {
        let Some(entry) = absent_if_gone(entry)? else { break };
        match entry.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(name.into()),
        }
    }
    // A name that is made again while the directory is read can appear twice.
    names.sort_unstable();
    names.dedup();
    Ok(names)
}
