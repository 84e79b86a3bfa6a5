//! Makes sandboxes, and keeps a few plain ones started ahead so that a client need not wait.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use sandbar::{
    Action, Command, Error, ErrorKind, Handle, Record, Result, Sandbar, SandboxSpec, Upkeep,
};
use tokio::sync::Notify;

use super::{InUse, Table, blocking, notes::Notes};
use crate::{
    problem::{Problem, Reply},
    wording,
};

/// The driver of the spares. The others are too costly to keep waiting, or start at once.
const SPARE_DRIVER: &str = "local";
/// A new sandbox's first command comes at once, and should have the processor to itself.
const BEFORE_REFILL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Making {
    under_way: AtomicUsize,
    spares: Mutex<Vec<Handle>>,
    wanted: Notify,
}

/// What a new sandbox works on.
pub enum Origin {
    /// An empty directory, which goes when the sandbox does.
    Empty,
    /// One of the host's directories.
    Directory(PathBuf),
    /// A copy of another sandbox's workspace: as it is, or as it was at a checkpoint.
    Fork(Box<Record>),
}

/// Counts a sandbox that is not yet in the table.
struct Place(Arc<Table>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.making.under_way.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Table {
    /// Makes and starts a sandbox, if the policy allows it.
    pub async fn create(
        self: &Arc<Self>,
        origin: Origin,
        spec: SandboxSpec,
        upkeep: Upkeep,
    ) -> Reply<InUse> {
        let (spec, upkeep) =
            (self.policy.complete(spec), Upkeep { kept: true, served: true, ..upkeep });
        self.policy.check(&spec)?;
        let place = self.find_place().await?;
        let made = self.to_the_end(async move {
            let (table, name) = (&place.0, upkeep.name.clone());
            let notes = Notes::default();
            let started = table.start(notes.hear(&table.sandbar), origin, spec, upkeep).await;
            let handle = started.map_err(|error| match name {
                // The library's words would name a sandbox that may be the operator's own.
                Some(name) if error.kind == ErrorKind::Conflict => {
                    error.kind.error(format!("the name {name} is taken"))
                }
                // These are about the client's choices, and name them.
                _ if matches!(error.kind, ErrorKind::Usage | ErrorKind::Unsupported) => {
                    Error { message: wording::advice(&error.message), ..error }
                }
                _ => error,
            })?;
            Ok(table.install(&table.slot(&handle.record.id), handle, notes))
        });
        Ok(made.await?)
    }

    async fn find_place(self: &Arc<Self>) -> Reply<Place> {
        let max = self.policy.max_sandboxes;
        let take = || {
            let slots = self.slots.lock();
            (slots.len() + self.making.under_way.load(Ordering::SeqCst) < max).then(|| {
                self.making.under_way.fetch_add(1, Ordering::SeqCst);
                Place(self.clone())
            })
        };
        if let Some(place) = take() {
            return Ok(place);
        }
        // Some may have expired, or been removed by hand.
        self.list().await?;
        let error =
            || ErrorKind::Limit.error(format!("the server has its limit of {max} sandboxes"));
        take().ok_or_else(|| Problem::too_many(error().hint("remove one")))
    }

    async fn start(
        &self,
        sandbar: Sandbar,
        origin: Origin,
        spec: SandboxSpec,
        upkeep: Upkeep,
    ) -> Result<Handle> {
        match origin {
            Origin::Empty => match self.take_spare(&spec, &upkeep).await {
                Some(spare) => Ok(spare),
                None => sandbar.start_empty(spec, upkeep).await,
            },
            Origin::Directory(path) => {
                self.policy.check_path(&path)?;
                let finder = sandbar.clone();
                let workspace = blocking(move || finder.workspace(&path)).await?;
                self.policy.check_workspace(&workspace)?;
                let called_off = self.closing.cancelled();
                sandbar.start(workspace, spec, upkeep, None, called_off).await
            }
            Origin::Fork(parent) => sandbar.fork_here(&parent, spec, upkeep).await,
        }
    }

    fn spare_spec(&self) -> SandboxSpec {
        self.policy
            .complete(SandboxSpec { driver: Some(SPARE_DRIVER.into()), ..Default::default() })
    }

    /// A spare becomes the client's at the moment when its record says that it is kept.
    async fn take_spare(&self, spec: &SandboxSpec, upkeep: &Upkeep) -> Option<Handle> {
        let driver = spec.driver.clone().or_else(|| Some(SPARE_DRIVER.into()));
        let is_plain = SandboxSpec { driver, ..spec.clone() } == self.spare_spec();
        if !is_plain || upkeep.name.is_some() || !upkeep.skip.is_empty() {
            return None;
        }
        self.making.wanted.notify_one();
        let mut spare = self.making.spares.lock().pop()?;
        let keeper = spare.keeper()?.clone();
        let (adopter, upkeep) = (keeper.clone(), upkeep.clone());
        let adopt = blocking(move || {
            adopter.update(|record| {
                (record.upkeep, record.created) = (upkeep, Timestamp::now());
                record.last_used = Some(record.created);
            })
        });
        if keeper.ended().now_or_never().is_some() || adopt.await.is_err() {
            drop(keeper.update(|record| record.upkeep.kept = false));
            drop(spare.stop().await);
            return None;
        }
        spare.record = keeper.record();
        Some(spare)
    }

    /// Until it is taken a spare is not kept, so it goes when it stops, and is swept after a crash.
    pub(super) async fn keep_spares(self: Arc<Self>) {
        let (spec, spares) = (self.spare_spec(), &self.making.spares);
        let wanted = if self.policy.check(&spec).is_ok() { self.policy.spares } else { 0 };
        loop {
            while spares.lock().len() < wanted && !self.closing.is_cancelled() {
                let upkeep = Upkeep { served: true, ..Upkeep::default() };
                match self.sandbar.start_empty(spec.clone(), upkeep).await {
                    Ok(spare) => {
                        warm(&spare).await;
                        spares.lock().push(spare);
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot start a spare sandbox");
                        break;
                    }
                }
            }
            if self.closing.run_until_cancelled(self.making.wanted.notified()).await.is_none() {
                break;
            }
            tokio::time::sleep(BEFORE_REFILL).await;
        }
        let left = std::mem::take(&mut *spares.lock());
        futures::future::join_all(left.iter().map(Handle::stop)).await;
    }
}

/// A sandbox's first command starts a reaper, and its second the watcher. These leave no entry.
async fn warm(spare: &Handle) {
    for _ in 0..2 {
        drop(spare.run(&Action::new("true"), &Command::argv(["true"])).await);
    }
}
