//! The few system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::{fs::File, io, os::fd::AsRawFd};

use memmap2::{Mmap, MmapOptions};

/// Maps part of a pack.
pub fn map(file: &File, offset: u64, length: usize) -> io::Result<Mmap> {
    // SAFETY: a pack is never written or cut once it has its name.
    unsafe { MmapOptions::new().offset(offset).len(length).map(file) }
}

/// Takes or gives up a lock on one byte. It belongs to the open file, so it ends with its process.
pub fn set_byte_lock(file: &File, offset: u32, held: bool) -> io::Result<()> {
    let kind = if held { libc::F_WRLCK } else { libc::F_UNLCK };
    byte_lock(file, libc::F_OFD_SETLK, kind, offset).map(drop)
}

/// Whether a byte is locked through another opening of this file.
pub fn is_byte_locked(file: &File, offset: u32) -> io::Result<bool> {
    Ok(byte_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, offset)? != libc::F_UNLCK)
}

fn byte_lock(file: &File, command: i32, kind: i32, offset: u32) -> io::Result<i32> {
    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: offset.into(),
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}

/// Hands freed memory back, which glibc does not do by itself after many small allocations.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Stops glibc from keeping ever more freed memory for each thread, once it has seen large buffers.
/// [`release_memory`] cannot reach that.
pub fn keep_heaps_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these take no pointer, and only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}
