//! One timeline as it is stored: its locks, its journal, and the objects that it can see.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::SystemTime,
};

use jiff::Timestamp;
use sandbar_core::{Context, Result, WorkspaceId};

use super::{
    Lease, Objects, Record, Store, Stored, cannot_write, journal::Journal, ledger::Ledger, sys,
};

/// All that a timeline's directory may hold. The lock comes last, since it is removed last.
const FILES: [&str; 5] = ["stat-cache", "journal", "journal.tmp", "pack.tmp", "lock"];

/// A journal's inode, length and mtime.
pub type Version = (u64, u64, SystemTime);

pub struct Archive {
    pub store: Store,
    pub name: String,
    directory: PathBuf,
    /// Held shared, so that gc removes no pack meanwhile.
    store_lock: File,
    lock: Option<File>,
    /// The lock file opened again, since an opening cannot see its own byte locks.
    leases: Option<Arc<File>>,
    journal: Journal,
    pub objects: Objects,
    /// Whether objects that no entry holds may have been lost since this was last cleared.
    pub shaken: bool,
}

impl Archive {
    pub fn new(store: &Store, name: &str) -> Result<Self> {
        // A name becomes a file name, and has to be as plain as an id.
        name.parse::<WorkspaceId>()?;
        let directory = store.path("timelines").join(name);
        Ok(Self {
            store: store.clone(),
            name: name.into(),
            store_lock: store.lock_file("lock")?,
            lock: None,
            leases: None,
            journal: Journal::new(store.clone(), directory.join("journal")),
            objects: Objects::new(store, directory.join("pack.tmp")),
            directory,
            shaken: false,
        })
    }

    pub fn ledger(&self) -> &Ledger {
        &self.journal.ledger
    }

    /// A command that acts on this timeline, as a message shows it.
    pub fn command(&self, words: &str) -> String {
        match self.ledger().origin {
            Some(_) => format!("`sandbar {words} --sandbox-id {}`", self.name),
            None => format!("`sandbar {words}`"),
        }
    }

    /// All entries, newest first.
    pub fn entries(&self) -> impl Iterator<Item = Result<Stored>> {
        self.ledger().entries(&self.objects)
    }

    /// Takes the locks. [`Self::unlock`] must follow, even if this fails.
    pub fn lock(&mut self) -> Result<()> {
        let failed = || "cannot lock the checkpoint store";
        self.store_lock.lock_shared().context(failed)?;
        // Gc removes the directory of an empty timeline, lock and all.
        while !self.lock_timeline().context(failed)? {
            (self.lock, self.leases) = (None, None);
        }
        Ok(())
    }

    /// Takes the timeline's own lock if it is free, and if the timeline still exists.
    pub fn try_lock(&self) -> bool {
        let is_ours = |lock: &File| lock.metadata().is_ok_and(|status| status.nlink() > 0);
        self.lock.as_ref().is_some_and(|lock| lock.try_lock().is_ok() && is_ours(lock))
    }

