//! The directories that hold what sandboxes have written over the host's caches.
//!
//! A layer can have one mount at a time. So a workspace has numbered slots, each with a layer for
//! every cache, and a sandbox takes the first slot whose lock is free.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{Layer, remove_tree};

const SLOT: &str = "layers-";

/// A claim on the cache layers that a plan names. Keep it for as long as they are mounted.
#[derive(Debug, Default)]
pub struct Lease {
    _lock: Option<File>,
}

/// Takes a free slot, and returns its directory.
pub(crate) fn claim(cache_dir: &Path) -> io::Result<(PathBuf, Lease)> {
    fs::create_dir_all(cache_dir)?;
    let cache_dir = fs::canonicalize(cache_dir)?;
    let boot = fs::read("/proc/sys/kernel/random/boot_id")?;
    let mut number = 0;
    let (slot, mut lock) = loop {
        let slot = cache_dir.join(format!("{SLOT}{number}"));
        match try_lock(&slot)? {
            Some(lock) => break (slot, lock),
            None => number += 1,
        }
    };
    // Layers are never synced, so one from before the last boot may hold torn files.
    let mut last_boot = Vec::new();
    lock.read_to_end(&mut last_boot)?;
    if last_boot != boot {
        discard(&slot)?;
    }
    // The time of this write is also the time of the slot's last use.
    lock.write_all_at(&boot, 0)?;
    Ok((slot, Lease { _lock: Some(lock) }))
}

/// Removes the layers that no sandbox holds and none has taken for `unused`. `caches` is the
/// directory that every workspace's cache directory is in.
pub fn prune_layers(caches: &Path, unused: Duration) {
    let list = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
    let slots =
        list(caches).flat_map(|workspace| list(&workspace.path())).map(|entry| entry.path());
    for slot in slots.filter(|path| is_slot(path)) {
        let taken = fs::metadata(slot.with_extension("lock")).and_then(|lock| lock.modified());
        if taken.is_ok_and(|time| time.elapsed().unwrap_or_default() >= unused)
            && let Ok(Some(_lock)) = try_lock(&slot)
            && let Err(error) = discard(&slot)
        {
            tracing::debug!(%error, ?slot, "cannot remove cache layers");
        }
    }
}

fn is_slot(path: &Path) -> bool {
    let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(SLOT));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// The lock file is never removed, or two sandboxes could each lock one of that name.
fn try_lock(slot: &Path) -> io::Result<Option<File>> {
    let mut options = File::options();
    let lock = options.read(true).write(true).create(true).open(slot.with_extension("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn discard(slot: &Path) -> io::Result<()> {
    for layer in fs::read_dir(slot).into_iter().flatten() {
        remove_tree(&layer?.path().join("upper"))?;
    }
    // The rest is harmless, and may be a container engine's.
    let _ = remove_tree(slot);
    Ok(())
}

/// Makes the layer in `directory` ready to be mounted over `lower`.
pub(crate) fn over(lower: PathBuf, directory: &Path) -> io::Result<Layer> {
    let (upper, work) = (alone(directory)?, directory.join("work"));
    // The last mount left a mark here that would make the kernel refuse the next. If an engine
    // made that mount as root, what it left can only be moved out of the way.
    if remove_tree(&work.join("work")).is_err() {
        fs::rename(&work, work.with_extension(fs::metadata(&work)?.ino().to_string()))?;
    }
    fs::create_dir_all(&work)?;
    Ok(Layer { lower, upper, work })
}

/// The directory that holds the layer's files.
pub(crate) fn alone(directory: &Path) -> io::Result<PathBuf> {
    let upper = directory.join("upper");
    fs::create_dir_all(&upper).map(|()| upper)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_has_one_holder_and_is_handed_on_with_its_files() {
        let cache = tempfile::tempdir().unwrap();
        let (first, lease) = claim(cache.path()).unwrap();
        fs::write(alone(&first).unwrap().join("crate"), "").unwrap();
        assert_ne!(claim(cache.path()).unwrap().0, first);
        drop(lease);
        assert_eq!(claim(cache.path()).unwrap().0, first);
        assert!(first.join("upper/crate").exists());
    }

    #[test]
    fn layers_from_another_boot_are_discarded() {
        let cache = tempfile::tempdir().unwrap();
        let (slot, _) = claim(cache.path()).unwrap();
        fs::write(alone(&slot.join("pip")).unwrap().join("torn"), "").unwrap();
        fs::write(slot.with_extension("lock"), "another boot").unwrap();
        assert_eq!(claim(cache.path()).unwrap().0, slot);
        assert!(!slot.exists());
    }

    #[test]
    fn pruning_spares_layers_that_are_held_or_were_used_lately() {
        let caches = tempfile::tempdir().unwrap();
        let (slot, lease) = claim(&caches.path().join("workspace")).unwrap();
        let upper = alone(&slot.join("pip")).unwrap();
        prune_layers(caches.path(), Duration::ZERO);
        drop(lease);
        prune_layers(caches.path(), Duration::from_hours(1));
        assert!(upper.exists());
        prune_layers(caches.path(), Duration::ZERO);
        assert!(!slot.exists());
    }
}
