//! A directory on this machine as a [`Tree`].

use std::{io::Read, path::PathBuf};

use jiff::Timestamp;
use sandbar_core::{
    Applied, Content, Context, Edit, Item, Result, Scan, ScanRequest, Tree, TreePath, Tripwire,
    Workspace,
};

use crate::{
    apply::Rewrite,
    listing::{Kind, Listing},
    mapped::Mapped,
    roots::{Roots, absent_if_gone},
    scan::{Agenda, Doubt, Scanner},
    skip::{self, Skip},
    stat_cache::StatCache,
    watch::Watcher,
};

/// While the watcher runs, the stat cache is written out after this many updates.
const UPDATES_PER_SAVE: usize = 10_000;

/// File systems that others can change without this kernel's knowledge, by their `statfs` magic:
/// NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, AFS and Lustre.
const SHARED_FILE_SYSTEMS: [u32; 9] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x6573_5546,
    0x0102_1997,
    0x00c3_6400,
    0x6b41_4653,
    0x0bd0_0bd0,
];

/// A workspace's directory, and its second root if it has one.
pub struct Directory {
    roots: Roots,
    skip: Skip,
    cache: StatCache,
    cache_file: PathBuf,
    /// A digest of all that must stay the same for a saved cache to hold.
    rules: [u8; 32],
    saved_token: Vec<u8>,
    unsaved: usize,
    watcher: Option<Watcher>,
    /// Whether the watcher's hints say all that changed since the cache was right.
    in_step: bool,
    mapped: Mapped,
    seen: Workspace,
    tripwire: Tripwire,
}

impl Directory {
    /// The tree of `workspace`, less the paths that the `skip` patterns name as `.gitignore` would.
    /// What its scans see is kept in `cache_file`.
    pub fn new(workspace: &Workspace, skip: &[String], cache_file: PathBuf) -> Self {
        let rules = format!("stat cache 2 {skip:?} {:?}", workspace.git_dir);
        Self {
            roots: Roots::new(workspace.clone()),
            skip: Skip::new(skip),
            cache: StatCache::default(),
            cache_file,
            rules: blake3::hash(rules.as_bytes()).into(),
            saved_token: Vec::new(),
            unsaved: 0,
            watcher: None,
            in_step: false,
            mapped: Mapped::default(),
            seen: workspace.clone(),
            tripwire: Tripwire::default(),
        }
    }

    /// Announces each write to the workspace.
    #[must_use]
    pub fn with_tripwire(self, tripwire: Tripwire) -> Self {
        Self { tripwire, ..self }
    }

    /// Says where commands see the workspace, if that is not its own path. Their memory maps name
    /// files by that.
    #[must_use]
    pub fn seen_at(self, seen: Workspace) -> Self {
        Self { seen, ..self }
    }

    fn reopen(&mut self) -> Result<bool> {
        self.roots.reopen().context(|| "cannot open the workspace")
    }

    /// Reports the roots themselves, and returns those that exist.
    fn look_at_roots(&mut self, scan: &mut Scan) -> Result<Vec<TreePath>> {
        let mut roots = Vec::new();
        for root in [TreePath::root(), TreePath::root().join(TreePath::GIT_DIR)] {
            let stat = absent_if_gone(self.roots.stat(&root));
            let mode = stat.context(|| "cannot scan the workspace")?.map(|it| it.st_mode & 0o7777);
            if mode != self.cache.root_modes.get(&root).copied() {
                self.unsaved += 1;
                scan.found
                    .push((root.clone(), mode.map(|mode| Item::Directory { mode, owner: None })));
            }
            match mode {
                Some(mode) => {
                    self.cache.root_modes.insert(root.clone(), mode);
                    self.cache.listings.entry(root.clone()).or_insert(Listing::EMPTY);
                    roots.push(root);
                }
                // With the workspace gone, the second root is no part of anything.
                None if root.is_root() => {
                    self.cache = StatCache::default();
                    break;
                }
                None => {
                    self.cache.root_modes.remove(&root);
                    self.cache.remove(root);
                }
            }
        }
        Ok(roots)
    }

