//! One sandbox from its start to its stop, and who is using it meanwhile.

use std::{ops::Deref, sync::Arc, time::Duration};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::request::Parts,
};
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use sandbar::{ErrorKind, Handle};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{notes::Notes, stdins::Stdins};
use crate::{
    Shared,
    problem::{Problem, Reply},
};

/// How long a guest has to say whether it has processes.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Run {
    pub handle: Handle,
    /// Says that the table has let go of it.
    pub over: CancellationToken,
    max_commands: usize,
    turns: Arc<Semaphore>,
    stdins: Stdins,
    notes: Notes,
    /// How many use it, and when the last one left.
    users: Mutex<(usize, Instant)>,
}

impl Run {
    pub fn new(handle: Handle, notes: Notes, max_commands: usize) -> Self {
        Self {
            handle,
            over: CancellationToken::new(),
            max_commands,
            turns: Arc::new(Semaphore::new(max_commands)),
            stdins: Stdins::default(),
            notes,
            users: Mutex::new((0, Instant::now())),
        }
    }

    pub fn commands(&self) -> usize {
        self.max_commands - self.turns.available_permits()
    }

    /// How much longer it must go unused to count as idle.
    pub fn until_idle(&self) -> Duration {
        let idle_timeout = self.handle.record.upkeep.idle_timeout;
        match *self.users.lock() {
            (0, left) => idle_timeout.saturating_sub(left.elapsed()),
            _ => idle_timeout,
        }
    }

    /// Waits until it has had no user for its idle timeout, and has no process.
    pub async fn idle(&self) {
        loop {
            sleep(self.until_idle()).await;
            if self.until_idle().is_zero() {
                match timeout(PATIENCE, self.handle.processes()).await {
                    Ok(Ok(processes)) if processes.iter().any(|process| process.running) => {
                        self.users.lock().1 = Instant::now();
                    }
                    _ => return,
                }
            }
        }
    }

    /// Waits until its guest has gone. Of another process's sandbox, this never hears.
    pub async fn ended(&self) {
        match self.handle.keeper() {
            Some(keeper) => keeper.ended().await,
            None => std::future::pending().await,
        }
    }
}

/// A running sandbox, which does not go idle while this lives. As an extractor, it is the one that
/// the path's `{id}` names, started if it was stopped.
pub struct InUse(Arc<Run>);

impl InUse {
    pub(super) fn new(run: &Arc<Run>) -> Self {
        run.users.lock().0 += 1;
        Self(run.clone())
    }

    /// Another process may have stopped a sandbox that it kept, and only a call can tell.
    pub(super) async fn still_runs(&self) -> bool {
        self.keeper().is_some() || self.processes().await.is_ok()
    }

    /// Keeps the sandbox in use until a stream is dropped.
    pub fn hold<T: 'static>(
        &self,
        stream: impl futures::Stream<Item = T> + Send + 'static,
    ) -> BoxStream<'static, T> {
        let this = self.clone();
        stream.map(move |item| (item, &this).0).boxed()
    }

    /// The right to run one more command, for as long as it is held.
    pub fn turn(&self) -> Reply<OwnedSemaphorePermit> {
        self.0.turns.clone().try_acquire_owned().map_err(|_| {
            let (id, max) = (&self.record.id, self.0.max_commands);
            let error = ErrorKind::Limit.error(format!("{id} already runs {max} commands or jobs"));
            Problem::too_many(error.hint("wait for one, or end one"))
        })
    }

    /// Waits until the sandbox has stopped, or the table has let go of it.
    pub async fn stopped(&self) {
        self.0.over.run_until_cancelled(self.0.ended()).await;
    }

    pub fn stdins(&self) -> &Stdins {
        &self.0.stdins
    }

    pub fn notes(&self) -> &Notes {
        &self.0.notes
    }
}

impl Clone for InUse {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut users = self.0.users.lock();
        *users = (users.0 - 1, Instant::now());
    }
}

impl Deref for InUse {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0.handle
    }
}

impl FromRequestParts<Shared> for InUse {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, server: &Shared) -> Reply<Self> {
        let parts = RawPathParams::from_request_parts(request, server).await;
        let parts = parts.map_err(|rejection| ErrorKind::Usage.error(rejection))?;
        let id = parts.iter().find_map(|(name, value)| (name == "id").then_some(value));
        Ok(server.table.open(id.unwrap_or_default()).await?)
    }
}
