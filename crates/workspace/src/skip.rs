//! What scans pass over: build caches, and the paths that the user's patterns name.

use std::{io::Read, os::fd::BorrowedFd};

use gix_ignore::{Search, glob::pattern::Case};
use rustix::fs::{self, AtFlags, Dir, FileType};
use sandbar_core::TreePath;

use crate::{
    look::MAX_PATH,
    roots::{Access, Roots, read_beneath},
};

/// How a `CACHEDIR.TAG` file starts, by the Cache Directory Tagging Specification.
const CACHE_SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";
/// Tagged directories that hold one of these are installed dependencies, and are captured.
const ENVIRONMENT_MARKERS: [&[u8]; 2] = [b"/pyvenv.cfg", b"/conda-meta"];

pub const PYTHON_CACHE: &[u8] = b"__pycache__";

/// Patterns as in `.gitignore`. They never apply to git's own files.
pub struct Skip(Option<Search>);

impl Skip {
    pub fn new(patterns: &[String]) -> Self {
        Self((!patterns.is_empty()).then(|| Search::from_overrides(patterns, Default::default())))
    }

    pub fn names(&self, directory: &TreePath, name: &[u8], is_directory: bool) -> bool {
        let Some(patterns) = &self.0 else { return false };
        let path = directory.join(name);
        let found = patterns.pattern_matching_relative_path(
            path.as_bytes().into(),
            Some(is_directory),
            Case::Sensitive,
        );
        found.is_some_and(|found| !found.pattern.is_negative()) && !path.in_git()
    }

    /// Whether a pattern names this path, or a directory above it.
    pub fn covers(&self, path: &TreePath, is_directory: bool) -> bool {
        let named = |path: &TreePath, is_directory| {
            path.parent().is_some_and(|parent| self.names(&parent, path.name(), is_directory))
        };
        self.0.is_some()
            && (named(path, is_directory) || path.ancestors().any(|above| named(&above, true)))
    }
}

/// Whether the directory of this name, in the open directory at `path`, is a build cache.
pub fn is_cache(parent: BorrowedFd<'_>, path: &TreePath, name: &[u8]) -> bool {
    let is_tagged = || {
        let mut start = [0; CACHE_SIGNATURE.len()];
        let tag = read_beneath(parent, &[name, b"/CACHEDIR.TAG"].concat());
        tag.is_ok_and(|mut tag| tag.read_exact(&mut start).is_ok()) && start == *CACHE_SIGNATURE
    };
    let holds = |marker: &&[u8]| {
        fs::statat(parent, [name, marker].concat(), AtFlags::SYMLINK_NOFOLLOW).is_ok()
    };
    (name == PYTHON_CACHE || (is_tagged() && !ENVIRONMENT_MARKERS.iter().any(holds)))
        && !path.join(name).in_git()
}

/// Whether a cache has a `.git` at any depth that git would reach. It reads names only.
pub fn hides_repository(roots: &Roots, cache: &TreePath) -> bool {
    let mut work = vec![cache.clone()];
    while let Some(path) = work.pop() {
        let Ok((fd, _)) = roots.directory(&path, Access::List) else { continue };
        let is_entered =
            path.as_bytes().len() < MAX_PATH && !(path == *cache && ignores_all(roots, cache));
        for entry in Dir::new(fd).into_iter().flatten().map_while(Result::ok) {
            match (entry.file_name().to_bytes(), entry.file_type()) {
                (b".git", _) => return true,
                (b"." | b"..", _) => {}
                (name, FileType::Directory | FileType::Unknown) if is_entered => {
                    work.push(path.join(name))
                }
                _ => {}
            }
        }
    }
    false
}

/// Whether a directory's own `.gitignore` keeps git out, as that of mypy's or ruff's cache does.
fn ignores_all(roots: &Roots, directory: &TreePath) -> bool {
    const MAX_BYTES: u64 = 4096;
    let Ok(Some(file)) = roots.file(&directory.join(".gitignore")) else { return false };
    let text = std::io::read_to_string(file.take(MAX_BYTES)).unwrap_or_default();
    (text.len() as u64) < MAX_BYTES
        && !text.contains('!')
        && text.split('\n').any(|line| line == "*")
}
