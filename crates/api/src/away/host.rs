//! The far side: it serves a sandbox and its tree, and reports what each action has changed.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use axum::{Router, body::Body, extract::State, routing::post};
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use sandbar_core::{
    Action, ActionId, Command, Exit, Output, OutputStream, Result, Sandbox, Tree, Written,
};
use tokio::task::spawn_blocking;

use super::{
    files,
    messages::{Ask, EDITS, FILES, Outbox, REPORTS},
    rewrite,
    scans::{Scans, With},
};
use crate::{around, frames, routes};

/// A tree, as it is served on one link.
#[derive(Clone)]
pub struct Host(pub(super) Arc<Far>);

pub struct Far {
    pub scans: RwLock<Scans>,
    activity: Arc<Mutex<Activity>>,
    /// A directory in which an upload can wait until all of it has come.
    pub spool: PathBuf,
}

/// What may be changing the workspace.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub begun: u64,
    pub open: u64,
    /// When the last quiet ended.
    pub since: Timestamp,
}

impl Host {
    /// Serves `tree`. An upload waits in the directory `spool` until all of it has come.
    pub fn new(tree: Box<dyn Tree>, spool: PathBuf) -> Self {
        let activity = Arc::<Mutex<Activity>>::default();
        let scans = RwLock::new(Scans::new(tree, activity.clone()));
        Self(Arc::new(Far { scans, activity, spool }))
    }

    /// The routes of the tree, and of the sandbox that works on it.
    pub fn router(&self, sandbox: Arc<dyn Sandbox>) -> Router {
        Router::new()
            .route(REPORTS, post(reports))
            .route(FILES, post(files::send))
            .route(EDITS, post(rewrite::receive))
            .with_state(self.clone())
            .merge(routes::sandbox(around::wrap(sandbox, self.clone())))
    }

    /// Keeps what the scans have seen for the next link. Call it when this one has ended.
    pub async fn finish(self) {
        drop(spawn_blocking(move || self.0.scans.write().finish()).await);
    }

    pub(super) fn begin(&self, command: Option<(Arc<dyn Sandbox>, ActionId)>) -> Act {
        let mut activity = self.0.activity.lock();
        if activity.open == 0 {
            activity.since = Timestamp::now();
        }
        activity.begun += 1;
        activity.open += 1;
        Act { host: Some(self.clone()), command }
    }

    async fn end(self, with: With) {
        self.0.activity.lock().open -= 1;
        drop(spawn_blocking(move || self.0.scans.write().volunteer(with)).await);
    }
}

/// An open action. If it is dropped, it ends once the processes of its command have.
pub struct Act {
    host: Option<Host>,
    command: Option<(Arc<dyn Sandbox>, ActionId)>,
}

impl Act {
    /// Returns when what it changed is on its way to the near side.
    pub async fn end(mut self, with: With) {
        if let Some(host) = self.host.take() {
            host.end(with).await;
        }
    }
}

impl Drop for Act {
    fn drop(&mut self) {
        let (Some(host), command) = (self.host.take(), self.command.take()) else { return };
        tokio::spawn(async move {
            if let Some((sandbox, id)) = command {
                drop(sandbox.wait(&id).await);
            }
            host.end(With::Bytes).await;
        });
    }
}

#[async_trait]
impl around::Around for Host {
    async fn spawn(
        &self,
        inner: &Arc<dyn Sandbox>,
        action: &Action,
        command: &Command,
    ) -> Result<OutputStream> {
        let act = self.begin(Some((inner.clone(), action.id.clone())));
        let output = inner.spawn(action, command).await?;
        let pieces = stream::unfold((output, Some(act)), async |(mut output, mut act)| {
            let piece = output.next().await?;
            let is_over = matches!(piece, Ok(Output::Exit(Exit { lingers: false, .. })));
            if let Some(act) = act.take_if(|_| is_over) {
                act.end(With::Bytes).await;
            }
            Some((piece, (output, act)))
        });
        Ok(pieces.boxed())
    }

    async fn edit(&self, write: BoxFuture<'_, Result<Written>>) -> Result<Written> {
        let act = self.begin(None);
        let written = write.await;
        act.end(With::Bytes).await;
        written
    }
}

async fn reports(State(host): State<Host>, asks: Body) -> Body {
    let ((outbox, reports), mut asks) = (Outbox::new(), frames::from_body::<Ask>(asks));
    tokio::spawn(async move {
        let far = host.0.clone();
        drop(spawn_blocking(move || far.scans.write().report_to(outbox)).await);
        while let Ok(Some(ask)) = asks.try_next().await {
            let far = host.0.clone();
            drop(spawn_blocking(move || far.scans.write().answer(ask)).await);
        }
    });
    frames::to_body(reports)
}
