//! Copies what is live out of wasteful packs, and removes them.
//!
//! Timelines go on while the bulk is marked and copied, and may come to need a dead object again.
//! So packs are removed under the store's exclusive lock, after a last look at what is new.

use std::{
    collections::{HashMap, HashSet},
    fs,
    sync::Arc,
};

use sandbar_core::{Context, ErrorKind, Result};

use super::{Archive, Marker, Objects, Store, archive::Version, objects::MAX_PACK, pack::Pack};

/// Smaller packs are merged.
pub const SMALL_PACK: u64 = 16 << 20;

/// How much of a pack may be dead before it is rewritten.
#[derive(Clone, Copy)]
pub enum Thrift {
    Easy,
    Tight,
    Exact,
}

struct Repack<'a> {
    store: &'a Store,
    objects: Objects,
    marker: Marker,
    /// Each timeline's version when it was last marked.
    marked: HashMap<String, Option<Version>>,
    /// The live objects that are in a pack that stays.
    safe: HashSet<[u8; 16]>,
}

impl Store {
    pub(super) fn repack(&self, thrift: Thrift) -> Result<()> {
        let failed = || "cannot clean the checkpoint store";
        self.disk().remove(&self.path("packs").join("pack.tmp")).context(failed)?;
        let objects = self.packed_objects()?;
        let (marker, marked, safe) = Default::default();
        let mut repack = Repack { store: self, objects, marker, marked, safe };
        repack.mark(|archive| archive.with_lock(Archive::refresh))?;
        for group in repack.choose(thrift) {
            repack.replace(&group)?;
        }
        self.disk().remove(&self.path("damaged")).context(failed)
    }
}

impl Repack<'_> {
    /// Marks the timelines that have changed since they were last marked.
    fn mark(&mut self, refresh: impl Fn(&mut Archive) -> Result<()>) -> Result<()> {
        for name in self.store.timelines()? {
            let version = Archive::version(self.store, &name);
            if self.marked.insert(name.clone(), version) != Some(version) {
                let mut archive = Archive::new(self.store, &name)?;
                refresh(&mut archive)?;
                self.marker.mark_timeline(&archive)?;
            }
        }
        Ok(())
    }

    /// The packs to remove, in groups. Those with nothing to copy come first: they need no room.
    fn choose(&mut self, thrift: Thrift) -> Vec<Vec<Arc<Pack>>> {
        let packs = self.objects.packs().clone();
        let damaged = fs::read_to_string(self.store.path("damaged")).unwrap_or_default();
        let small = packs.iter().filter(|pack| pack.size < SMALL_PACK).count();
        let mut groups = vec![Vec::new(), Vec::new()];
        let mut group_size = 0;
        for pack in packs {
            let is_needed =
                |hash: &_| self.marker.is_live(hash) && !self.safe.contains(&hash.short());
            let (mut live, mut dead) = (0, 0);
            let rows = pack.rows();
            for &(hash, span) in &rows {
                *(if is_needed(&hash) { &mut live } else { &mut dead }) += span.cost();
            }
            let allowed = match thrift {
                Thrift::Easy if pack.size >= SMALL_PACK => pack.size / 5,
                Thrift::Tight if pack.size >= SMALL_PACK => pack.size / 20,
                _ => 0,
            };
            let is_damaged = damaged.lines().any(|name| pack.path.ends_with(name));
            if dead <= allowed && !is_damaged && (pack.size >= SMALL_PACK || small == 1) {
                let hashes = rows.into_iter().map(|(hash, _)| hash);
                self.safe.extend(hashes.filter(|it| self.marker.is_live(it)).map(|it| it.short()));
            } else if live == 0 {
                groups[0].push(pack);
            } else {
                if group_size + live > MAX_PACK {
                    groups.push(Vec::new());
                    group_size = 0;
                }
                group_size += live;
                groups.last_mut().into_iter().for_each(|group| group.push(Arc::clone(&pack)));
            }
        }
        groups.retain(|group| !group.is_empty());
        groups
    }

    fn replace(&mut self, packs: &[Arc<Pack>]) -> Result<()> {
        let failed = || "cannot clean the checkpoint store";
        self.copy_live(packs)?;
        let marked = self.marker.count();
        self.mark(|archive| archive.with_lock(Archive::refresh))?;
        let lock = self.store.lock_file("lock")?;
        lock.lock().context(failed)?;
        self.mark(Archive::refresh)?;
        if self.marker.count() > marked {
            self.copy_live(packs)?;
        }
        let disk = self.store.disk();
        packs.iter().try_for_each(|pack| disk.remove(&pack.path)).context(failed)?;
        drop(lock);
        disk.sync_directory(&self.store.path("packs")).context(failed)
    }

    /// A damaged object is left behind, so that the next capture of its file stores it again.
    fn copy_live(&mut self, packs: &[Arc<Pack>]) -> Result<()> {
        for pack in packs {
            for (hash, span) in pack.rows() {
                if !self.marker.is_live(&hash) || self.safe.contains(&hash.short()) {
                    continue;
                }
                match self.objects.get_from(pack, &hash, span) {
                    Err(error) if error.kind == ErrorKind::Corrupt => continue,
                    bytes => self.objects.put_again(hash, &bytes?)?,
                }
                self.safe.insert(hash.short());
            }
        }
        self.objects.publish(self.objects.take_draft()?)
    }
}
