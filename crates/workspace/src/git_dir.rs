//! Finds the git directory of a linked worktree or a submodule, which lies outside the workspace.
//!
//! Sandboxes can write to that directory, and a command can make `.git` name any other. So a
//! directory counts only if it names the workspace in return.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use crate::roots::as_path;

const MAX_FILE: u64 = 1 << 20;

/// The directory that holds the objects and refs of the repository at `root`, if that is elsewhere.
pub fn find(root: &Path) -> Option<PathBuf> {
    let pointer = read(&root.join(".git"))?;
    let own = resolve(root, pointer.strip_prefix(b"gitdir:")?)?;
    let common = if is_worktree_of(&own, root) {
        own.parent().filter(|worktrees| worktrees.ends_with("worktrees"))?.parent()?
    } else {
        is_submodule_of(&own, root).then_some(own.as_path())?
    };
    let is_repository = common.join("HEAD").is_file() && common.join("objects").is_dir();
    let is_apart = !common.starts_with(root) && !root.starts_with(common);
    (is_repository && is_apart).then(|| common.to_owned())
}

fn is_worktree_of(own: &Path, root: &Path) -> bool {
    let back = read(&own.join("gitdir")).and_then(|back| {
        let holder = back.trim_ascii().strip_suffix(b"/.git")?;
        resolve(own, holder)
    });
    back.is_some_and(|back| back == root)
}

/// Git gives a submodule's repository a `core.worktree` that leads back to its files.
fn is_submodule_of(own: &Path, root: &Path) -> bool {
    let config = read(&own.join("config")).unwrap_or_default();
    config.split(|&byte| byte == b'\n').any(|line| {
        let rest = line.trim_ascii().strip_prefix(b"worktree").map(<[u8]>::trim_ascii);
        let back = rest.and_then(|rest| resolve(own, rest.strip_prefix(b"=")?));
        back.is_some_and(|back| back == root)
    })
}

fn resolve(base: &Path, text: &[u8]) -> Option<PathBuf> {
    fs::canonicalize(base.join(as_path(text.trim_ascii()))).ok()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