    fn compare(&mut self, request: &ScanRequest) -> Result<Scan> {
        let start = Timestamp::now();
        let in_step = !self.reopen()? && std::mem::take(&mut self.in_step);
        let hints = self.watcher.as_ref().and_then(Watcher::take).filter(|_| in_step);
        let mut scan = Scan::default();
        let roots = self.look_at_roots(&mut scan)?;
        let everything = || {
            let mut agenda = Agenda::default();
            roots.iter().for_each(|root| agenda.add_all(root.clone(), Doubt::None));
            agenda
        };
        let mut agenda = if hints.is_some() { Agenda::default() } else { everything() };
        for (path, &written) in hints.iter().flatten() {
            agenda.add(path, if written { Doubt::Written } else { Doubt::None });
        }
        request.reconsider.iter().for_each(|path| agenda.add(path, Doubt::Cache));
        request.again.iter().for_each(|path| agenda.add(path, Doubt::Wanted));
        if let Some(since) = request.running_since {
            let mapped = self.mapped.files(&self.seen, since);
            mapped.iter().for_each(|path| agenda.add(path, Doubt::Mapped));
        }
        let watcher = self.watcher.as_ref();
        let scanner = Scanner {
            roots: &self.roots,
            skip: &self.skip,
            watcher,
            start,
            usual_owner: self.roots.usual_owner(),
        };
        let effects = scanner.run(agenda, &mut self.cache, &mut scan)?;
        self.unsaved += effects.updates;
        if effects.new_link && hints.is_some() {
            // Only a look at every file finds its other names. The modes must be true for that.
            self.roots.relock();
            self.unsaved += scanner.run(everything(), &mut self.cache, &mut scan)?.updates;
        }
        if self.watcher.take_if(|watcher| watcher.is_exhausted()).is_some() {
            tracing::debug!("out of inotify watches: each checkpoint will scan the workspace");
        }
        self.in_step = true;
        Ok(scan)
    }
}

impl Tree for Directory {
    fn resume(&mut self) -> Option<Vec<u8>> {
        self.reset();
        (self.cache, self.saved_token) = StatCache::load(&self.cache_file, &self.rules)?;
        Some(self.saved_token.clone())
    }

    fn reset(&mut self) {
        self.cache = StatCache::default();
        self.saved_token.clear();
        self.in_step = false;
    }

    fn scan(&mut self, request: &ScanRequest) -> Result<Scan> {
        let scan = self.compare(request);
        self.roots.relock();
        scan
    }

    fn save(&mut self, token: &[u8], last: bool) {
        let can_wait = self.watcher.is_some() && !last && !self.saved_token.is_empty();
        let is_saved = self.unsaved == 0 && self.saved_token == token;
        if is_saved || (can_wait && self.unsaved < UPDATES_PER_SAVE) {
            return;
        }
        match self.cache.save(&self.cache_file, &self.rules, token) {
            Ok(()) => (self.saved_token, self.unsaved) = (token.to_vec(), 0),
            Err(error) => tracing::debug!(%error, "cannot save the stat cache"),
        }
    }

    fn watch(&mut self) {
        let kind = rustix::fs::statfs(&self.roots.workspace.root).map(|it| it.f_type as u32);
        if self.watcher.is_none() && kind.is_ok_and(|kind| !SHARED_FILE_SYSTEMS.contains(&kind)) {
            let watcher = Watcher::new();
            self.watcher =
                watcher.inspect_err(|error| tracing::debug!(%error, "cannot watch")).ok();
        }
    }

    fn caches(&self) -> Vec<TreePath> {
        let listings = self.cache.listings.iter();
        listings
            .flat_map(|(path, listing)| {
                let caches = listing.iter().filter(|(_, known)| known.kind == Kind::Cache);
                caches.map(|(name, _)| path.join(name))
            })
            .collect()
    }

    fn hides_repository(&self, cache: &TreePath) -> bool {
        let found = skip::hides_repository(&self.roots, cache);
        self.roots.relock();
        found
    }

    fn open(&self, path: &TreePath) -> Result<Option<Box<dyn Read + '_>>> {
        let file = self.roots.file(path).context(|| format!("cannot read {path}"))?;
        Ok(file.map(|file| Box::new(file) as _))
    }

    fn changed_at(&self, path: &TreePath) -> Option<Timestamp> {
        let stat = self.roots.stat(path).ok()?;
        Timestamp::new(stat.st_ctime, stat.st_ctime_nsec as i32).ok()
    }

    fn apply(&mut self, edits: &[Edit], content: &dyn Content, scratch: &str) -> Result<Applied> {
        for edit in edits.iter().filter(|edit| edit.is_of_a_root() && edit.after.is_some()) {
            let root = self.roots.workspace.absolute(&edit.path);
            std::fs::create_dir_all(root).context(|| "cannot make the workspace's directory")?;
        }
        self.in_step &= !self.reopen()?;
        let Self { roots, skip, cache, tripwire, .. } = &*self;
        let applied = Rewrite { roots, skip, cache, tripwire, edits, content, scratch }.run();
        roots.relock();
        applied
    }
}
