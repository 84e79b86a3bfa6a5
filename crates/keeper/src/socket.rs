//! A keeper's Unix socket, by which other processes use its sandbox.
//!
//! Both ends must be of one version. So that another can take over, a detached keeper has a second
//! socket whose protocol never changes: to connect asks it to retire, and it answers `y` or `n`.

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
use sandbar_core::{Context, ErrorKind, Host, PortMap, Result, SandboxId, text};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{Instant, sleep, timeout},
};

use crate::{Answer, Controls, Keeper, Record, Registry};

/// Asked for; the kernel gives no more than it allows.
const SEND_BUFFER: usize = 1 << 20;
/// How long a keeper has to greet. One that was suspended never does.
const PATIENCE: Duration = Duration::from_secs(10);
/// The link's own version covers its framing, and this all that is said over it.
const RELEASE: &str = concat!("Sandbar ", env!("CARGO_PKG_VERSION"));

const SOCKET: &str = "keeper.sock";
const RETIRE_SOCKET: &str = "retire.sock";

/// A socket's path holds 107 bytes, so it is reached through its open directory.
fn path_in(directory: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", directory.as_raw_fd()).into()
}

pub(crate) fn bind(directory: &Path) -> Result<UnixListener> {
    bind_as(directory, SOCKET)
}

fn bind_as(directory: &Path, name: &str) -> Result<UnixListener> {
    let directory = File::open(directory)?;
    let _ = fs::remove_file(path_in(&directory, name));
    UnixListener::bind(path_in(&directory, name)).context(|| "cannot make the keeper's socket")
}

async fn dial(directory: &Path, name: &str) -> io::Result<UnixStream> {
    UnixStream::connect(path_in(&File::open(directory)?, name)).await
}

/// Waits until another version asks for the sandbox at a time when nothing uses it.
pub(crate) fn until_retired(
    directory: &Path,
    keeper: Arc<Keeper>,
) -> Result<impl Future<Output = ()> + use<>> {
    let listener = bind_as(directory, RETIRE_SOCKET)?;
    Ok(async move {
        loop {
            let Ok((mut asker, _)) = listener.accept().await else {
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let is_idle = close_if_idle(&keeper).await;
            drop(asker.write_all(if is_idle { b"y" } else { b"n" }).await);
            if is_idle {
                return;
            }
        }
    })
}

async fn close_if_idle(keeper: &Keeper) -> bool {
    // The asker has only just hung up on the first socket.
    let since = Instant::now();
    while !keeper.clients.is_empty() && since.elapsed() < Duration::from_millis(500) {
        sleep(Duration::from_millis(2)).await;
    }
    let last_use = *keeper.last_use.lock();
    let processes = keeper.sandbox().processes().await.unwrap_or_default();
    let is_idle = !processes.iter().any(|process| process.running)
        && keeper.clients.is_empty()
        && *keeper.last_use.lock() == last_use;
    if is_idle {
        keeper.closing.cancel();
    }
    is_idle
}

pub(crate) async fn serve(listener: UnixListener, keeper: Arc<Keeper>) {
    let mut router = None;
    while let Some(accepted) = keeper.closing.run_until_cancelled(listener.accept()).await {
        let Ok((mut stream, _)) = accepted else {
            // Out of descriptors, until a client leaves.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&stream, SEND_BUFFER);
        let (router, keeper) =
            (router.get_or_insert_with(|| router_for(&keeper)).clone(), keeper.clone());
        keeper.clients.clone().spawn(async move {
            if link::greet(&mut stream, &(RELEASE, keeper.record())).await.is_ok()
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

/// Connects to a sandbox's keeper, if one is listening, and hears its record. An idle keeper of
/// another version is stopped, and then there is none.
pub async fn connect(registry: &Registry, id: &SandboxId) -> Result<Option<(Client, Record)>> {
    let directory = registry.directory(id);
    let mut stream = match dial(&directory, SOCKET).await {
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
    let greeting = timeout(PATIENCE, link::greeting(&mut stream)).await.map_err(|_| {
        ErrorKind::Sandbox
            .error(format!("the keeper of {id} does not answer"))
            .hint(format!("resume it if it is suspended, or: sandbar sandbox stop {id}"))
    })?;
    match greeted.and(greeting).and_then(record_in) {
        Ok(record) => {
            let (client, connection) = link::connect(stream).await?;
            tokio::spawn(connection);
            Ok(Some((client, record)))
        }
        Err(error) if error.kind == ErrorKind::Unsupported => {
            drop(stream);
            let ask = async { dial(&directory, RETIRE_SOCKET).await?.read_u8().await };
            let has_retired = matches!(timeout(PATIENCE, ask).await, Ok(Ok(b'y')));
            // Another process may have asked first.
            if has_retired || dial(&directory, SOCKET).await.is_err() {
                return Ok(None);
            }
            Err(ErrorKind::Unsupported
                .error(format!("another version of Sandbar is using {id}: {error}"))
                .hint(format!("let its work end, or end it with: sandbar sandbox stop {id}")))
        }
        // It stopped just now.
        Err(_) => Ok(None),
    }
}

/// Another release's record may have any shape.
fn record_in(mut greeting: serde_json::Value) -> Result<Record> {
    match greeting[0].as_str().unwrap_or("an early Sandbar") {
        RELEASE => serde_json::from_value(greeting[1].take()).context(|| "cannot read its record"),
        other => Err(ErrorKind::Unsupported
            .error(format!("it is {}, and this is {RELEASE}", text::one_line(other)))),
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
