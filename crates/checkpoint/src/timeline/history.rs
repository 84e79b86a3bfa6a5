//! A timeline as a [`History`].

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use sandbar_core::{
    DiffQuery, Entry, EntryKind, ErrorKind, FileDiff, History, LogQuery, Result, Rewind,
    RewindOptions, Rewound, Step, text,
};

use super::{Recorder, Timeline, select::Standing};
use crate::{state::Scope, store::Stored};

const MAX_NAME: usize = 200;

#[async_trait]
impl History for Timeline {
    async fn checkpoint(&self, name: Option<&str>) -> Result<Entry> {
        let name = name.map(str::to_owned);
        self.off_thread(move |recorder| recorder.checkpoint(name)).await
    }

    async fn log(&self, query: &LogQuery) -> Result<Vec<Entry>> {
        let query = query.clone();
        self.off_thread(move |recorder| recorder.log(&query)).await
    }

    async fn entry(&self, checkpoint: &str) -> Result<Entry> {
        let checkpoint = checkpoint.to_owned();
        self.off_thread(move |recorder| {
            let standing = recorder.archive.find_standing(&checkpoint)?;
            recorder.describe(&standing, &Scope::all(), Step::MAX_FILES)
        })
        .await
    }

    async fn diff(&self, query: &DiffQuery) -> Result<BoxStream<'static, Result<FileDiff>>> {
        let query = query.clone();
        let patches = self.off_thread(move |recorder| recorder.diff(&query)).await?;
        let batches = stream::unfold(Some(patches), |patches| async {
            let mut patches = patches?;
            match blocking(move || Ok((patches.next_batch()?, patches))).await {
                Ok((batch, _)) if batch.is_empty() => None,
                Ok((batch, patches)) => Some((batch.into_iter().map(Ok).collect(), Some(patches))),
                Err(error) => Some((vec![Err(error)], None)),
            }
        });
        Ok(batches.flat_map(stream::iter).boxed())
    }

    async fn rewind(&self, rewind: &Rewind, options: &RewindOptions) -> Result<Rewound> {
        let (rewind, options) = (rewind.clone(), options.clone());
        self.off_thread(move |recorder| recorder.rewind(&rewind, &options)).await
    }
}

impl Timeline {
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Recorder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let timeline = self.clone();
        blocking(move || timeline.with(work)).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| ErrorKind::Io.error(format!("a checkpoint task failed: {error}")))?
}

impl Recorder {
    fn checkpoint(&mut self, name: Option<String>) -> Result<Entry> {
        if let Some(name) = &name {
            self.check_name(name)?;
        }
        let state = self.record_present()?;
        let entry = Stored::new(EntryKind::Manual, name.unwrap_or_default(), Some(state), state);
        Ok(self.commit(entry)?.to_entry())
    }

    fn check_name(&self, name: &str) -> Result<()> {
        let shown = text::one_line(name);
        if name.trim().is_empty() || name.len() > MAX_NAME || shown != name {
            return Err(ErrorKind::Usage.error(format!(
                "a checkpoint's name must have 1 to {MAX_NAME} bytes and no control characters"
            )));
        }
        match self.archive.find(name) {
            Ok(other) if other.label == name || other.id.as_str() == name => {
                Err(ErrorKind::Conflict
                    .error(format!("the checkpoint {} is called {shown} already", other.id))
                    .hint("choose another name"))
            }
            _ => Ok(()),
        }
    }

    fn log(&self, query: &LogQuery) -> Result<Vec<Entry>> {
        let scope = Scope::parse(&query.paths)?;
        let mut found = Vec::new();
        for standing in self.archive.standings() {
            let standing = standing?;
            let entry = &standing.entry;
            if query.limit == Some(found.len()) || query.since.is_some_and(|it| entry.time < it) {
                break;
            }
            if scope.is_all() || self.archive.touches(entry, &scope)? {
                found.push(self.describe(&standing, &scope, query.files)?);
            }
        }
        Ok(found)
    }

    fn describe(&self, standing: &Standing, scope: &Scope, max_files: usize) -> Result<Entry> {
        let files = match standing.entry.files(&self.archive.objects, scope, max_files) {
            // The log is needed most when there is damage to get around.
            Err(error) if error.kind == ErrorKind::Corrupt => Vec::new(),
            files => files?,
        };
        Ok(Entry { files, undone: standing.is_undone, ..standing.entry.to_entry() })
    }
}
