//! The objects that one timeline can see: in packs, in its journal, and those not yet written.

use std::{
    collections::HashMap,
    fs::File,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard},
};

use sandbar_core::{Context, Result};
use zstd::bulk::{Compressor, Decompressor};

use super::{
    Hash, Store, damaged, locked,
    pack::{Draft, Pack, Span},
};
use crate::state::Page;

const LEVEL: i32 = 1;
/// A pack ends at this size, so that rewriting one takes little time and room.
pub const MAX_PACK: u64 = 512 << 20;
/// No object is this large, so a header that says so is damaged.
const MAX_OBJECT: usize = 256 << 20;
const MAX_CACHED_PAGES: usize = 1024;

/// The objects in a journal.
#[derive(Clone, Default)]
pub struct Loose {
    pub file: Option<Arc<File>>,
    pub spans: HashMap<Hash, Span>,
}

pub struct Objects {
    store: Store,
    packs: RwLock<Vec<Arc<Pack>>>,
    pub(super) loose: Loose,
    draft: Mutex<Draft>,
    /// Another process may have named a pack and not yet synced that name.
    pub(super) has_foreign_packs: bool,
    pages: Mutex<HashMap<Hash, Arc<Page>>>,
    compressors: Mutex<Vec<Compressor<'static>>>,
    decompressors: Mutex<Vec<Decompressor<'static>>>,
}

impl Objects {
    /// New packs are drafted at `draft`.
    pub(super) fn new(store: &Store, draft: PathBuf) -> Self {
        Self {
            store: store.clone(),
            packs: RwLock::default(),
            loose: Loose::default(),
            draft: Mutex::new(Draft::new(store.clone(), draft)),
            has_foreign_packs: false,
            pages: Mutex::default(),
            compressors: Mutex::default(),
            decompressors: Mutex::default(),
        }
    }

    /// A view that needs no lock: it holds its files open, whatever becomes of their names.
    pub fn reader(&self) -> Self {
        let packs = RwLock::new(self.packs().clone());
        Self { packs, loose: self.loose.clone(), ..Self::new(&self.store, PathBuf::new()) }
    }

    /// Lists the packs again, and says whether any has gone.
    pub(super) fn refresh(&mut self) -> Result<bool> {
        let (now, _) = self.store.packs()?;
        let known = self.packs.get_mut().unwrap_or_else(PoisonError::into_inner);
        let still =
            |old: &&Arc<Pack>| now.iter().any(|it| (it.size, &it.path) == (old.size, &old.path));
        let kept = known.iter().filter(still).count();
        let lost = kept < known.len();
        self.has_foreign_packs |= kept < now.len();
        *known = now;
        Ok(lost)
    }

    /// A number for each pack. While all of them remain, no object has been lost.
    pub fn pack_marks(&self) -> Vec<u64> {
        let mark = |pack: &Arc<Pack>| {
            let name = pack.path.file_name().unwrap_or_default().as_encoded_bytes();
            u128::from_le_bytes(Hash::of(name).short()) as u64 ^ pack.size
        };
        self.packs().iter().map(mark).collect()
    }

    /// How many bytes an object takes, if it is in a pack or the journal.
    pub fn stored_size(&self, hash: &Hash) -> Option<u32> {
        let loose = self.loose.spans.get(hash).copied();
        Some(loose.or_else(|| self.packs().iter().find_map(|pack| pack.find(hash)))?.length)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Hash> {
        let hash = Hash::of(bytes);
        if self.stored_size(&hash).is_none() && !locked(&self.draft).has(&hash) {
            let spare = locked(&self.compressors).pop();
            let mut compressor = spare.map_or_else(|| Compressor::new(LEVEL), Ok)?;
            let compressed = compressor.compress(bytes)?;
            locked(&self.compressors).push(compressor);
            self.put_compressed(hash, &compressed)?;
        }
        Ok(hash)
    }

    pub(super) fn put_compressed(&self, hash: Hash, compressed: &[u8]) -> Result<()> {
        let mut draft = locked(&self.draft);
        draft.add(hash, compressed).context(|| "cannot write to the checkpoint store")?;
        if draft.size() >= MAX_PACK { self.publish(draft.take()) } else { Ok(()) }
    }

    /// An object's bytes, checked against its name.
    pub fn get(&self, hash: &Hash) -> Result<Vec<u8>> {
        let unwritten = locked(&self.draft).read(hash);
        let loose = || Some(self.loose.spans.get(hash)?.read(self.loose.file.as_ref()?));
        if let Some(compressed) = unwritten.or_else(loose) {
            return self.unpack(hash, &compressed.context(|| "cannot read the checkpoint store")?);
        }
        // Two processes can store the same object, and one copy may have outlasted the other.
        let mut failure = None;
        for pack in self.packs().iter() {
            let Some(span) = pack.find(hash) else { continue };
            match pack.read(span).and_then(|compressed| self.unpack(hash, &compressed)) {
                Ok(bytes) => return Ok(bytes),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| damaged(format!("object {hash:?} is missing"))))
    }

    pub(super) fn unpack(&self, hash: &Hash, compressed: &[u8]) -> Result<Vec<u8>> {
        let spare = locked(&self.decompressors).pop();
        let mut decompressor = spare.map_or_else(Decompressor::new, Ok)?;
        let size = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
        let size = size.map(|size| size as usize).filter(|&size| size <= MAX_OBJECT);
        let bytes = size.and_then(|size| decompressor.decompress(compressed, size).ok());
        locked(&self.decompressors).push(decompressor);
        let bytes = bytes.filter(|bytes| Hash::of(bytes) == *hash);
        bytes.ok_or_else(|| damaged(format!("object {hash:?} is not what was written")))
    }

    /// A page of a directory, decoded.
    pub fn page(&self, hash: &Hash) -> Result<Arc<Page>> {
        if let Some(page) = locked(&self.pages).get(hash) {
            return Ok(Arc::clone(page));
        }
        let page = match *hash {
            Hash::EMPTY => Some(Page::Names(Vec::new())),
            _ => Page::decode(&self.get(hash)?),
        };
        let page = Arc::new(page.ok_or_else(|| damaged(format!("{hash:?} is no directory")))?);
        let mut pages = locked(&self.pages);
        if pages.len() >= MAX_CACHED_PAGES {
            pages.clear();
        }
        pages.insert(*hash, Arc::clone(&page));
        Ok(page)
    }

    /// Takes the objects that are not yet written.
    pub(super) fn take_draft(&self) -> Draft {
        locked(&self.draft).take()
    }

    pub(super) fn publish(&self, draft: Draft) -> Result<()> {
        let pack = draft.publish()?.map(Arc::new);
        self.packs.write().unwrap_or_else(PoisonError::into_inner).extend(pack);
        Ok(())
    }

    /// Drops what is unwritten, and all that is held only for speed.
    pub(super) fn rest(&mut self) {
        drop(self.take_draft());
        (self.pages, self.compressors, self.decompressors) = Default::default();
    }

    pub(super) fn packs(&self) -> RwLockReadGuard<'_, Vec<Arc<Pack>>> {
        self.packs.read().unwrap_or_else(PoisonError::into_inner)
    }
}
