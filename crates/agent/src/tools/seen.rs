//! Keeps `write_file` from overwriting a change that the model has not seen.
//!
//! A file that differs from what the model last knew may have been changed by the model's own
//! commands. It was, if taking their patches off it leaves what the model knew.

use sandbar_core::{LogQuery, OsText};
use serde::{Deserialize, Serialize};

use super::{Toolbox, diff};

/// The most steps to take off a file. Past that, the model just reads it again.
const MAX_STEPS: usize = 20;

/// Stands for a file's content, or for there being no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    /// An empty file counts as none, since neither holds anything to lose.
    pub fn of(content: &[u8]) -> Self {
        let hash = blake3::hash(content);
        // Six bytes survive any reader of JSON.
        Self(hash.as_bytes()[..6].iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}

impl Toolbox {
    pub(super) fn knows(&self, file: &OsText) -> bool {
        self.state.lock().seen(file).is_some()
    }

    pub(super) fn see(&self, file: &OsText, content: &[u8]) {
        self.remember(|state| state.see(file.clone(), Fingerprint::of(content)));
    }

    /// Whether somebody else has changed a file of the workspace since the model last knew it.
    pub(super) async fn has_unseen_change(&self, file: &OsText, content: &[u8]) -> bool {
        let Some(known) = self.state.lock().seen(file) else { return false };
        known != Fingerprint::of(content) && self.trace(file, content, known).await.is_none()
    }

    /// Takes the model's own steps off the content, newest first, until it is what was `known`.
    async fn trace(&self, file: &OsText, content: &[u8], known: Fingerprint) -> Option<()> {
        let history = self.history.as_deref()?;
        let paths = vec![file.clone()];
        let query = LogQuery { limit: Some(MAX_STEPS), paths, ..LogQuery::default() };
        let mut content = content.to_vec();
        for entry in history.log(&query).await.ok()? {
            self.state.lock().steps.contains(&entry.id).then_some(())?;
            let patch = diff::patch(history, entry.id.to_string(), query.paths.clone()).await?;
            if let Some(hunks) = diff::hunks(&patch) {
                let patch = diffy::Patch::from_bytes(hunks).ok()?;
                content = diffy::apply_bytes(&content, &patch.reverse()).ok()?;
            }
            if Fingerprint::of(&content) == known {
                return Some(());
            }
        }
        None
    }
}
