//! A workspace's timeline, and the ways back through it.

use async_trait::async_trait;
use futures::stream::BoxStream;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{CheckpointId, Ending, OsText, Result, SandboxId, SessionId, TurnId};

/// What made an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub enum EntryKind {
    /// A command or file edit in a sandbox.
    Action,
    /// Changes made outside any action, and the first entry.
    Outside,
    /// A checkpoint that the user asked for.
    Manual,
    /// A restore.
    Restore,
    /// A copy's work, merged into the directory that it was copied from.
    Apply,
    /// An undo.
    Undo,
    /// A redo.
    Redo,
}

/// How many files and links changed, outside `.git`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct ChangeCounts {
    /// Those that are new.
    pub added: u64,
    /// Those whose bytes, mode or target changed.
    pub modified: u64,
    /// Those that are gone.
    pub deleted: u64,
}

/// One link of a timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Entry {
    /// Names the entry, and the state after it.
    pub id: CheckpointId,
    /// When it was recorded.
    pub time: Timestamp,
    /// What made it.
    pub kind: EntryKind,
    /// The command, the tool and its path, or the checkpoint's name.
    pub label: String,
    /// The sandbox that acted.
    pub sandbox: Option<SandboxId>,
    /// The conversation that acted.
    pub session: Option<SessionId>,
    /// The turn that it is part of.
    pub turn: Option<TurnId>,
    /// How its command ended, if it had.
    pub ending: Option<Ending>,
    /// Whether another action ran meanwhile, so that some of the changes may be that one's.
    pub shared: bool,
    /// What changed.
    pub changes: ChangeCounts,
    /// The first of those changes, as many as were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Change>,
    /// Whether a git repository changed too, in more than its index.
    #[serde(default)]
    pub git: bool,
    /// Whether a later entry has taken it back.
    #[serde(default)]
    pub undone: bool,
    /// What Sandbar had to say about it, such as that a git hook was reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its bytes, mode or target changed.
    Modified,
    /// It is gone.
    Deleted,
}

/// A changed file or link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Change {
    /// Its path, relative to the workspace.
    pub path: OsText,
    /// What happened to it.
    pub kind: ChangeKind,
}

/// What an action changed, in brief.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Its entry.
    pub id: CheckpointId,
    /// How much changed.
    pub changes: ChangeCounts,
    /// The first [`Step::MAX_FILES`] of those changes.
    pub files: Vec<Change>,
    /// Whether a git repository changed too, in more than its index.
    pub git: bool,
}

impl Step {
    /// The most changes that a step lists by name.
    pub const MAX_FILES: usize = 50;
}

/// Which entries to list. Paths are relative to the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogQuery {
    /// At most this many.
    pub limit: Option<usize>,
    /// None older than this.
    pub since: Option<Timestamp>,
    /// Only those that changed one of these paths, or something under it.
    pub paths: Vec<OsText>,
    /// Names up to this many of each entry's changes.
    pub files: usize,
}

/// Some entries of a timeline. A checkpoint is given by its id, a prefix of that, or its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    /// The newest step.
    LastStep,
    /// All the steps of the newest turn.
    LastTurn,
    /// This entry.
    Entry(String),
    /// All the steps of this turn.
    Turn(TurnId),
    /// All that these turns did.
    Turns(Vec<TurnId>),
    /// An entry that a turn takes back. The undo becomes part of that turn's work.
    ForTurn(CheckpointId, TurnId),
}

/// Which two states to compare.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffRange {
    /// Before and after these entries.
    Of(Selection),
    /// A checkpoint and another, or the present.
    Between(String, Option<String>),
    /// All of a copy's work that is not yet applied.
    Unapplied,
}

/// What to compare, and how much to say about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffQuery {
    /// The two states.
    pub range: DiffRange,
    /// Only these paths, and what is under them.
    pub paths: Vec<OsText>,
    /// Includes `.git` and ignored files.
    pub all: bool,
    /// Leaves each [`FileDiff::patch`] empty.
    pub stat: bool,
}

/// How one file differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileDiff {
    /// The file, and what happened to it.
    #[serde(flatten)]
    pub change: Change,
    /// The lines added and removed, unless it is binary.
    pub lines: Option<(u64, u64)>,
    /// Its part of a patch that `git apply` takes.
    pub patch: OsText,
}

/// A way back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewind {
    /// Reverses entries that are not yet undone, and keeps everything since.
    Undo {
        /// The entries.
        selection: Selection,
        /// Writes conflict markers where it would refuse.
        merge: bool,
    },
    /// Reverses the newest undo.
    Redo,
    /// Makes the workspace equal a checkpoint.
    Restore {
        /// The checkpoint.
        checkpoint: String,
        /// Takes the state before its entry.
        before: bool,
        /// Restores `.git` too.
        git: bool,
    },
}

/// How to carry out a [`Rewind`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RewindOptions {
    /// Touches only these paths, and what is under them.
    pub paths: Vec<OsText>,
    /// Says what it would do, and changes nothing.
    pub dry_run: bool,
    /// Goes ahead while a command is writing.
    pub force: bool,
}

/// What a [`Rewind`] or an apply did, or would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Rewound {
    /// The entry that records it. A dry run has none.
    pub entry: Option<Entry>,
    /// The entries that were reversed or applied, or the one that was restored.
    pub targets: Vec<Entry>,
    /// The files and links that it touched, outside `.git`.
    pub files: Vec<Change>,
    /// Whether it touched a git repository too.
    pub git: bool,
    /// The files in conflict: text now holds markers, and anything else was kept.
    pub conflicts: Vec<OsText>,
    /// What it left alone or moved aside, and why.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// A timeline.
#[async_trait]
pub trait History: Send + Sync {
    /// Records the present state.
    async fn checkpoint(&self, name: Option<&str>) -> Result<Entry>;

    /// Lists entries, newest first.
    async fn log(&self, query: &LogQuery) -> Result<Vec<Entry>>;

    /// Finds a checkpoint's entry, and names up to [`Step::MAX_FILES`] of its changes.
    async fn entry(&self, checkpoint: &str) -> Result<Entry>;

    /// Compares two states, a file at a time, in the order of their paths.
    async fn diff(&self, query: &DiffQuery) -> Result<BoxStream<'static, Result<FileDiff>>>;

    /// Undoes, redoes or restores. On a conflict it changes nothing, and names the files.
    async fn rewind(&self, rewind: &Rewind, options: &RewindOptions) -> Result<Rewound>;
}
