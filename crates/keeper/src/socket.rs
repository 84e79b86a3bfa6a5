//! A keeper's Unix socket, by which other processes use its sandbox.

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use axum::{Json, Router, extract::State, routing::post};
use sandbar_api::{Client, Reply, link, routes};
use sandbar_core::{Context, ErrorKind, Host, PortMap, Result, SandboxId};
use tokio::{
    net::{UnixListener, UnixStream},
    time::Instant,
};

use crate::{Answer, Controls, Keeper, Record, Registry};

/// Asked for; the kernel gives no more than it allows.
const SEND_BUFFER: usize = 1 << 20;
/// How long a keeper has to greet. One that was suspended never does.
const PATIENCE: Duration = Duration::from_secs(10);

/// A socket's path holds 107 bytes, so it is reached through its open directory.
fn path_in(directory: &File) -> PathBuf {
    format!("/proc/self/fd/{}/keeper.sock", directory.as_raw_fd()).into()
}

pub(crate) fn bind(directory: &Path) -> Result<UnixListener> {
    let directory = File::open(directory)?;
    let _ = fs::remove_file(path_in(&directory));
    UnixListener::bind(path_in(&directory)).context(|| "cannot make the keeper's socket")
}

pub(crate) async fn serve(listener: UnixListener, keeper: Arc<Keeper>) {
    let mut router = None;
    while let Some(accepted) = keeper.closing.run_until_cancelled(listener.accept()).await {
        let Ok((mut stream, _)) = accepted else {
            // Out of descriptors, until a client leaves.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&stream, SEND_BUFFER);
        let (router, keeper) =
            (router.get_or_insert_with(|| router_for(&keeper)).clone(), keeper.clone());
        keeper.clients.clone().spawn(async move {
            if link::greet(&mut stream, &keeper.record()).await.is_ok()
                && link::greeting::<()>(&mut stream).await.is_ok()
            {
                link::serve(stream, router).await;
            }
            *keeper.last_use.lock() = Instant::now();
        });
    }
}

fn router_for(keeper: &Arc<Keeper>) -> Router {
    Router::new()
        .route("/keeper/answer", post(answer))
        .route("/keeper/forward", post(forward))
        .route("/keeper/stop", post(stop))
        .with_state(keeper.clone())
        .merge(routes::sandbox(keeper.sandbox()))
        .merge(keeper.history().map(routes::history).unwrap_or_default())
}

async fn answer(
    keeper: State<Arc<Keeper>>,
    Json((host, answer)): Json<(Host, Answer)>,
) -> Reply<Json<()>> {
    Ok(Json(keeper.answer(&host, answer).await?))
}

async fn forward(keeper: State<Arc<Keeper>>, ports: Json<PortMap>) -> Reply<Json<u16>> {
    Ok(Json(keeper.forward(*ports).await?))
}

async fn stop(keeper: State<Arc<Keeper>>) -> Reply<Json<()>> {
    Ok(Json(keeper.stop().await?))
}

/// Connects to a sandbox's keeper, if one is listening, and hears its record.
pub async fn connect(registry: &Registry, id: &SandboxId) -> Result<Option<(Client, Record)>> {
    let connect = async {
        let directory = File::open(registry.directory(id))?;
        UnixStream::connect(path_in(&directory)).await
    };
    let mut stream = match connect.await {
        Err(cause)
            if matches!(
                cause.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
            ) =>
        {
            return Ok(None);
        }
        stream => stream.context(|| format!("cannot reach the keeper of {id}"))?,
    };
    let greeted = link::greet(&mut stream, &()).await;
    let greeting =
        tokio::time::timeout(PATIENCE, link::greeting(&mut stream)).await.map_err(|_| {
            ErrorKind::Sandbox
                .error(format!("the keeper of {id} does not answer"))
                .hint(format!("resume it if it is suspended, or: sandbar sandbox stop {id}"))
        })?;
    match greeted.and(greeting) {
        Ok(record) => {
            let (client, connection) = link::connect(stream).await?;
            tokio::spawn(connection);
            Ok(Some((client, record)))
        }
        Err(error) if error.kind == ErrorKind::Unsupported => Err(ErrorKind::Unsupported
            .error(format!("another version of Sandbar runs {id}: {error}"))
            .hint(format!("stop it, and it will start anew: sandbar sandbox stop {id}"))),
        // It stopped just now.
        Err(_) => Ok(None),
    }
}

#[async_trait]
impl Controls for Client {
    async fn answer(&self, host: &Host, answer: Answer) -> Result<()> {
        self.call("/keeper/answer", &(host, answer)).await
    }

    async fn forward(&self, ports: PortMap) -> Result<u16> {
        self.call("/keeper/forward", &ports).await
    }

    async fn stop(&self) -> Result<()> {
        self.call("/keeper/stop", &()).await
    }
}
