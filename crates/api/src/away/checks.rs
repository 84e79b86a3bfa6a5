//! What either side refuses: paths and items that no directory holds, and more than a limit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sandbar_core::{Error, ErrorKind, Item, Result, TreePath};

/// Scans enter no directory whose path is longer than 16 KiB.
const MAX_PATH: usize = 17 << 10;
const MAX_TARGET: usize = 4095;
/// What the changed paths of one checkpoint may weigh, which is about a million of them.
pub const MAX_LISTED: u64 = 128 << 20;
/// The most bytes of files that one checkpoint takes in, or that one rewrite sends.
pub const MAX_BYTES: u64 = 16 << 30;

/// Requires a path to stay inside the workspace's first root.
pub fn path(path: &TreePath) -> Result<()> {
    let bytes = path.as_bytes();
    if bytes.len() <= MAX_PATH && path.is_plain() && path.in_git_dir().is_none() {
        return Ok(());
    }
    let start = bytes[..bytes.len().min(200)].escape_ascii();
    Err(broken(format!("\"{start}\" is not a path in the workspace")))
}

/// Checks a path and its item, and drops the item's owner: one machine's users are not another's.
pub fn entry(at: &TreePath, item: &mut Option<Item>) -> Result<()> {
    path(at)?;
    let is_directory = matches!(item, Some(Item::Directory { .. }));
    let is_possible = match item {
        None => true,
        Some(_) if at.is_root() && !is_directory => false,
        Some(Item::File { mode, owner, .. } | Item::Directory { mode, owner }) => {
            *owner = None;
            *mode <= 0o7777
        }
        Some(Item::Fifo { mode }) => *mode <= 0o7777,
        Some(Item::Link { target }) => {
            (1..=MAX_TARGET).contains(&target.len()) && !target.contains(&0)
        }
        Some(Item::Uncaptured) => true,
    };
    is_possible.then_some(()).ok_or_else(|| broken(format!("no file can be as {at} is said to")))
}

/// The error for a message that no Sandbar would send.
pub fn broken(how: impl std::fmt::Display) -> Error {
    ErrorKind::Sandbox.error(format!("the other end of the link broke its rules: {how}"))
}

pub fn too_many_paths() -> Error {
    ErrorKind::Limit
        .error("more paths changed in the sandbox than one checkpoint takes, about a million")
        .hint("name what needs no checkpoint in the `skip` setting")
}

/// Counts bytes of files against [`MAX_BYTES`].
#[derive(Default)]
pub struct Allowance(AtomicU64);

impl Allowance {
    pub fn spend(&self, bytes: usize) -> Result<()> {
        if self.0.fetch_add(bytes as u64, Relaxed) + bytes as u64 <= MAX_BYTES {
            return Ok(());
        }
        Err(ErrorKind::Limit
            .error(format!("more than {} GiB of files would travel at once", MAX_BYTES >> 30))
            .hint("name what needs no checkpoint in the `skip` setting"))
    }
}
