//! A running sandbox, whether its keeper is in this process or in another.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use sandbar_api::Client;
use sandbar_core::{History, OsText, Result, Sandbox, Tree};
use sandbar_keeper::{Controls, Keeper, Record, workspace};

/// A running sandbox. It dereferences to its [`Sandbox`].
#[derive(Clone)]
pub struct Handle {
    /// What was stored about it when the handle was made.
    pub record: Record,
    /// Runs commands and edits files, with a checkpoint around each.
    pub sandbox: Arc<dyn Sandbox>,
    /// Its workspace's history, unless checkpoints are off.
    pub history: Option<Arc<dyn History>>,
    /// Its keeper's switches.
    pub controls: Arc<dyn Controls>,
    keeper: Option<Arc<Keeper>>,
    /// The user's data directory, which knows where workspaces have moved.
    data: PathBuf,
}

impl Handle {
    pub(crate) fn here(keeper: Arc<Keeper>, data: PathBuf) -> Self {
        Self {
            record: keeper.record(),
            sandbox: keeper.sandbox(),
            history: keeper.history(),
            controls: keeper.clone(),
            keeper: Some(keeper),
            data,
        }
    }

    pub(crate) fn elsewhere(client: Client, record: Record, data: PathBuf) -> Self {
        let client = Arc::new(client);
        let history = record.spec.checkpoints.then(|| client.clone() as Arc<dyn History>);
        Self { record, sandbox: client.clone(), history, controls: client, keeper: None, data }
    }

    /// Its keeper, if that is in this process.
    pub fn keeper(&self) -> Option<&Arc<Keeper>> {
        self.keeper.as_ref()
    }

    /// Its workspace as a tree, if its keeper is in this process.
    pub fn tree(&self) -> Option<Box<dyn Tree>> {
        self.keeper()?.tree()
    }

    /// Where a command given from `directory` starts: there if that is in the workspace, else at its root.
    pub fn start_directory(&self, directory: &Path) -> Option<OsText> {
        let (directory, own) = (directory.canonicalize().ok()?, &self.record.workspace);
        let below = |root: &Path| directory.strip_prefix(root).ok().map(OsText::from);
        // A copy keeps the path that it was made for, even once the user's directory has moved.
        let moved = || self.record.is_copy().then(|| workspace::find(&self.data, &own.id).ok())?;
        below(&own.root).or_else(|| below(&moved()?.root))
    }

    /// Ends its processes and records what they changed. One that is not kept is removed.
    pub async fn stop(&self) -> Result<()> {
        self.controls.stop().await
    }
}

impl Deref for Handle {
    type Target = dyn Sandbox;

    fn deref(&self) -> &Self::Target {
        self.sandbox.as_ref()
    }
}
