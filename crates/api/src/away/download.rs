//! Fetches the files that scans have reported: small ones many at a time, large ones as a stream.

use std::{
    collections::BTreeMap,
    io::{self, Cursor, Read},
    ops::Bound,
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sandbar_core::{ErrorKind, Item, Result, Stored, TreePath};
use serde_bytes::ByteBuf;

use super::{
    Near,
    checks::{Allowance, broken},
    messages::{FILES, PIECE, Part, Wanted, joined},
};
use crate::wire::lost;

/// A larger file is streamed by itself.
const SMALL: u64 = 1 << 20;
/// The most bytes that are fetched along with one file. Each file counts as at least `MIN_SIZE`.
const READ_AHEAD: u64 = 4 << 20;
const MIN_SIZE: u64 = 1 << 10;
/// Past this many bytes that nobody has opened yet, all are dropped.
const MAX_HELD: usize = 64 << 20;

type Opened<'a> = Option<Box<dyn Read + 'a>>;

#[derive(Default)]
pub struct Downloads {
    files: Mutex<Files>,
    allowance: Allowance,
}

#[derive(Default)]
struct Files {
    /// Every path that was reported, with its size if it is a file.
    slots: BTreeMap<TreePath, (u64, Slot)>,
    held: usize,
}

enum Slot {
    Unread,
    /// It is no file, or it is being fetched or has been opened.
    Taken,
    Held(Vec<u8>),
    /// It is as the store has it.
    Stored,
}

impl Files {
    fn set(&mut self, path: &TreePath, new: Slot) -> Option<(u64, Slot)> {
        if self.held > MAX_HELD {
            let held = self.slots.values_mut().filter(|(_, it)| matches!(it, Slot::Held(_)));
            held.for_each(|(_, slot)| *slot = Slot::Unread);
            self.held = 0;
        }
        let length = |slot: &Slot| if let Slot::Held(bytes) = slot { bytes.len() } else { 0 };
        let (size, slot) = self.slots.get_mut(path)?;
        self.held = self.held + length(&new) - length(slot);
        Some((*size, std::mem::replace(slot, new)))
    }

    /// Takes the small files that follow a path, since those are opened next.
    fn take_after(&mut self, path: &TreePath) -> Vec<(TreePath, u64)> {
        let (mut taken, mut bytes, mut names) = (Vec::new(), 0, 0);
        let after = self.slots.range_mut((Bound::Excluded(path), Bound::Unbounded));
        for (path, (size, slot)) in after.take((READ_AHEAD / MIN_SIZE) as usize) {
            if bytes >= READ_AHEAD || names >= PIECE {
                break;
            }
            if matches!(slot, Slot::Unread) && *size <= SMALL {
                (bytes, names) = (bytes + *size, names + path.as_bytes().len());
                taken.push((path.clone(), *size));
                *slot = Slot::Taken;
            }
        }
        taken
    }
}

impl Downloads {
    /// Notes what a scan has found. Returns whether the path is new here.
    pub fn expect(&mut self, path: &TreePath, item: &Option<Item>) -> bool {
        let files = self.files.get_mut();
        files.set(path, Slot::Taken);
        let slot = match item {
            Some(Item::File { size: size @ 1.., .. }) => (*size, Slot::Unread),
            _ => (0, Slot::Taken),
        };
        files.slots.insert(path.clone(), slot).is_none()
    }

    /// Takes in bytes that came with a scan.
    pub fn hold(&mut self, path: &TreePath, bytes: ByteBuf) {
        self.files.get_mut().set(path, Slot::Held(bytes.into_vec()));
    }

    pub(super) fn open<'a>(&'a self, near: &'a Near, path: &TreePath) -> Result<Opened<'a>> {
        let mut files = self.files.lock();
        let (size, slot) = files.set(path, Slot::Taken).unwrap_or((u64::MAX, Slot::Unread));
        let is_unread = matches!(slot, Slot::Unread) && size <= SMALL;
        let ahead = if is_unread { files.take_after(path) } else { Vec::new() };
        drop(files);
        match slot {
            Slot::Held(bytes) => return Ok(Some(Box::new(Cursor::new(bytes)))),
            Slot::Stored => return from_store(near, path, size),
            Slot::Unread | Slot::Taken => {}
        }
        let wanted = ahead.iter().map(|(path, size)| (path, *size)).chain([(path, size)]);
        let mut next = fetch(near, wanted.map(|(path, size)| want(near, path, size)).collect())?;
        for (path, size) in &ahead {
            let slot = match next()? {
                Part::Absent | Part::Denied => continue,
                Part::AsKnown => Slot::Stored,
                first => {
                    let mut bytes = Vec::with_capacity(*size as usize);
                    self.reader(first, &mut next, *size).read_to_end(&mut bytes)?;
                    Slot::Held(bytes)
                }
            };
            self.files.lock().set(path, slot);
        }
        match next()? {
            Part::Absent => Ok(None),
            Part::Denied => Err(ErrorKind::Denied.error(format!("cannot read {path}"))),
            Part::AsKnown => from_store(near, path, size),
            first => Ok(Some(Box::new(self.reader(first, next, size)))),
        }
    }

    fn reader(
        &self,
        first: Part,
        mut next: impl FnMut() -> Result<Part>,
        mut left: u64,
    ) -> impl Read {
        let mut first = Some(first);
        joined(move || match first.take().map_or_else(&mut next, Ok)? {
            Part::Bytes(bytes) if (1..=left).contains(&(bytes.len() as u64)) => {
                left -= bytes.len() as u64;
                self.allowance.spend(bytes.len()).map(|()| Some(bytes))
            }
            Part::End => Ok(None),
            _ => Err(broken("it sent more of a file than was asked for")),
        })
    }
}

fn fetch(near: &Near, wanted: Vec<Wanted>) -> Result<impl FnMut() -> Result<Part> + use<'_>> {
    let exchange = near.client.exchange::<_, Vec<Part>>(FILES, stream::iter([Ok(wanted)]).boxed());
    let (mut batches, mut parts) = (near.runtime.block_on(exchange)?, Vec::new().into_iter());
    Ok(move || {
        if parts.len() == 0 {
            parts = near.runtime.block_on(batches.try_next())?.unwrap_or_default().into_iter();
        }
        parts.next().ok_or_else(|| lost("a download broke off"))
    })
}

