//! Decides when to collect, and which history to drop.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    os::unix::fs::FileExt,
    time::{Duration, SystemTime},
};

use jiff::{SignedDuration, Timestamp};
use sandbar_core::{Context, ErrorKind, Result, text};
use serde::Serialize;

use super::{
    Archive, Marker, Objects, Store, Stored,
    ledger::Ledger,
    repack::{SMALL_PACK, Thrift},
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Each pack slows every look-up a little.
const MAX_SMALL_PACKS: usize = 32;
/// The time that a collection gets to start, before another is asked for.
const CLAIM: Duration = Duration::from_secs(30);

/// How much history to keep. Named checkpoints are kept whatever it says.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Older entries are dropped.
    pub max_age: Duration,
    /// The oldest entries are dropped until the rest fit in this many bytes.
    pub max_bytes: u64,
    /// Younger entries are never dropped.
    pub min_age: Duration,
}

impl Default for Budget {
    fn default() -> Self {
        Self { max_age: 30 * DAY, max_bytes: 10 << 30, min_age: DAY }
    }
}

/// What a collection did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct GcReport {
    /// How many entries it dropped.
    pub entries_dropped: u64,
    /// The store's size before.
    pub bytes_before: u64,
    /// The store's size afterwards.
    pub bytes_after: u64,
}

impl Store {
    /// Drops the history that is over budget, and frees the room of all that no entry needs.
    /// Actions go on meanwhile.
    pub fn gc(&self, budget: &Budget) -> Result<GcReport> {
        self.collect(|| {
            let (cutoff, is_tight) = self.cutoff(budget)?;
            let mut dropped = 0;
            for name in self.timelines()? {
                dropped += expire(&mut Archive::new(self, &name)?, cutoff)?;
            }
            Ok((dropped, if is_tight { Thrift::Tight } else { Thrift::Easy }))
        })
    }

    /// Removes a timeline, and every byte that no other timeline shares.
    pub fn forget(&self, timeline: &str) -> Result<GcReport> {
        self.collect(|| {
            let dropped = Archive::new(self, timeline)?.with_lock(|archive| {
                // Damage is one reason to forget a timeline, so it must not prevent that.
                let _ = archive.refresh();
                let open = &archive.ledger().open;
                if let Some(open) = open.iter().find(|open| archive.is_alive(open.lease)) {
                    let label = text::one_line(&open.action.label);
                    return Err(ErrorKind::Conflict
                        .error(format!("cannot forget while a command runs here: {label}"))
                        .hint(format!("end it first: `sandbar sandbox stop {}`", open.sandbox)));
                }
                let entries = archive.entries().flatten().count();
                archive.remove().map(|()| entries as u64)
            })?;
            Ok((dropped, Thrift::Exact))
        })
    }

    /// Removes a timeline at once. The next collection frees what only it needed.
    pub fn remove(&self, timeline: &str) -> Result<()> {
        Archive::new(self, timeline)?.with_lock(Archive::remove)
    }

    /// Whether a collection is due. If so the caller is to start one, and others are told no.
    pub fn claim_gc(&self) -> bool {
        let claim = || {
            let mut stamp = self.lock_file("gc").ok()?;
            let age = stamp.metadata().ok()?.modified().ok()?.elapsed().unwrap_or(DAY);
            if age < CLAIM {
                return None;
            }
            stamp.try_lock().ok()?;
            let mut last = String::new();
            stamp.read_to_string(&mut last).ok()?;
            let last: u64 = last.trim().parse().unwrap_or(0);
            let packs = self.list("packs").ok()?;
            let sizes: Vec<_> =
                packs.iter().flat_map(|it| it.metadata()).map(|it| it.len()).collect();
            let is_due = age >= DAY
                || sizes.iter().filter(|&&size| size < SMALL_PACK).count() > MAX_SMALL_PACKS
                || sizes.iter().sum::<u64>() > Budget::default().max_bytes.max(last + last / 20);
            is_due.then(|| stamp.set_modified(SystemTime::now()).ok())?
        };
        claim().is_some()
    }

    /// Keeps other collections and checks out.
    pub(super) fn lock_gc(&self) -> Result<File> {
        let stamp = self.lock_file("gc")?;
        stamp.lock().context(|| "cannot lock the checkpoint store")?;
        Ok(stamp)
    }

    /// All that the packs hold, with no journal's objects.
    pub(super) fn packed_objects(&self) -> Result<Objects> {
        let mut objects = Objects::new(self, self.path("packs").join("pack.tmp"));
        objects.refresh().map(|_| objects)
    }

    pub(super) fn size(&self) -> Result<u64> {
        let mut files = self.list("packs")?;
        for name in self.timelines()? {
            files.extend(self.list(&format!("timelines/{name}")).unwrap_or_default());
        }
        Ok(files.iter().flat_map(|file| file.metadata()).map(|status| status.len()).sum())
    }

