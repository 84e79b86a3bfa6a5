//! The objects that one timeline can see: in packs, in its journal, and those not yet written.

use std::{
    collections::HashMap,
    fs::File,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard},
};

use sandbar_core::{Context, Result};

use super::{
    Hash, Store,
    block::{BLOCK, Codec, OpenBlock, Span},
    cannot_write, damaged, locked,
    pack::{Draft, Pack, read_block},
};
use crate::state::Page;

/// A pack ends at this size, so that rewriting one takes little time and room.
pub const MAX_PACK: u64 = 512 << 20;
/// Each thread fills a block of its own, which keeps neighbouring files together.
const OPEN_BLOCKS: usize = 32;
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
    open_blocks: [Mutex<OpenBlock>; OPEN_BLOCKS],
    codec: Codec,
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
            open_blocks: Default::default(),
            codec: Codec::default(),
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
    pub fn stored_size(&self, hash: &Hash) -> Option<u64> {
        let loose = self.loose.spans.get(hash).copied();
        loose.or_else(|| self.packs().iter().find_map(|pack| pack.find(hash))).map(Span::cost)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Hash> {
        let hash = Hash::of(bytes);
        if self.stored_size(&hash).is_none() && locked(&self.draft).find(&hash).is_none() {
            self.put_again(hash, bytes)?;
        }
        Ok(hash)
    }

    /// Adds an object to the draft, even if the store has it elsewhere.
    pub(super) fn put_again(&self, hash: Hash, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= BLOCK {
            return self.add_block(&self.codec.pack(bytes)?, &[(hash, 0..bytes.len())]);
        }
        let thread = rayon::current_thread_index().unwrap_or(0);
        let mut block = locked(&self.open_blocks[thread % OPEN_BLOCKS]);
        block.push(hash, bytes);
        if block.bytes.len() >= BLOCK { self.close(&mut block) } else { Ok(()) }
    }

    fn close(&self, block: &mut OpenBlock) -> Result<()> {
        if block.objects.is_empty() {
            return Ok(());
        }
        let added = self.add_block(&self.codec.pack(&block.bytes)?, &block.objects);
        block.bytes.clear();
        block.objects.clear();
        added
    }

    fn add_block(&self, packed: &[u8], objects: &[(Hash, Range<usize>)]) -> Result<()> {
        let mut draft = locked(&self.draft);
        draft.add(packed, objects).map_err(cannot_write)?;
        if draft.size() >= MAX_PACK { self.publish(draft.take()) } else { Ok(()) }
    }

    /// An object's bytes, checked against its name.
    pub fn get(&self, hash: &Hash) -> Result<Vec<u8>> {
        let cannot_read = || "cannot read the checkpoint store";
        if let Some((span, file)) = self.loose.spans.get(hash).zip(self.loose.file.as_ref()) {
            return self.codec.unpack(hash, *span, || read_block(file, *span).context(cannot_read));
        }
        // Two processes can store the same object, and one copy may have outlasted the other.
        let mut failure = None;
        for pack in self.packs().iter() {
            match pack.find(hash).map(|span| self.get_from(pack, hash, span)) {
                Some(Ok(bytes)) => return Ok(bytes),
                other => failure = other.or(failure),
            }
        }
        let in_open = |block| locked::<OpenBlock>(block).get(hash).map(<[u8]>::to_vec);
        if let Some(bytes) = self.open_blocks.iter().find_map(in_open) {
            return Ok(bytes);
        }
        let draft = locked(&self.draft);
        match draft.find(hash) {
            Some(span) => self.codec.unpack(hash, span, || draft.read(span).context(cannot_read)),
            None => failure.unwrap_or_else(|| Err(damaged(format!("object {hash:?} is missing")))),
        }
    }

    pub(super) fn get_from(&self, pack: &Pack, hash: &Hash, span: Span) -> Result<Vec<u8>> {
        self.codec.unpack(hash, span, || pack.read(span))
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
    pub(super) fn take_draft(&self) -> Result<Draft> {
        self.open_blocks.iter().try_for_each(|block| self.close(&mut locked(block)))?;
        Ok(locked(&self.draft).take())
    }

    pub(super) fn publish(&self, draft: Draft) -> Result<()> {
        let pack = draft.publish()?.map(Arc::new);
        self.packs.write().unwrap_or_else(PoisonError::into_inner).extend(pack);
        Ok(())
    }

    /// Drops what is unwritten, and all that is held only for speed.
    pub(super) fn rest(&mut self) {
        drop(locked(&self.draft).take());
        (self.pages, self.open_blocks, self.codec) = Default::default();
    }

    pub(super) fn packs(&self) -> RwLockReadGuard<'_, Vec<Arc<Pack>>> {
        self.packs.read().unwrap_or_else(PoisonError::into_inner)
    }
}
