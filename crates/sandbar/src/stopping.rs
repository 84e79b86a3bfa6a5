//! Stops and removes sandboxes, whichever process keeps them.

use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use sandbar_core::{ErrorKind, Result, SandboxId};
use sandbar_keeper::{Claim, Place, detached};

use crate::{POLL, Record, Sandbar};

/// How long a keeper has to stop before it is killed. The next command finishes what was open.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

impl Sandbar {
    /// Ends a sandbox's processes, and keeps its home and files. It works on a keeper of any version.
    pub async fn stop(&self, record: &Record) -> Result<()> {
        match self.claim(record).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(()),
            claimed => claimed.map(drop),
        }
    }

    /// Stops a sandbox and removes it. With `force`, even if it has work that is not yet applied,
    /// or its driver cannot remove its own part.
    pub async fn remove(&self, record: &Record, force: bool) -> Result<()> {
        if !force {
            self.refuse_to_lose_work(record).await?;
        }
        let claim = match self.claim(record).await {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(()),
            claim => claim?,
        };
        if force {
            return self.site.abandon(record, claim, &self.reporter).await;
        }
        // Stopping it has recorded what its last commands wrote.
        self.refuse_to_lose_work(record).await?;
        self.site.destroy(record, claim).await.map_err(|error| {
            if record.place != Place::Elsewhere {
                return error;
            }
            let first = error.hint.as_ref().map(|it| format!("{it}; or ")).unwrap_or_default();
            error.hint(format!("{first}leave it there: sandbar sandbox rm --force {}", record.id))
        })
    }

    /// Removes the stopped sandboxes that have no name and no work to apply.
    pub async fn prune(&self) -> Result<Vec<SandboxId>> {
        self.site.prune(false).await
    }

    /// Takes a sandbox from its keeper: by asking, then by SIGTERM, and at last by force.
    async fn claim(&self, record: &Record) -> Result<Claim> {
        let (id, since, mut is_signalled) = (&record.id, Instant::now(), false);
        loop {
            if let Some(claim) = self.registry.claim(&record.workspace.id, id)? {
                return Ok(claim);
            }
            let ask = async { Some(self.connect(id).await.ok()??.stop().await) };
            let asked = tokio::time::timeout(STOP_PATIENCE.saturating_sub(since.elapsed()), ask);
            if let Ok(Some(Ok(()))) = asked.await {
                continue;
            }
            let is_late = since.elapsed() > STOP_PATIENCE;
            // A holder with no socket may only be looking, or be nearly done.
            if (is_late || (!is_signalled && since.elapsed() > POLL * 100))
                && let Some(keeper) = self.registry.holder(id)
            {
                // A server has other sandboxes to keep.
                if !record.upkeep.served || detached::is_keeper(keeper) {
                    let _ = kill_process(keeper, if is_late { Signal::KILL } else { Signal::TERM });
                } else if is_late {
                    return Err(ErrorKind::Conflict
                        .error(format!("a server holds {id}, and does not let go of it"))
                        .hint(format!("try again, or stop it: kill {}", keeper.as_raw_nonzero())));
                }
                is_signalled = true;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
