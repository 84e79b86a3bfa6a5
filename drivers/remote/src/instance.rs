//! A sandbox on a server, from its start to its stop.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use sandbar_api::{
    away::{Away, Terms},
    lease::Afterwards,
};
use sandbar_confine::{Host, Luggage};
use sandbar_core::{
    Error, ErrorKind, Instance, Launch, Limits, Result, Sandbox, SandboxId, SandboxSpec, Tree, text,
};

use crate::{
    link::{self, Link},
    receipt::Receipt,
    server::Server,
};

pub struct Running {
    server: Server,
    receipt: Receipt,
    state_dir: PathBuf,
    link: Link,
    away: Away,
}

pub async fn start(launch: &Launch, server: Server, earlier: Option<Receipt>) -> Result<Running> {
    let Launch { spec, state_dir, reporter, .. } = launch;
    let (luggage, seconds) = (Luggage::pack(launch, &Host::current())?, link::lease_seconds()?);
    let afterwards = match (&spec.provider_id, launch.kept) {
        (Some(_), _) => Afterwards::Leave,
        (None, true) => Afterwards::Stop,
        (None, false) => Afterwards::Remove,
    };
    let open = async |sandbox: SandboxId| {
        let link = Link::open(&server, &sandbox, afterwards, seconds, reporter).await?;
        Result::<_>::Ok((link, Receipt::new(&server, sandbox, afterwards)))
    };
    let create = async || {
        let sandbox = server.create(launch).await?;
        Receipt::new(&server, sandbox.clone(), afterwards).save(state_dir)?;
        open(sandbox).await
    };
    let opened = match (&spec.provider_id, earlier) {
        (Some(wanted), _) => open(attachable(spec, wanted)?).await,
        (None, None) => create().await,
        (None, Some(earlier)) => match open(earlier.sandbox).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                reporter.note(format!(
                    "{} no longer has {}, so it is made anew from its last finished action; \
                     what it had outside the workspace is gone",
                    server.address, launch.id
                ));
                create().await
            }
            opened => opened,
        },
    };
    let (link, receipt) = opened.map_err(as_failure_to_start)?;
    receipt.save(state_dir)?;
    let away = Away::open(link.guest.client(), Terms::of(launch, luggage.env));
    away.furnish(luggage.files).await;
    Ok(Running { server, receipt, state_dir: state_dir.clone(), link, away })
}

fn attachable(spec: &SandboxSpec, wanted: &str) -> Result<SandboxId> {
    if spec.image.is_some() || spec.remote_driver.is_some() || spec.limits != Limits::default() {
        return Err(ErrorKind::Usage
            .error("a sandbox made elsewhere has its own driver, image and limits")
            .hint("leave out --remote-driver, --image, --memory, --cpus and --pids"));
    }
    wanted.parse().map_err(|_| {
        let wanted = text::one_line(wanted);
        ErrorKind::Usage.error(format!("\"{wanted:.80}\" is not a sandbox's id or name"))
    })
}

/// The server must not choose how this process exits.
fn as_failure_to_start(error: Error) -> Error {
    error.with_kind(ErrorKind::Sandbox)
}

#[async_trait]
impl Instance for Running {
    fn sandbox(&self) -> Arc<dyn Sandbox> {
        self.away.sandbox()
    }

    fn tree(&self) -> Option<Box<dyn Tree>> {
        Some(self.away.tree())
    }

    fn provider_id(&self) -> Option<String> {
        Some(self.receipt.sandbox.to_string())
    }

    async fn limits_reached(&self) -> Vec<String> {
        self.away.take_notes()
    }

    async fn ended(&self) {
        self.link.guest.ended().await;
    }

    /// A server that cannot be reached does all this itself when the lease is over.
    async fn stop(&self) -> Result<()> {
        let (is_there, sandbox) = (self.link.close().await, &self.receipt.sandbox);
        let stopped = match self.receipt.afterwards {
            Afterwards::Stop if is_there => self.server.stop(sandbox).await,
            Afterwards::Remove if is_there => self.server.remove(sandbox).await,
            _ => Ok(()),
        };
        if self.receipt.afterwards == Afterwards::Remove {
            Receipt::remove(&self.state_dir);
        }
        stopped
            .unwrap_or_else(|error| tracing::debug!(%error, "the server did not confirm the stop"));
        Ok(())
    }
}
