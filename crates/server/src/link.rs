//! The route by which the remote driver's keeper reaches a sandbox, and the leases on those links.

mod serving;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use sandbar::{ActionId, ErrorKind, Record, Result, SandboxId};
use sandbar_api::{
    lease::{self, Afterwards},
    line::Connection,
    link::VERSION,
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::serving::Serving;
use crate::{
    Shared,
    problem::{Problem, Reply},
    table::Table,
};

/// The most links to one sandbox.
const MAX_LINKS: usize = 16;
/// In a sandbox's own directory, it says that the sandbox must not outlast its link.
const ONE_OFF: &str = "one-off";

#[derive(Default)]
pub struct Links {
    open: Mutex<HashMap<ActionId, Link>>,
    /// The sandboxes that were made for a link, and have had none.
    awaited: Mutex<HashSet<SandboxId>>,
}

#[derive(Clone)]
struct Link {
    sandbox: SandboxId,
    is_owner: bool,
    connections: mpsc::Sender<Connection>,
    close: CancellationToken,
    /// Says that it has ended, and that all has been done that follows on that.
    done: CancellationToken,
}

impl Links {
    /// Removes a new sandbox unless a link to it comes within a lease.
    pub fn expect(&self, server: &Shared, id: &SandboxId) {
        self.awaited.lock().insert(id.clone());
        let (server, id) = (server.clone(), id.clone());
        tokio::spawn(async move {
            tokio::time::sleep(lease::DEFAULT).await;
            if server.links.awaited.lock().remove(&id) {
                drop(server.table.remove(id.as_str()).await);
            }
        });
    }

    /// Removes the one-off sandboxes whose links went with an earlier server.
    pub async fn sweep(table: &Arc<Table>) -> Result<()> {
        for record in table.list().await? {
            let is_one_off =
                record.spec.linked && table.sandbar.directory(&record.id).join(ONE_OFF).exists();
            if is_one_off && !table.sandbar.is_running(&record.id) {
                drop(table.remove(record.id.as_str()).await);
            }
        }
        Ok(())
    }

    pub async fn close_all(&self) {
        self.close(|_| true).await;
    }

    async fn close(&self, which: impl Fn(&Link) -> bool) {
        let links: Vec<Link> = self.open.lock().values().filter(|it| which(it)).cloned().collect();
        links.iter().for_each(|link| link.close.cancel());
        for link in links {
            link.done.cancelled().await;
        }
    }
}

pub fn router() -> Router<Shared> {
    Router::new().route("/v1/sandboxes/{id}/link", get(upgrade))
}

async fn upgrade(
    State(server): State<Shared>,
    Path(wanted): Path<String>,
    mut request: Request,
) -> Reply<Response> {
    check_protocol(request.headers())?;
    let Query(asked) = Query::<lease::Request>::try_from_uri(request.uri())
        .map_err(|rejection| ErrorKind::Usage.error(rejection))?;
    let connections = match asked.resume {
        true => server.links.open.lock().get(&asked.link).map(|link| link.connections.clone()),
        false => Some(open(&server, server.table.find(&wanted).await?, asked).await?),
    };
    let connections = connections.filter(|it| !it.is_closed());
    let connections = connections
        .ok_or_else(|| ErrorKind::NotFound.error("the sandbox has stopped meanwhile"))?;
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        connections.send(Box::new(TokioIo::new(upgrade.await.ok()?))).await.ok()
    });
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, lease::PROTOCOL)];
    let version = [(lease::VERSION_HEADER, VERSION.to_string())];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers, version).into_response())
}

fn check_protocol(headers: &HeaderMap) -> Result<()> {
    if headers.get(header::UPGRADE).is_none_or(|protocol| protocol != lease::PROTOCOL) {
        return Err(ErrorKind::Usage
            .error(format!("a link needs the header `Upgrade: {}`", lease::PROTOCOL))
            .hint("have any proxy on the way pass upgrades on, as for WebSockets"));
    }
    if headers.get(lease::VERSION_HEADER).is_none_or(|version| *version != VERSION.to_string()) {
        return Err(ErrorKind::Unsupported
            .error(format!("this is Sandbar {}, whose links differ", env!("CARGO_PKG_VERSION")))
            .hint("run the same version on both machines"));
    }
    Ok(())
}

/// Starts to serve a new link, and returns where its connections go.
async fn open(
    server: &Shared,
    record: Record,
    asked: lease::Request,
) -> Reply<mpsc::Sender<Connection>> {
    let (links, id, is_owner) = (&server.links, &record.id, asked.afterwards != Afterwards::Leave);
    if is_owner && !record.spec.linked {
        return Err(ErrorKind::Usage.error(format!("{id} was not made for a link")).into());
    }
    if is_owner {
        // Its keeper has started anew, and nothing of the last one's may run on.
        links.close(|link| link.is_owner && link.sandbox == *id).await;
    }
    let private = server.table.sandbar.directory(id);
    if asked.afterwards == Afterwards::Remove {
        std::fs::write(private.join(ONE_OFF), "").map_err(sandbar::Error::from)?;
    }
    let lease = Duration::from_secs(asked.seconds).min(lease::LONGEST);
    let serving = Serving::new(server.table.open(id.as_str()).await?, private, lease)?;

    let (connections, incoming) = mpsc::channel(1);
    let [close, done] = std::array::from_fn(|_| CancellationToken::new());
    let link = Link { sandbox: id.clone(), is_owner, connections, close, done };
    let mut open = links.open.lock();
    if open.contains_key(&asked.link)
        || open.values().filter(|it| it.sandbox == *id).count() >= MAX_LINKS
    {
        return Err(Problem::too_many(ErrorKind::Limit.error(format!("{id} has too many links"))));
    }
    open.insert(asked.link.clone(), link.clone());
    links.awaited.lock().remove(id);
    let (server, Link { sandbox, connections, close, done, .. }) = (server.clone(), link);
    tokio::spawn(async move {
        let _done = done.drop_guard();
        serving.run(incoming, &close).await;
        let left = match asked.afterwards {
            Afterwards::Remove => server.table.remove(sandbox.as_str()).await,
            Afterwards::Stop => server.table.stop(sandbox.as_str()).await.map(drop),
            Afterwards::Leave => Ok(()),
        };
        tracing::info!(%sandbox, error = left.err().map(|it| it.message), "a link ended");
        server.links.open.lock().remove(&asked.link);
    });
    Ok(connections)
}
