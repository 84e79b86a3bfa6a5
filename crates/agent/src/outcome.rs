//! How a turn ended, and what it changed.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use sandbar_core::{
    Change, DiffQuery, DiffRange, Error, History, OsText, Result, Selection, SessionId, Step,
    TurnId,
};
use sandbar_model::Usage;
use serde::{Deserialize, Serialize};

/// An install can change thousands of ignored files, and to compare them all is not worth its time.
const MAX_IGNORED: usize = 50;

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The model gave its answer.
    Done,
    /// It used all of its steps.
    MaxSteps,
    /// It used all of its time.
    TimedOut,
    /// The user stopped it.
    Interrupted,
    /// The model or the sandbox failed.
    Failed,
}

/// How a turn ended, and what it did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// Why it ended.
    pub status: Status,
    /// The same in words, unless it is done.
    pub error: Option<Error>,
    /// The text of the model's last reply.
    pub text: String,
    /// The conversation.
    pub session: SessionId,
    /// The turn, which can be undone as a whole.
    pub turn: TurnId,
    /// How many replies the model gave.
    pub replies: u32,
    /// What they cost.
    pub usage: Usage,
    /// The steps that it added to the history, oldest first.
    pub steps: Vec<Step>,
    /// The files that differ after it, but for `.git` and ignored ones.
    pub changes: Vec<FileChange>,
    /// The first few ignored files that differ, such as `.env`.
    pub ignored: Vec<Change>,
}

impl Outcome {
    pub(crate) fn new(session: SessionId, turn: TurnId) -> Self {
        Self {
            status: Status::Done,
            error: None,
            text: String::new(),
            session,
            turn,
            replies: 0,
            usage: Usage::default(),
            steps: Vec::new(),
            changes: Vec::new(),
            ignored: Vec::new(),
        }
    }

    /// Asks the history for the net effect of the steps.
    pub(crate) async fn find_changes(&mut self, history: &dyn History) -> Result<()> {
        if self.steps.is_empty() {
            return Ok(());
        }
        self.changes = self.compare(history, Vec::new(), false).await?;
        let listed: BTreeSet<_> = self.changes.iter().map(|file| &file.change.path).collect();
        let touched: BTreeSet<_> =
            self.steps.iter().flat_map(|step| &step.files).map(|file| &file.path).collect();
        let others: Vec<_> =
            touched.difference(&listed).take(MAX_IGNORED).map(|&path| path.clone()).collect();
        if !others.is_empty() {
            let changes = self
                .compare(history, others.clone(), true)
                .await?
                .into_iter()
                .map(|file| file.change);
            self.ignored = changes.filter(|change| others.contains(&change.path)).collect();
        }
        Ok(())
    }

    async fn compare(
        &self,
        history: &dyn History,
        paths: Vec<OsText>,
        all: bool,
    ) -> Result<Vec<FileChange>> {
        let range = DiffRange::Of(Selection::Turn(self.turn.clone()));
        let files = history.diff(&DiffQuery { range, paths, all, stat: true }).await?;
        files
            .map_ok(|file| FileChange { change: file.change, lines: file.lines })
            .try_collect()
            .await
    }
}

/// How a turn changed one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// The file, and what happened to it.
    #[serde(flatten)]
    pub change: Change,
    /// The lines added and removed, unless it is binary.
    pub lines: Option<(u64, u64)>,
}
