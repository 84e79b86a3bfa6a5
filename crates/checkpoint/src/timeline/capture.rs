//! Brings the store up to date with the tree. That yields a state, but makes no entry.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sandbar_core::{Item, Result, ScanRequest, TreePath};
use serde::{Deserialize, Serialize};

use super::{Recorder, SizeLimits, caches, follow::Hold};
use crate::{
    state::{Directory, Finder},
    store::Marker,
};

/// After this many changes, or a file this large, freed memory is handed back.
const MANY_CHANGES: usize = 256;
const MANY_BYTES: u64 = 1 << 20;

/// What is at a path that has changed.
pub struct Found {
    pub item: Option<Item>,
    /// Whether all that was below it in the base is gone.
    pub cleared: bool,
}

pub type Backlog = BTreeMap<TreePath, Found>;

/// What a handle knows of its tree: a stored state, and the changes that scans have reported since.
#[derive(Default)]
pub struct View {
    pub(super) base: Option<Base>,
    uncaptured: Vec<TreePath>,
    backlog: Backlog,
    pub(super) new_caches: Vec<TreePath>,
    again: Vec<TreePath>,
    /// Counts the scans that found something.
    pub activity: u64,
    /// Whether something that concerns the review has changed since it last ran.
    pub review_due: bool,
    pub(super) was_busy: bool,
}

/// A state, and what must stay so for it to serve as a base. It is the stat cache's token.
#[derive(Serialize, Deserialize)]
pub(super) struct Base {
    state: Directory,
    packs: Vec<u64>,
    limits: SizeLimits,
    /// The caches that git does not ignore.
    pub exposed: BTreeSet<TreePath>,
}

impl View {
    pub fn has_base(&self) -> bool {
        self.base.is_some()
    }

    pub fn is_worth_saving(&self) -> bool {
        self.has_base()
            && self.backlog.is_empty()
            && self.again.is_empty()
            && self.new_caches.is_empty()
    }

    pub fn uncaptured(&self) -> Option<Vec<TreePath>> {
        self.is_worth_saving().then(|| self.uncaptured.clone())
    }

    pub fn take_was_busy(&mut self) -> bool {
        std::mem::take(&mut self.was_busy)
    }

    fn note(&mut self, path: TreePath, item: Option<Item>) {
        self.was_busy |= matches!(item, Some(Item::File { size, .. }) if size > MANY_BYTES);
        let is_directory = matches!(item, Some(Item::Directory { .. }));
        if !is_directory {
            let after = self.backlog.range(&path..).map(|(below, _)| below);
            let below: Vec<_> = after.take_while(|it| it.starts_with(&path)).cloned().collect();
            below.iter().for_each(|below| _ = self.backlog.remove(below));
        }
        let found = self.backlog.entry(path).or_insert(Found { item: None, cleared: false });
        *found = Found { item, cleared: found.cleared || !is_directory };
    }
}

impl Recorder {
    /// The tree's present state. The processes of the action `ended` no longer run.
    pub fn capture(&mut self, ended: Option<u32>) -> Result<Directory> {
        if self.hold == Hold::Absent {
            return Ok(self.head().unwrap_or(Directory::NOTHING));
        }
        let mut state = self.find_base()?;
        let running = self.archive.ledger().open.iter().filter(|open| Some(open.lease) != ended);
        let running_since = running.map(|open| open.started).min();
        self.look(running_since)?;
        loop {
            let git_changed = self.view.backlog.keys().any(caches::bears_on_caches);
            state = self.store_backlog(state)?;
            let wanted = self.wanted_caches(state, git_changed)?;
            if wanted.is_empty() {
                return Ok(state);
            }
            self.view.again.extend(wanted);
            self.look(None)?;
        }
    }

    /// Scans the tree, and adds what has changed to the backlog.
    pub(super) fn look(&mut self, running_since: Option<Timestamp>) -> Result<()> {
        let mut reconsider = Vec::new();
        loop {
            let again = std::mem::take(&mut self.view.again);
            let request = ScanRequest { again, reconsider, running_since };
            // After a failure there is no telling which changes the tree takes as reported.
            let scan = self.tree.scan(&request).inspect_err(|_| self.view.base = None)?;
            let view = &mut self.view;
            view.new_caches.extend(scan.caches);
            view.was_busy |= scan.found.len() > MANY_CHANGES;
            // A scan can come between the making of a cache directory and of its tag.
            let tags = scan
                .found
                .iter()
                .filter(|(path, item)| path.name() == b"CACHEDIR.TAG" && item.is_some());
            reconsider = tags.filter_map(|(tag, _)| tag.parent()).collect();
            reconsider
                .retain(|it| view.backlog.contains_key(it) && !request.reconsider.contains(it));
            let mut changed = false;
            for (path, item) in scan.found.into_iter().filter(is_possible) {
                let is_left_out = |out: &&TreePath| {
                    let is_inside = path != **out || matches!(item, Some(Item::Directory { .. }));
                    let is_judged = request.again.contains(out) || view.backlog.contains_key(out);
                    path.starts_with(out) && is_inside && !is_judged
                };
                if let Some(out) = view.uncaptured.iter().find(is_left_out) {
                    // It may fit now, or have become readable.
                    if (item.is_none() || path == *out) && !view.again.contains(out) {
                        view.again.push(out.clone());
                    }
                    continue;
                }
                view.review_due |=
                    self.options.review.as_ref().is_some_and(|it| it.concerns(&path));
                view.note(path, item);
                changed = true;
            }
            view.activity += u64::from(changed);
            if view.again.is_empty() && reconsider.is_empty() {
                return Ok(());
            }
        }
    }

