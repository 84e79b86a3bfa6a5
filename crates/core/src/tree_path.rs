//! A path inside a workspace: names in any encoding, of any depth.

use std::{
    cmp::Ordering,
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, OsText, Result, Workspace, text};

/// Names joined by `/`. Paths sort so that a directory is followed by all that it holds.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreePath(Vec<u8>);

impl TreePath {
    /// The top-level name under which [`Workspace::git_dir`] appears. No file can have it.
    pub const GIT_DIR: &[u8] = b"\0.git";

    /// The workspace itself.
    pub fn root() -> Self {
        Self::default()
    }

    /// Reads a relative path that does not lead upwards.
    pub fn parse(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        path.components().try_fold(Self::root(), |so_far, part| match part {
            Component::Normal(name) => Ok(so_far.join(name.as_bytes())),
            Component::CurDir => Ok(so_far),
            _ => Err(ErrorKind::Usage
                .error(format!("{} is not inside the workspace", OsText::from(path)))),
        })
    }

    /// The names and the slashes between them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether each of its names is one that a file can have. A path from a sandbox need not be.
    pub fn is_plain(&self) -> bool {
        let is_plain = |(depth, name): (usize, &[u8])| {
            (depth == 0 && name == Self::GIT_DIR)
                || !(matches!(name, b"" | b"." | b"..") || name.contains(&0) || name.len() > 1024)
        };
        self.is_root() || self.0.split(|&byte| byte == b'/').enumerate().all(is_plain)
    }

    /// Whether this is the workspace itself.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The names, from the top down.
    pub fn components(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    /// The last name. The root's is empty.
    pub fn name(&self) -> &[u8] {
        self.components().next_back().unwrap_or_default()
    }

    /// The directory that holds it.
    pub fn parent(&self) -> Option<Self> {
        let end = (self.0.len() - self.name().len()).saturating_sub(1);
        (!self.is_root()).then(|| Self(self.0[..end].to_vec()))
    }

    /// The directories above it, nearest first, down to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    /// The path of one name, or several, below this one.
    #[must_use]
    pub fn join(&self, below: impl AsRef<[u8]>) -> Self {
        let below = below.as_ref();
        let slash: &[u8] = if self.is_root() || below.is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, below].concat())
    }

    /// What follows `base`, if this is `base` or lies under it.
    pub fn below(&self, base: &Self) -> Option<&[u8]> {
        let rest = self.0.strip_prefix(base.as_bytes())?;
        if base.is_root() || rest.is_empty() { Some(rest) } else { rest.strip_prefix(b"/") }
    }

    /// Whether this is `base` or lies under it.
    pub fn starts_with(&self, base: &Self) -> bool {
        self.below(base).is_some()
    }

    /// Whether a directory of this name holds a git repository's own files.
    pub fn is_git_name(name: &[u8]) -> bool {
        name == b".git" || name == Self::GIT_DIR
    }

    /// Whether this is a `.git`, or lies in one.
    pub fn in_git(&self) -> bool {
        self.components().any(Self::is_git_name)
    }

    /// What follows [`Self::GIT_DIR`], for a path in the second root.
    pub fn in_git_dir(&self) -> Option<&[u8]> {
        let rest = self.0.strip_prefix(Self::GIT_DIR)?;
        Some(rest.strip_prefix(b"/").unwrap_or(rest))
    }

    /// The path for the user. One in the second root reads as if it were in `.git`.
    pub fn to_text(&self) -> OsText {
        OsStr::from_bytes(self.0.strip_prefix(b"\0").unwrap_or(&self.0)).into()
    }
}

impl Ord for TreePath {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |byte: u8| (byte != b'/', byte);
        // Deep paths share long starts, which are passed a block at a time.
        let blocks = self.0.as_chunks::<32>().0.iter().zip(other.0.as_chunks::<32>().0);
        let same = 32 * blocks.take_while(|(ours, theirs)| ours == theirs).count();
        match self.0[same..].iter().zip(&other.0[same..]).find(|(ours, theirs)| ours != theirs) {
            Some((&ours, &theirs)) => rank(ours).cmp(&rank(theirs)),
            None => self.0.len().cmp(&other.0.len()),
        }
    }
}

impl PartialOrd for TreePath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() { f.pad(".") } else { f.pad(&text::one_line(self.to_text().as_bytes())) }
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

impl Workspace {
    /// Where its own repository's hooks and settings are, if it has one.
    pub fn common_git_dir(&self) -> PathBuf {
        self.git_dir.as_ref().map_or_else(|| self.root.join(".git"), |dir| dir.as_path().into())
    }

    /// Where a path of the workspace is on this machine.
    pub fn absolute(&self, path: &TreePath) -> PathBuf {
        let (base, rest) = match (&self.git_dir, path.in_git_dir()) {
            (Some(git_dir), Some(rest)) => (git_dir.as_path(), rest),
            _ => (self.root.as_path(), path.as_bytes()),
        };
        if rest.is_empty() { base.to_owned() } else { base.join(OsStr::from_bytes(rest)) }
    }

    /// The workspace's name for an absolute path, if it lies in either root.
    pub fn relative(&self, path: &Path) -> Option<TreePath> {
        let under = |base: &Path| TreePath::parse(path.strip_prefix(base).ok()?).ok();
        under(&self.root).or_else(|| {
            let rest = under(self.git_dir.as_ref()?.as_path())?;
            Some(TreePath::root().join(TreePath::GIT_DIR).join(rest.as_bytes()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_sorts_right_before_what_it_holds() {
        let mut paths = ["a.b", "a/z", "a", "a b", "a/b/c"].map(|p| TreePath::parse(p).unwrap());
        paths.sort();
        assert_eq!(paths.map(|path| path.to_string()), ["a", "a/b/c", "a/z", "a b", "a.b"]);
        for length in 28..70 {
            let path = |end| TreePath::root().join("x".repeat(length) + end);
            assert!(path("") < path("/z") && path("/z") < path(".b"));
        }
    }

    #[test]
    fn a_path_cannot_leave_the_workspace() {
        assert!(TreePath::parse("a/../../b").is_err());
        assert!(TreePath::parse("/etc").is_err());
        for sent in ["..", "a/../b", "/etc", "a//b", "a/", "a\0", "a/\0.git"] {
            assert!(!TreePath(sent.into()).is_plain(), "{sent:?}");
        }
        assert!(TreePath("\0.git/..a".into()).is_plain());
        assert_eq!(TreePath::parse("./a//b/").unwrap().as_bytes(), b"a/b");
    }
}
