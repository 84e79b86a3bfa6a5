//! The directories that hold what sandboxes have written over the host's caches.
//!
//! A layer can have one mount at a time. So a workspace has numbered slots, each with a layer for
//! every cache, and a sandbox takes the first slot whose lock is free.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::{Layer, remove_tree};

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
    loop {
        let slot = cache_dir.join(format!("layers-{number}"));
        let path = slot.with_extension("lock");
        let mut lock =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                number += 1;
                continue;
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // Layers are never synced, so one from before the last boot may hold torn files.
        let mut last_boot = Vec::new();
        lock.read_to_end(&mut last_boot)?;
        if last_boot != boot {
            remove_tree(&slot)?;
            lock.write_all_at(&boot, 0)?;
        }
        return Ok((slot, Lease { _lock: Some(lock) }));
    }
}

/// Makes the layer in `directory` ready to be mounted over `lower`.
pub(crate) fn over(lower: PathBuf, directory: &Path) -> io::Result<Layer> {
    let (upper, work) = (alone(directory)?, directory.join("work"));
    fs::create_dir_all(&work)?;
    // The last mount left a mark here that would make the kernel refuse the next.
    remove_tree(&work.join("work"))?;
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
        fs::write(alone(&slot).unwrap().join("torn"), "").unwrap();
        fs::write(slot.with_extension("lock"), "another boot").unwrap();
        assert_eq!(claim(cache.path()).unwrap().0, slot);
        assert!(!slot.exists());
    }
}
