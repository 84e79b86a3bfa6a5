//! The caller, as a plan needs to know them.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Component, Path, PathBuf},
};

use crate::User;

/// Who starts the sandbox, and with which variables.
#[derive(Clone)]
pub struct Host {
    /// The caller.
    pub user: User,
    /// The caller's variables.
    pub env: BTreeMap<OsString, OsString>,
}

impl Host {
    /// This process.
    pub fn current() -> Self {
        let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
        let user = User { uid: uid.as_raw(), gid: gid.as_raw() };
        Self { user, env: std::env::vars_os().collect() }
    }

    /// A variable, if it is set and not empty.
    pub(crate) fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// A variable that holds an absolute path.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(Path::new).filter(|path| path.is_absolute()).map(tidy)
    }
}

/// Takes `.`, `..` and doubled slashes out of an absolute path, without looking at the disk.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    tidy
}
