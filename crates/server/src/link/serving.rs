//! Serves a sandbox and its tree on one link, over whatever connection its client last made.

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::StreamExt;
use sandbar::{Action, Command, ErrorKind, OutputStream, Result, Sandbox};
use sandbar_api::{
    Failure,
    around::{self, Around},
    away::Host,
    line::{self, Connection},
    link,
    resumable::Resumable,
};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::table::InUse;

/// How long a client has to hear that its link was ended from here.
const FAREWELL: Duration = Duration::from_millis(200);

pub struct Serving {
    sandbox: InUse,
    host: Host,
    lease: Duration,
}

impl Serving {
    pub fn new(sandbox: InUse, private: PathBuf, lease: Duration) -> Result<Self> {
        let tree = sandbox.tree().ok_or_else(|| {
            ErrorKind::Conflict
                .error(format!("another process keeps {}", sandbox.record.id))
                .hint("stop it on the server, and try again")
        })?;
        Ok(Self { sandbox, host: Host::new(tree, private), lease })
    }

    /// Runs until the client closes the link, the lease runs out, the sandbox stops, or `close`.
    pub async fn run(self, connections: mpsc::Receiver<Connection>, close: &CancellationToken) {
        let Self { sandbox, host, lease } = self;
        let (stream, near) = Resumable::new(lease);
        let router = host.router(around::wrap(sandbox.sandbox.clone(), Turns(sandbox.clone())));
        let serve = async {
            tokio::select! {
                () = link::serve(near, router) => {}
                () = sandbox.stopped() => {}
                () = close.cancelled() => {}
            }
        };
        let mut carry = Box::pin(line::answer(stream, connections));
        if tokio::select! { () = serve => true, () = &mut carry => false } {
            drop(timeout(FAREWELL, &mut carry).await);
        }
        drop(carry);
        host.finish().await;
    }
}

/// Holds a link's commands to the operator's limit on how many run at once.
struct Turns(InUse);

#[async_trait]
impl Around for Turns {
    async fn spawn(
        &self,
        inner: &Arc<dyn Sandbox>,
        action: &Action,
        command: &Command,
    ) -> Result<OutputStream> {
        let turn = self.0.turn().map_err(|problem| Failure::from(problem).error)?;
        let output = inner.spawn(action, command).await?;
        if !command.detach {
            return Ok(output.map(move |piece| (piece, &turn).0).boxed());
        }
        let (inner, id) = (inner.clone(), action.id.clone());
        tokio::spawn(async move { drop((inner.wait(&id).await, turn)) });
        Ok(output)
    }
}