/// After a restart, the far side reports files that only may have changed.
fn want(near: &Near, path: &TreePath, size: u64) -> Wanted {
    let hash = |stored: &Arc<dyn Stored>| {
        let mut hasher = blake3::Hasher::new();
        let may_be =
            matches!(stored.item(path), Ok(Some(Item::File { size: it, .. })) if it == size);
        (may_be && stored.read(path, &mut hasher).is_ok()).then(|| hasher.finalize().into())
    };
    Wanted { path: path.clone(), size, known: near.terms.stored.as_ref().and_then(hash) }
}

fn from_store(near: &Near, path: &TreePath, size: u64) -> Result<Opened<'static>> {
    let stored = near.terms.stored.clone().ok_or_else(|| broken("it takes a file for known"))?;
    if size <= SMALL && matches!(stored.item(path)?, Some(Item::File { size: ..=SMALL, .. })) {
        let mut bytes = Vec::new();
        return stored.read(path, &mut bytes).map(|()| Some(Box::new(Cursor::new(bytes)) as _));
    }
    let ((reader, mut writer), path) = (io::pipe()?, path.clone());
    let mut writing = Some(std::thread::spawn(move || stored.read(&path, &mut writer)));
    // A failure must not pass for the file's end.
    let outcome = joined(move || {
        let joined = writing.take().map_or(Ok(Ok(())), |thread| thread.join());
        joined.unwrap_or_else(|_| Err(ErrorKind::Io.error("a thread failed"))).map(|()| None)
    });
    Ok(Some(Box::new(reader.chain(outcome))))
}
