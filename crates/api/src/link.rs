//! HTTP/2 over any byte stream, opened by a greeting that carries a version.
//!
//! Each side first sends `sandbar`, a version byte, a 32-bit length and that much JSON.

use std::{future::Future, time::Duration};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use sandbar_core::{Context, ErrorKind, Result};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Client, lease, wire::tame_error};

const MAGIC: &[u8; 7] = b"sandbar";
/// That of all that runs over a link. Both sides must have the same.
pub const VERSION: u8 = 2;
const MAX_GREETING: u32 = 16 << 20;

const STREAM_WINDOW: u32 = 2 << 20;
/// The largest there is, so that one stalled stream never holds up the others.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const MAX_FRAME: u32 = 512 << 10;
const MAX_STREAMS: u32 = 4096;
/// A query holds a path and a label, each up to 4 KiB before it is escaped.
const MAX_HEADERS: u32 = 128 << 10;

/// How often a link that has no other sign of life asks for one.
const PING: Duration = Duration::from_secs(5);

/// What a link runs over.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Sends this side's greeting.
pub async fn greet(stream: &mut impl Stream, greeting: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(greeting).context(|| "cannot write a greeting")?;
    let length = u32::try_from(json.len()).unwrap_or(u32::MAX).to_be_bytes();
    stream.write_all(&[MAGIC, &[VERSION][..], &length, &json].concat()).await?;
    Ok(stream.flush().await?)
}

/// Reads the other side's greeting. Another version is [`ErrorKind::Unsupported`].
pub async fn greeting<T: DeserializeOwned>(stream: &mut impl Stream) -> Result<T> {
    let mut head = [0; 12];
    stream.read_exact(&mut head).await.context(|| "it gave no greeting")?;
    let [magic @ .., version, a, b, c, d] = head;
    let length = u32::from_be_bytes([a, b, c, d]);
    if &magic != MAGIC || length > MAX_GREETING {
        return Err(ErrorKind::Sandbox.error(format!("it began with \"{}\"", head.escape_ascii())));
    }
    if version != VERSION {
        return Err(ErrorKind::Unsupported
            .error(format!("it speaks version {version} of the protocol, not {VERSION}")));
    }
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json).await?;
    serde_json::from_slice(&json).context(|| "cannot read its greeting").map_err(tame_error)
}

/// Starts the client's side. The future carries the link, and ends when the link does.
pub async fn connect(stream: impl Stream) -> Result<(Client, impl Future<Output = ()> + Send)> {
    connect_with(stream, false).await
}

/// With `pings`, the link ends when the other side has been silent for the time of a lease.
pub(crate) async fn connect_with(
    stream: impl Stream,
    pings: bool,
) -> Result<(Client, impl Future<Output = ()> + Send)> {
    let (sender, connection) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(pings.then_some(PING))
        .keep_alive_timeout(lease::DEFAULT)
        .keep_alive_while_idle(true)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(crate::wire::lost)?;
    Ok((Client::new(sender), async { drop(connection.await) }))
}

/// Answers requests until the link ends.
pub async fn serve(stream: impl Stream, router: Router) {
    serve_with(stream, router, false).await;
}

/// With `pings`, the link ends when the other side has been silent for the time of a lease.
pub async fn serve_with(stream: impl Stream, router: Router, pings: bool) {
    let connection = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(pings.then_some(PING))
        .keep_alive_timeout(lease::DEFAULT)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME)
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_header_list_size(MAX_HEADERS)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    // A peer that just goes away is how a link normally ends.
    drop(connection.await);
}
