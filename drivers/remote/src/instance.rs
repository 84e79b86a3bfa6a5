//! A sandbox on a server, from its start to its stop.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use sandbar_api::{
    GuestLink,
    away::{Away, Terms},
    lease::{self, Afterwards},
    line::{Connection, Line, Redial},
};
use sandbar_confine::{Host, Luggage};
use sandbar_core::{
    ActionId, Error, ErrorKind, Instance, Launch, Limits, Result, Sandbox, SandboxId, SandboxSpec,
    Tree, text,
};
use tokio::time::timeout;

use crate::{
    receipt::Receipt,
    server::{START_TIME, Server},
};

pub struct Running {
    server: Server,
    receipt: Receipt,
    state_dir: PathBuf,
    line: Line,
    link: GuestLink,
    away: Away,
}

pub async fn start(launch: &Launch, server: Server, earlier: Option<Receipt>) -> Result<Running> {
    let Launch { spec, state_dir, reporter, .. } = launch;
    let (luggage, lease) = (Luggage::pack(launch, &Host::current())?, lease::chosen()?);
    let afterwards = match (&spec.provider_id, launch.kept) {
        (Some(_), _) => Afterwards::Leave,
        (None, true) => Afterwards::Stop,
        (None, false) => Afterwards::Remove,
    };
    let open = async |sandbox: SandboxId| {
        let request = lease::Request {
            link: ActionId::random(),
            resume: false,
            seconds: lease.as_secs(),
            afterwards,
        };
        let late = |_| ErrorKind::Sandbox.error(format!("{} does not answer", server.address));
        let first =
            timeout(START_TIME, server.connect(&sandbox, &request)).await.map_err(late)??;
        let (receipt, request) = (
            Receipt::new(&server, sandbox.clone(), afterwards),
            lease::Request { resume: true, ..request },
        );
        let way = WayBack { server: server.clone(), sandbox, request };
        let (line, stream) = Line::call(Box::new(first), way, lease, reporter);
        Result::<_>::Ok((line, GuestLink::over(stream).await?, receipt))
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
    let (line, link, receipt) = opened.map_err(as_failure_to_start)?;
    receipt.save(state_dir)?;
    let away = Away::open(link.client(), Terms::of(launch, luggage.env));
    away.furnish(luggage.files).await;
    Ok(Running { server, receipt, state_dir: state_dir.clone(), line, link, away })
}

struct WayBack {
    server: Server,
    sandbox: SandboxId,
    request: lease::Request,
}

#[async_trait]
impl Redial for WayBack {
    fn peer(&self) -> String {
        self.server.address.to_string()
    }

    async fn redial(&self) -> Result<Connection> {
        Ok(Box::new(self.server.connect(&self.sandbox, &self.request).await?))
    }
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
        self.link.ended().await;
    }

    /// A server that cannot be reached does all this itself when the lease is over.
    async fn stop(&self) -> Result<()> {
        let (is_there, sandbox) = (self.line.close(&self.link).await, &self.receipt.sandbox);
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