    fn lock_timeline(&mut self) -> io::Result<bool> {
        let (disk, path) = (self.store.disk(), self.directory.join("lock"));
        let lock = match &mut self.lock {
            Some(lock) => lock,
            none => match disk.lock_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return disk.make_passing_directory(&self.directory).map(|()| false);
                }
                lock => none.insert(lock?),
            },
        };
        lock.lock()?;
        Ok(lock.metadata()?.nlink() > 0)
    }

    /// Catches up with what other processes did. The caller holds a lock that keeps them out.
    pub fn refresh(&mut self) -> Result<()> {
        self.shaken |= self.objects.refresh()?;
        if self.journal.refresh(&mut self.objects.loose)? {
            self.shaken = true;
            for draft in FILES.iter().filter(|name| name.ends_with(".tmp")) {
                let _ = self.store.disk().remove(&self.directory.join(draft));
            }
        }
        self.sync()
    }

    pub fn unlock(&mut self) {
        self.objects.rest();
        if let Some(lock) = &self.lock {
            let _ = lock.unlock();
        }
        let _ = self.store_lock.unlock();
    }

    /// Does some work under the locks.
    pub fn with_lock<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let done = self.lock().and_then(|()| work(self));
        self.unlock();
        done
    }

    /// Takes in what only another timeline's journal holds, so that its states are whole here too.
    pub fn borrow_from(&mut self, other: &Objects) -> Result<()> {
        self.shaken |= self.objects.refresh()?;
        let mut loose: Vec<_> = other.loose.spans.iter().collect();
        loose.retain(|(hash, _)| self.objects.stored_size(hash).is_none());
        loose.sort_unstable_by_key(|(_, span)| *span);
        loose.into_iter().try_for_each(|(hash, _)| self.objects.put_again(*hash, &other.get(hash)?))
    }

    /// Whether a copy that has been applied here has since been removed.
    pub(super) fn has_stale_base(&self) -> bool {
        self.ledger().bases.keys().any(|copy| !self.store.has_timeline(copy.as_str()))
    }

    /// Writes the new objects: a few into the journal, many into a pack of their own.
    pub fn flush(&mut self) -> Result<()> {
        let draft = self.objects.take_draft()?;
        if !draft.is_in_memory() {
            return self.objects.publish(draft);
        }
        if draft.size() > 0 {
            self.begin_journal()?;
            self.journal.append_pack(&draft.into_bytes(), &mut self.objects.loose)?;
        }
        Ok(())
    }

    /// Adds a record, after the objects that it needs. It is durable once [`Self::sync`] returns.
    pub fn append(&mut self, record: Record) -> Result<()> {
        self.flush()?;
        self.begin_journal()?;
        self.journal.append(record)
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.journal.needs_sync() {
            self.sync_packs()?;
        }
        self.journal.sync()
    }

    /// Begins the journal anew if it has grown long. Nothing is lost if that fails.
    pub fn tidy(&mut self) {
        if self.journal.is_long()
            && let Err(error) = self.restart(self.ledger().clone())
        {
            tracing::debug!(%error, "cannot begin a new journal");
        }
    }

    /// Moves the journal's objects into a pack, and starts a new journal from `ledger`.
    pub(super) fn restart(&mut self, mut ledger: Ledger) -> Result<()> {
        let objects = &self.objects;
        ledger.page_out(objects)?;
        ledger.bases.retain(|copy, _| self.store.has_timeline(copy.as_str()));
        ledger.inherited.retain(|(_, it)| ledger.bases.contains_key(&it.copy));
        let mut loose: Vec<_> = objects.loose.spans.iter().collect();
        loose.sort_unstable_by_key(|(_, span)| *span);
        loose
            .into_iter()
            .try_for_each(|(hash, _)| objects.put_again(*hash, &objects.get(hash)?))?;
        objects.publish(objects.take_draft()?)?;
        self.sync_packs()?;
        self.journal.restart(ledger, &mut self.objects.loose)
    }

    /// Removes the timeline, whatever state it is in.
    pub(super) fn remove(&mut self) -> Result<()> {
        let disk = self.store.disk();
        let remove = |name: &&str| disk.remove(&self.directory.join(name));
        let (lock, rest) = (&FILES[FILES.len() - 1], &FILES[..FILES.len() - 1]);
        let removed = rest.iter().try_for_each(remove);
        // A journal that came back after a power cut would name objects that gc has taken.
        let removed = removed.and_then(|()| disk.sync_directory(&self.directory));
        removed.and_then(|()| remove(lock)).context(|| "cannot remove a timeline")?;
        let _ = fs::remove_dir(&self.directory);
        Ok(())
    }

    pub fn take_lease(&mut self) -> Result<Lease> {
        let failed = || "cannot lock the checkpoint store";
        let file = match &mut self.leases {
            Some(file) => file,
            none => {
                let file = self.store.disk().lock_file(&self.directory.join("lock"));
                none.insert(Arc::new(file.context(failed)?))
            }
        };
        let is_free = |number: &u32| self.journal.ledger.open.iter().all(|it| it.lease != *number);
        let number = std::iter::repeat_with(|| fastrand::u32(..1 << 31)).find(is_free);
        Lease::take(Arc::clone(file), number.unwrap_or_default()).context(failed)
    }

    /// When any action's heartbeat was last heard.
    pub fn last_heartbeat(&self) -> Option<Timestamp> {
        self.lock.as_ref()?.metadata().ok()?.modified().ok()?.try_into().ok()
    }

    /// Changes whenever the journal does. It takes no lock.
    pub(super) fn version(store: &Store, name: &str) -> Option<Version> {
        let status = store.path("timelines").join(name).join("journal").metadata().ok()?;
        Some((status.ino(), status.len(), status.modified().ok()?))
    }

    pub fn is_alive(&self, lease: u32) -> bool {
        self.lock.as_ref().is_some_and(|lock| sys::is_byte_locked(lock, lease).unwrap_or(true))
    }

    fn begin_journal(&mut self) -> Result<()> {
        // It may only seem to be missing, after a failure.
        if !self.journal.exists() {
            self.journal.refresh(&mut self.objects.loose)?;
        }
        if self.journal.exists() {
            return Ok(());
        }
        self.begin_with([])
    }

    /// Makes a new timeline durable, with records that need no objects, for no more syncs.
    pub fn begin_with(&mut self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let mut ledger = Ledger::default();
        records.into_iter().for_each(|record| ledger.apply(record));
        let timelines = self.store.path("timelines");
        self.store.disk().sync_directory(&timelines).context(|| "cannot start a timeline")?;
        self.journal.restart(ledger, &mut self.objects.loose)
    }

    fn sync_packs(&mut self) -> Result<()> {
        if self.objects.has_foreign_packs {
            let synced = self.store.disk().sync_directory(&self.store.path("packs"));
            synced.map_err(cannot_write)?;
            self.objects.has_foreign_packs = false;
        }
        Ok(())
    }
}
