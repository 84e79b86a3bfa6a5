//! Notices when a running sandbox's workspace is no longer the directory at its path.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use sandbar_core::{ErrorKind, OsText, Result, SandboxId};

/// The directory that a sandbox was started on. A mount holds on to it, wherever it goes.
pub struct Mounted {
    root: PathBuf,
    inode: Option<(u64, u64)>,
}

impl Mounted {
    pub fn at(root: &Path) -> Self {
        Self { root: root.into(), inode: inode(root) }
    }

    /// Fails if a command would work on other files than those that the user sees at that path.
    pub fn check(&self, sandbox: &SandboxId) -> Result<()> {
        if inode(&self.root) == self.inode {
            return Ok(());
        }
        Err(ErrorKind::Sandbox
            .error(format!(
                "{} was moved or replaced while {sandbox} ran",
                OsText::from(&self.root)
            ))
            .hint(format!(
                "stop it, and use it again from the project: sandbar sandbox stop {sandbox}"
            )))
    }
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|directory| (directory.dev(), directory.ino()))
}
