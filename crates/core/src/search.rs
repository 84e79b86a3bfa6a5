//! Listing a sandbox's files, and finding text in them.

use serde::{Deserialize, Serialize};

use crate::OsText;

/// Which files to list or, with a `pattern`, to look through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// The directory or file to start from. Empty means the workspace.
    pub path: OsText,
    /// Only the paths that match this, as a line of `.gitignore` would.
    pub glob: Option<String>,
    /// A regular expression to find in each text file.
    pub pattern: Option<String>,
    /// Whether the pattern matches either letter case.
    pub ignore_case: bool,
    /// How many levels to go down. By default, all.
    pub depth: Option<usize>,
    /// Includes `.git` and what git ignores.
    pub all: bool,
    /// The most hits wanted, up to [`Search::MAX_HITS`].
    pub limit: Option<usize>,
}

impl Search {
    /// The most hits in one answer.
    pub const MAX_HITS: usize = 10_000;
    /// The most bytes of a line that a hit holds.
    pub const MAX_LINE: usize = 500;
}

/// What a [`Search`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hits {
    /// The hits, in the order of their paths and lines.
    pub hits: Vec<Hit>,
    /// Whether the limit left some out.
    pub more: bool,
}

/// A path, or one line of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    /// The path: relative to the workspace if it is inside.
    pub path: OsText,
    /// Whether it is a directory.
    pub is_directory: bool,
    /// The number, from 1, and the text of the line that matched the pattern.
    pub line: Option<(u64, String)>,
}