    /// Takes it that the tree, to which nobody else writes, has just been made equal to `state`.
    /// So no file that looks as it should is read back.
    pub(super) fn assume(&mut self, state: Directory) -> Result<()> {
        self.look(None)?;
        let objects = &self.archive.objects;
        let finder = Finder::new(objects, state);
        self.view.backlog.retain(|path, found| {
            !finder.get(path).is_ok_and(|node| node.map(|it| it.to_item()) == found.item)
        });
        self.view.uncaptured = state.uncaptured_paths(objects)?;
        self.view.base.iter_mut().for_each(|base| base.state = state);
        Ok(())
    }

    /// The token of a tree that starts from `state`.
    pub fn token_for(&self, state: Directory) -> Vec<u8> {
        let (packs, limits) = (self.archive.objects.pack_marks(), self.options.limits);
        serde_json::to_vec(&Base { state, packs, limits, exposed: BTreeSet::new() })
            .unwrap_or_default()
    }

    /// Settles on the state that scans are relative to. The store must hold all of it.
    pub(super) fn find_base(&mut self) -> Result<Directory> {
        let base = self.view.base.take();
        let shaken = std::mem::take(&mut self.archive.shaken);
        if let Some(base) = base
            && (!shaken || self.is_sound(&base)?)
        {
            return Ok(self.view.base.insert(base).state);
        }
        let saved = self.tree.resume().and_then(|token| serde_json::from_slice(&token).ok());
        let base = match saved {
            Some(base) if self.is_sound(&base)? => base,
            _ => {
                self.tree.reset();
                Base {
                    state: Directory::NOTHING,
                    packs: Vec::new(),
                    limits: self.options.limits,
                    exposed: BTreeSet::new(),
                }
            }
        };
        let (state, activity) = (base.state, self.view.activity);
        let uncaptured = state.uncaptured_paths(&self.archive.objects)?;
        self.view = View { base: Some(base), uncaptured, activity, ..View::default() };
        Ok(state)
    }

    fn is_sound(&mut self, base: &Base) -> Result<bool> {
        if base.limits != self.options.limits {
            return Ok(false);
        }
        let packs = self.archive.objects.pack_marks();
        let is_head = self.archive.ledger().head().is_some_and(|head| head.after == base.state);
        if is_head && base.packs.iter().all(|pack| packs.contains(pack)) {
            return Ok(true);
        }
        self.view.was_busy = true;
        Marker::is_whole(&self.archive.objects, base.state)
    }

    pub(super) fn save_view(&mut self, last: bool) {
        let is_worth_saving = self.view.is_worth_saving();
        let Some(base) = &mut self.view.base else { return };
        if !self.archive.shaken {
            base.packs = self.archive.objects.pack_marks();
        }
        if is_worth_saving && let Ok(token) = serde_json::to_vec(base) {
            self.tree.save(&token, last);
        }
    }

    fn store_backlog(&mut self, base: Directory) -> Result<Directory> {
        if self.view.backlog.is_empty() {
            return Ok(base);
        }
        let left_out = self.too_large(base, &self.view.backlog)?;
        let (state, vanished) =
            self.store(base, &self.view.backlog, |path, item| {
                match left_out.iter().find(|out| path.starts_with(out)) {
                    Some(out) => (path == out).then_some(Item::Uncaptured),
                    None => Some(item.clone()),
                }
            })?;
        self.archive.flush()?;
        self.view.uncaptured = state.uncaptured_paths(&self.archive.objects)?;
        self.view.base.iter_mut().for_each(|base| base.state = state);
        self.view.backlog.clear();
        self.view.again.extend(vanished);
        Ok(state)
    }
}

/// Whether a disk could hold what a scan reports. A sandbox's own tree is not trusted to be one.
fn is_possible((path, item): &(TreePath, Option<Item>)) -> bool {
    path.is_plain()
        && !matches!(item, Some(Item::Link { target }) if target.is_empty() || target.len() > 4095 || target.contains(&0))
}
