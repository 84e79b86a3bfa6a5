//! The file that a call names: reading it, writing it, and what the model knows of it.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::TryStreamExt;
use sandbar_core::{Error, ErrorKind, OsText, Result, byte_stream};

use super::{Answer, Context, Toolbox};

/// The largest file that is read or edited, which happens in memory.
const MAX_FILE: usize = 32 << 20;

pub(super) struct Target<'a> {
    tools: &'a Toolbox,
    located: PathBuf,
    /// Its path in the workspace. Elsewhere there is nobody else to change it.
    shared_as: Option<OsText>,
}

impl<'a> Target<'a> {
    pub fn new(tools: &'a Toolbox, path: &Path) -> Result<Self> {
        let located = tools.locate(path)?;
        Ok(Self { tools, shared_as: tools.in_workspace(&located).map(Into::into), located })
    }

    pub fn name(&self) -> OsText {
        self.shared_as.clone().unwrap_or_else(|| self.located.as_path().into())
    }

    pub async fn read(&self) -> Result<Vec<u8>> {
        self.tools.read(&self.located, MAX_FILE).await
    }

    pub async fn read_if_there(&self) -> Result<Option<Vec<u8>>> {
        match self.read().await {
            Err(Error { kind: ErrorKind::NotFound, .. }) => Ok(None),
            content => content.map(Some),
        }
    }

    pub fn is_known(&self) -> bool {
        self.shared_as.as_ref().is_some_and(|file| self.tools.knows(file))
    }

    pub fn see(&self, content: &[u8]) {
        self.shared_as.iter().for_each(|file| self.tools.see(file, content));
    }

    pub async fn has_unseen_change(&self, content: &[u8]) -> bool {
        let Some(file) = &self.shared_as else { return false };
        self.tools.has_unseen_change(file, content).await
    }

    pub async fn write(&self, context: &Context<'_>, tool: &str, content: Bytes) -> Result<Answer> {
        let action = self.tools.action(context, self.label(tool));
        let written =
            self.tools.sandbox.write(&action, &self.located, byte_stream(content)).await?;
        let steps = Vec::from_iter(written.step);
        self.tools.remember(|state| state.own(&steps));
        Ok(Answer { steps, notes: written.notes, ..Answer::default() })
    }

    pub fn label(&self, tool: &str) -> String {
        format!("{tool} {}", self.name().display())
    }
}

impl Toolbox {
    pub(super) async fn read(&self, path: &Path, limit: usize) -> Result<Vec<u8>> {
        let (mut pieces, mut bytes) = (self.sandbox.read(path).await?, Vec::new());
        while let Some(piece) = pieces.try_next().await? {
            bytes.extend_from_slice(&piece);
            if bytes.len() > limit {
                return Err(ErrorKind::Limit
                    .error(format!("the file is larger than {} MiB", limit >> 20))
                    .hint("use search, or the shell: sed, head or tail"));
            }
        }
        Ok(bytes)
    }
}
