//! A byte stream that outlives the connections that carry it.
//!
//! Each side keeps what it has sent until the other has counted it, and sends that again on the next
//! connection. So whatever runs on top sees no cut: no call is lost, and none is made twice.
//!
//! A frame is the offset of its bytes, the count of bytes received, a 32-bit length, and the bytes.

use std::{
    collections::VecDeque,
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;
use tokio::{
    io::{
        AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
        DuplexStream, ReadHalf, WriteHalf,
    },
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::link::Stream;

const HEAD: usize = 20;
/// In place of a length, it ends the stream.
const CLOSE: u32 = u32::MAX;
const BUFFER: usize = 128 << 10;
/// The most that is kept for sending again. Past it, the sender waits.
const WINDOW: usize = 8 << 20;
/// A count goes out by itself after this many bytes. Otherwise it rides with the next frame.
const COUNT_EVERY: u64 = 512 << 10;

/// Why a connection carries the stream no longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// One side has closed the stream, or broken its rules.
    Closed,
    /// The connection broke or fell silent. Another may take over until [`Resumable::deadline`].
    Cut,
}

/// The network's side of the stream. Dropping it ends the stream.
pub struct Resumable {
    sending: Sending,
    incoming: WriteHalf<DuplexStream>,
    state: State,
}

struct Sending {
    outgoing: BufReader<ReadHalf<DuplexStream>>,
    /// The frames that the other side has not counted, each with the offset after it.
    kept: VecDeque<(u64, Bytes)>,
    kept_bytes: usize,
    sent: u64,
}

/// What the two directions share.
struct State {
    lease: Duration,
    last_heard: Mutex<Instant>,
    received: AtomicU64,
    counted: AtomicU64,
    /// Either count has gone up.
    progress: Notify,
    is_closed: AtomicBool,
}

impl Resumable {
    /// Makes a stream that can do without a connection for the time of the `lease`.
    pub fn new(lease: Duration) -> (Self, DuplexStream) {
        let (near, far) = tokio::io::duplex(BUFFER);
        let (outgoing, incoming) = tokio::io::split(far);
        let outgoing = BufReader::with_capacity(BUFFER, outgoing);
        let sending = Sending { outgoing, kept: VecDeque::new(), kept_bytes: 0, sent: 0 };
        let state = State {
            lease,
            last_heard: Mutex::new(Instant::now()),
            received: 0.into(),
            counted: 0.into(),
            progress: Notify::new(),
            is_closed: false.into(),
        };
        (Self { sending, incoming, state }, near)
    }

    /// When to give up on the other side, unless it is heard from.
    pub fn deadline(&self) -> Instant {
        *self.state.last_heard.lock() + self.state.lease
    }

    /// How long a silence shows that a connection has stalled.
    pub fn patience(&self) -> Duration {
        self.state.patience()
    }

    /// Carries the stream over a connection. It may be cancelled in favour of another.
    pub async fn carry(&mut self, connection: impl Stream) -> Parting {
        let Self { sending, incoming, state } = self;
        let (reader, writer) = tokio::io::split(connection);
        let heard = Notify::new();
        let ended = tokio::select! {
            ended = sending.run(writer, state, &heard) => ended,
            ended = state.receive(BufReader::with_capacity(BUFFER, reader), incoming, &heard) => ended,
        };
        if ended.is_ok() || state.is_closed.load(Relaxed) { Parting::Closed } else { Parting::Cut }
    }
}

impl Sending {
    async fn run(
        &mut self,
        mut to: impl AsyncWrite + Unpin,
        state: &State,
        heard: &Notify,
    ) -> io::Result<()> {
        let mut told = state.received.load(Relaxed);
        to.write_all(&frame(0, told, 0, &[])).await?;
        if !self.kept.is_empty() {
            // By an old count, a connection that breaks soon would carry only what has arrived.
            to.flush().await?;
            heard.notified().await;
            let counted = state.counted.load(Relaxed);
            for (_, frame) in self.kept.iter().filter(|(end, _)| *end > counted) {
                to.write_all(frame).await?;
            }
        }
        let mut last_sent = Instant::now();
        loop {
            to.flush().await?;
            let counted = state.counted.load(Relaxed);
            while let Some((_, frame)) = self.kept.pop_front_if(|(end, _)| *end <= counted) {
                self.kept_bytes -= frame.len();
            }
            let bytes = tokio::select! {
                biased;
                bytes = self.outgoing.fill_buf(), if self.kept_bytes < WINDOW => match bytes? {
                    [] => break,
                    bytes => bytes,
                },
                () = state.progress.notified() => match state.received.load(Relaxed) - told {
                    ..COUNT_EVERY => continue,
                    _ => &[],
                },
                () = sleep_until(last_sent + state.patience() / 3) => &[],
            };
            let length = bytes.len();
            told = state.received.load(Relaxed);
            let frame = frame(self.sent, told, length as u32, bytes);
            if length > 0 {
                self.outgoing.consume(length);
                self.sent += length as u64;
                self.kept_bytes += frame.len();
                self.kept.push_back((self.sent, frame.clone()));
            }
            to.write_all(&frame).await?;
            last_sent = Instant::now();
        }
        state.is_closed.store(true, Relaxed);
        to.write_all(&frame(self.sent, told, CLOSE, &[])).await?;
        to.flush().await?;
        // To hang up first, with bytes unread, could make the kernel drop what was just sent.
        sleep(state.patience()).await;
        Ok(())
    }
}

fn frame(offset: u64, received: u64, length: u32, bytes: &[u8]) -> Bytes {
    let mut frame = Vec::with_capacity(HEAD + bytes.len());
    frame.put_u64(offset);
    frame.put_u64(received);
    frame.put_u32(length);
    frame.put_slice(bytes);
    frame.into()
}

impl State {
    fn patience(&self) -> Duration {
        (self.lease / 10).clamp(Duration::from_secs(1), Duration::from_secs(10))
    }

    async fn receive(
        &self,
        mut from: impl AsyncBufRead + Unpin,
        to: &mut WriteHalf<DuplexStream>,
        heard: &Notify,
    ) -> io::Result<()> {
        loop {
            let mut head = [0; HEAD];
            timeout(self.patience(), from.read_exact(&mut head)).await??;
            *self.last_heard.lock() = Instant::now();
            let mut head = &head[..];
            let (mut offset, counted, length) = (head.get_u64(), head.get_u64(), head.get_u32());
            if length == CLOSE || offset > self.received.load(Relaxed) {
                return Ok(());
            }
            self.counted.fetch_max(counted, Relaxed);
            heard.notify_one();
            let end = offset + u64::from(length);
            while offset < end {
                let bytes = timeout(self.patience(), from.fill_buf()).await??;
                let bytes = &bytes[..bytes.len().min((end - offset) as usize)];
                let taken = match self.received.load(Relaxed) - offset {
                    _ if bytes.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                    // With nobody left to read, the other direction is about to close.
                    0 => to.write(bytes).await.unwrap_or(bytes.len()),
                    repeated => bytes.len().min(repeated as usize),
                };
                from.consume(taken);
                offset += taken as u64;
                self.received.fetch_max(offset, Relaxed);
            }
            self.progress.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(600);

    #[tokio::test]
    async fn every_byte_arrives_once_however_often_the_connection_is_cut() {
        let ((mut one, near), (mut other, far)) = (Resumable::new(LEASE), Resumable::new(LEASE));
        let sent: Vec<u8> = (0..300_000_u32).flat_map(u32::to_le_bytes).collect();
        let network = async {
            for cuts in 1_u64.. {
                let ((a, mut to_a), (b, mut to_b)) =
                    (tokio::io::duplex(9999), tokio::io::duplex(9999));
                let lossy = async move {
                    let ((from_a, mut to_a), (from_b, mut to_b)) =
                        (tokio::io::split(&mut to_a), tokio::io::split(&mut to_b));
                    let [mut from_a, mut from_b] =
                        [from_a, from_b].map(|it| it.take(cuts.pow(3).min(200_000)));
                    tokio::select! {
                        _ = tokio::io::copy(&mut from_a, &mut to_b) => {}
                        _ = tokio::io::copy(&mut from_b, &mut to_a) => {}
                    }
                };
                let partings = tokio::join!(one.carry(a), other.carry(b), lossy);
                assert_eq!(partings, (Parting::Cut, Parting::Cut, ()));
            }
        };
        let exchange = async |end: DuplexStream| {
            let ((mut from, mut to), mut got) = (tokio::io::split(end), vec![0; sent.len()]);
            tokio::try_join!(to.write_all(&sent), from.read_exact(&mut got)).unwrap();
            (got, from.unsplit(to))
        };
        tokio::select! {
            () = network => {}
            (here, there) = async { tokio::join!(exchange(near), exchange(far)) } => {
                assert!(here.0 == sent && there.0 == sent);
            }
        }
    }

    #[tokio::test]
    async fn a_side_that_only_listens_still_shows_that_it_is_alive() {
        let ((mut stream, _near), (ours, theirs)) =
            (Resumable::new(LEASE / 30), tokio::io::duplex(99));
        let ((mut from, mut to), mut first_two) = (tokio::io::split(theirs), [0; 2 * HEAD]);
        let talk = async {
            while to.write_all(&frame(0, 0, 0, &[])).await.is_ok() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let is_heard = tokio::select! {
            _ = async { tokio::join!(stream.carry(ours), talk) } => false,
            read = timeout(LEASE / 10, from.read_exact(&mut first_two)) => matches!(read, Ok(Ok(_))),
        };
        assert!(is_heard);
    }

    #[tokio::test]
    async fn a_frame_past_a_gap_ends_the_stream() {
        let ((mut stream, _near), (ours, mut theirs)) =
            (Resumable::new(LEASE), tokio::io::duplex(99));
        theirs.write_all(&frame(u64::MAX, u64::MAX, 1, b"x")).await.unwrap();
        assert_eq!(stream.carry(ours).await, Parting::Closed);
    }
}
