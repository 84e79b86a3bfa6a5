//! The file that a call names: reading it, writing it, and what the model knows of it.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::TryStreamExt;
use sandbar_core::{Error, ErrorKind, OsText, Result, Search, byte_stream};
use tokio::sync::OnceCell;

use super::{Answer, Context, Toolbox};

/// The largest file that is read or edited, which happens in memory.
const MAX_FILE: usize = 32 << 20;

pub(super) struct Target<'a> {
    tools: &'a Toolbox,
    located: PathBuf,
    shared_as: OnceCell<Option<OsText>>,
}

impl<'a> Target<'a> {
    pub fn new(tools: &'a Toolbox, path: &Path) -> Result<Self> {
        Ok(Self { tools, located: tools.locate(path)?, shared_as: OnceCell::new() })
    }

    pub fn name(&self) -> OsText {
        self.tools.in_workspace(&self.located).unwrap_or_else(|| self.located.clone()).into()
    }

    /// Its path in the workspace, past any links. Elsewhere there is nobody else to change it.
    async fn shared_as(&self) -> Option<&OsText> {
        let find = async || {
            let (path, named) = (self.located.as_path().into(), self.name());
            let search =
                Search { path, depth: Some(1), all: true, limit: Some(1), ..Search::default() };
            let hit =
                self.tools.sandbox.search(&search).await.ok().and_then(|mut it| it.hits.pop());
            // A file that was not there when the model looked is known by the name that it used.
            let is_better = |real: &OsText| self.tools.knows(real) || !self.tools.knows(&named);
            let path = hit.map(|hit| hit.path).filter(is_better).unwrap_or_else(|| self.name());
            inside(path)
        };
        self.shared_as.get_or_init(find).await.as_ref()
    }

    pub async fn read(&self) -> Result<Vec<u8>> {
        tokio::join!(self.tools.read(&self.located, MAX_FILE), self.shared_as()).0
    }

    pub async fn read_if_there(&self) -> Result<Option<Vec<u8>>> {
        match self.read().await {
            Err(Error { kind: ErrorKind::NotFound, .. }) => Ok(None),
            content => content.map(Some),
        }
    }

    pub async fn is_known(&self) -> bool {
        self.tools.knows(&self.name())
            || self.shared_as().await.is_some_and(|file| self.tools.knows(file))
    }

    pub async fn see(&self, content: &[u8]) {
        self.shared_as().await.iter().for_each(|file| self.tools.see(file, content));
    }

    pub async fn has_unseen_change(&self, content: &[u8]) -> bool {
        let Some(file) = self.shared_as().await else { return false };
        self.tools.has_unseen_change(file, content).await
    }

    pub async fn write(
        &mut self,
        context: &Context<'_>,
        tool: &str,
        content: Bytes,
    ) -> Result<Answer> {
        let action = self.tools.action(context, self.label(tool));
        let written =
            self.tools.sandbox.write(&action, &self.located, byte_stream(content)).await?;
        self.shared_as = inside(written.path).into();
        let steps = Vec::from_iter(written.step);
        self.tools.remember(|state| state.own(&steps));
        Ok(Answer { steps, notes: written.notes, ..Answer::default() })
    }

    pub fn label(&self, tool: &str) -> String {
        format!("{tool} {}", self.name().display())
    }
}

fn inside(path: OsText) -> Option<OsText> {
    (path.as_path().is_relative() && !path.as_path().starts_with("~")).then_some(path)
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
