//! Carries a socket as the two streams of one call.

use std::future::Future;

use futures::{StreamExt, TryStreamExt};
use sandbar_core::{ByteStream, Error, Result};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::link::Stream;

const BUFFER: usize = 64 << 10;

/// What a reader yields, as a stream.
pub fn stream_of(reader: impl AsyncRead + Send + 'static) -> ByteStream {
    ReaderStream::with_capacity(reader, BUFFER).map_err(Error::from).boxed()
}

/// Writes a stream out, and then closes the writer.
pub async fn pour(bytes: ByteStream, mut writer: impl AsyncWrite + Unpin) -> Result<()> {
    let copied = tokio::io::copy_buf(&mut StreamReader::new(bytes), &mut writer).await;
    let closed = writer.shutdown().await;
    Ok(copied.and(closed)?)
}

/// The answering side: writes `bytes` to the socket, and returns what the socket sends.
pub fn carry(socket: impl Stream, bytes: ByteStream) -> ByteStream {
    let (reader, writer) = tokio::io::split(socket);
    tokio::spawn(pour(bytes, writer));
    stream_of(reader)
}

/// The calling side: turns `connect` or `accept` back into a socket.
pub async fn open<F>(call: impl FnOnce(ByteStream) -> F) -> Result<DuplexStream>
where
    F: Future<Output = Result<ByteStream>>,
{
    let (near, far) = tokio::io::duplex(BUFFER);
    let (reader, writer) = tokio::io::split(far);
    tokio::spawn(pour(call(stream_of(reader)).await?, writer));
    Ok(near)
}