    fn collect(&self, prune: impl FnOnce() -> Result<(u64, Thrift)>) -> Result<GcReport> {
        let stamp = self.lock_gc()?;
        let bytes_before = self.size()?;
        let (entries_dropped, thrift) = prune()?;
        self.repack(thrift)?;
        let bytes_after = self.size()?;
        let _ = stamp.write_all_at(format!("{bytes_after:20}\n").as_bytes(), 0);
        Ok(GcReport { entries_dropped, bytes_before, bytes_after })
    }

    /// The time up to which entries are dropped, and whether it is the size that demands that.
    fn cutoff(&self, budget: &Budget) -> Result<(Timestamp, bool)> {
        let now = Timestamp::now();
        let ago = |age: Duration| {
            let age = SignedDuration::try_from(age).unwrap_or(SignedDuration::MAX);
            now.checked_sub(age).unwrap_or(Timestamp::MIN)
        };
        let (too_old, too_young) = (ago(budget.max_age.max(budget.min_age)), ago(budget.min_age));
        if self.size()? <= budget.max_bytes {
            return Ok((too_old, false));
        }
        let mut entries = Vec::new();
        let mut views = HashMap::new();
        for (index, name) in self.timelines()?.into_iter().enumerate() {
            let mut archive = Archive::new(self, &name)?;
            archive.with_lock(Archive::refresh)?;
            for entry in archive.entries().flatten() {
                entries.push((last_needed(archive.ledger(), &entry), index, entry));
            }
            if !archive.objects.loose.spans.is_empty() {
                views.insert(index, archive.objects.reader());
            }
        }
        entries.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
        let (packed, mut marker) = (self.packed_objects()?, Marker::default());
        for (time, index, entry) in entries.iter().take_while(|(time, ..)| *time > too_old) {
            marker.mark_entry(views.get(index).unwrap_or(&packed), entry)?;
            // Some room is left, so that the next collection is not due at once.
            if marker.bytes > budget.max_bytes - budget.max_bytes / 8 && *time <= too_young {
                return Ok((*time, true));
            }
        }
        Ok((too_old, true))
    }
}

/// The time by which an entry's age is judged. The newest entry serves as long as actions run, or
/// a copy rests on it.
fn last_needed(ledger: &Ledger, entry: &Stored) -> Timestamp {
    let is_head = ledger.head().is_some_and(|head| head.number == entry.number);
    let is_busy =
        !ledger.open.is_empty() || ledger.intent.is_some() || ledger.pinned().next().is_some();
    match () {
        () if entry.is_named() || (is_head && is_busy) => Timestamp::MAX,
        () if is_head => ledger.used.max(entry.time),
        () => entry.time,
    }
}

/// Drops a timeline's old entries, and moves its journal's objects to where gc can reach them.
fn expire(archive: &mut Archive, cutoff: Timestamp) -> Result<u64> {
    archive.with_lock(Archive::refresh)?;
    // Most often nothing is old enough, and finding that out needs no lock.
    let is_kept = |entry: Result<Stored>| entry.is_ok_and(|it| it.is_named() || it.time > cutoff);
    let keeps_all = archive.ledger().head().is_some() && archive.entries().all(is_kept);
    archive.with_lock(|archive| {
        archive.refresh()?;
        let dropped = if keeps_all { 0 } else { drop_entries(archive, cutoff)? };
        archive.refresh()?;
        if !archive.objects.loose.spans.is_empty() || archive.has_stale_base() {
            // On a full disk, the rest of the collection may still free some room.
            let _ = archive.restart(archive.ledger().clone());
        }
        Ok(dropped)
    })
}

fn drop_entries(archive: &mut Archive, cutoff: Timestamp) -> Result<u64> {
    let mut ledger = archive.ledger().clone();
    if ledger.used <= cutoff {
        ledger.open.retain(|open| archive.is_alive(open.lease));
    }
    let mut entries = Vec::new();
    for entry in archive.entries() {
        match entry {
            Err(error) if error.kind == ErrorKind::Corrupt => break,
            entry => entries.push(entry?),
        }
    }
    let (all, head) = (entries.len(), entries.first().cloned());
    entries.retain(|entry| last_needed(&ledger, entry) > cutoff);
    if entries.is_empty() && ledger.open.is_empty() {
        return archive.remove().map(|()| all as u64);
    }
    // The next entry must follow from the last known state, not from some old named one.
    if entries.first() != head.as_ref() {
        entries.splice(..0, head);
    }
    let dropped = all - entries.len();
    if dropped > 0 {
        entries.reverse();
        archive.restart(Ledger { older: None, recent: entries, ..ledger })?;
    }
    Ok(dropped as u64)
}
