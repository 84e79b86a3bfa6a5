//! What the two sides of a tree say. Each message is one frame: postcard, and zstd where that pays.

use bytes::{Buf, Bytes};
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use sandbar_core::{Applied, Context, Edit, ErrorKind, Item, Result, ScanRequest, TreePath};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;
use tokio::sync::mpsc;

use crate::{frames::Framed, wire::lost};

pub const REPORTS: &str = "/tree/reports";
pub const FILES: &str = "/tree/files";
pub const EDITS: &str = "/tree/edits";

/// A message is sent once it weighs this much.
pub const PIECE: usize = 512 << 10;
const PLAIN: u8 = 8;
const COMPRESSED: u8 = 9;
const WORTH_COMPRESSING: usize = 1 << 10;

/// From the near side, on the stream of reports.
#[derive(Debug, Serialize, Deserialize)]
pub enum Ask {
    Resume,
    Reset,
    Scan(ScanRequest),
    /// The token stands for the tree as of the scan with this serial. It gets no answer.
    Save {
        token: ByteBuf,
        serial: u64,
    },
}

/// From the far side, whether asked for or not.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Found(Vec<(TreePath, Option<Item>)>),
    NewCaches(Vec<TreePath>),
    /// Some of all the caches that there are.
    Caches(Vec<TreePath>),
    /// The bytes of files that were just found.
    Files(Vec<(TreePath, ByteBuf)>),
    /// Ends the reports of one scan.
    Scanned {
        /// Counts the scans that found something, since the tree was resumed or reset.
        serial: u64,
        /// Whether the scan's reports list all caches.
        lists_caches: bool,
        /// How many actions had begun before the scan, if all of them had ended.
        quiet_after: Option<u64>,
    },
    /// The tree starts over, from the state with this token or from nothing.
    Restarted(Option<ByteBuf>),
    /// A scan failed, for this reason.
    Failed(String),
    /// All that an ask led to has been sent.
    Answered,
}

/// A file to download.
#[derive(Debug, Serialize, Deserialize)]
pub struct Wanted {
    pub path: TreePath,
    /// No more is sent. If the file has grown, the next scan reports it again.
    pub size: u64,
    /// The hash of the bytes that the near side has for it.
    pub known: Option<[u8; 32]>,
}

/// The answer for each wanted file is one of these, or `Bytes` up to an `End`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Part {
    Absent,
    Denied,
    AsKnown,
    Bytes(ByteBuf),
    End,
}

/// A rewrite, on its way to the far side.
#[derive(Debug, Serialize, Deserialize)]
pub enum Upload {
    Edit(Edit),
    /// More of the file that the last edit makes.
    Bytes(ByteBuf),
    /// That was all. The edits were made for the tree as of the scan with this serial.
    Apply {
        scratch: String,
        serial: u64,
    },
}

/// How a rewrite went.
#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    /// This edit displaced a file that no scan vouched for. Its `Bytes` follow, up to an `End`.
    Displaced(usize),
    Bytes(ByteBuf),
    End,
    Applied(Applied),
}

pub trait Message: Serialize + DeserializeOwned + Send + 'static {
    /// The most that it may take, before or after compression.
    const MAX_LENGTH: usize = 4 * PIECE;
}

impl Message for Ask {
    const MAX_LENGTH: usize = 64 << 20;
}
impl Message for Report {}
impl Message for Vec<Wanted> {}
impl Message for Vec<Part> {}
impl Message for Vec<Upload> {}
impl Message for Outcome {}

impl<T: Message> Framed for T {
    const MAX_LENGTH: usize = <T as Message>::MAX_LENGTH;

    fn encode(self) -> Result<(u8, Bytes)> {
        let plain = postcard::to_stdvec(&self).map_err(|cause| ErrorKind::Io.error(cause))?;
        if plain.len() < WORTH_COMPRESSING {
            return Ok((PLAIN, plain.into()));
        }
        let packed = zstd::bulk::compress(&plain, 1).context(|| "cannot compress a message")?;
        Ok((COMPRESSED, [&(plain.len() as u32).to_be_bytes(), &packed[..]].concat().into()))
    }

    fn decode(tag: u8, mut payload: Bytes) -> Result<Self> {
        let unreadable = || ErrorKind::Sandbox.error("a message about the workspace is malformed");
        if tag == COMPRESSED {
            let length = payload.try_get_u32().map_err(|_| unreadable())? as usize;
            let room = length.min(<T as Message>::MAX_LENGTH);
            payload = zstd::bulk::decompress(&payload, room).map_err(|_| unreadable())?.into();
        } else if tag != PLAIN {
            return Err(unreadable());
        }
        postcard::from_bytes(&payload).map_err(|_| unreadable())
    }
}

/// Roughly the memory that an entry of a scan takes.
pub fn weight(path: &TreePath, item: &Option<Item>) -> usize {
    let target = if let Some(Item::Link { target }) = item { target.len() } else { 0 };
    64 + path.as_bytes().len() + target
}

/// Messages from a thread that may block, which waits for their reader.
pub struct Outbox<T>(mpsc::Sender<Result<T>>);

impl<T: Send + 'static> Outbox<T> {
    pub fn new() -> (Self, BoxStream<'static, Result<T>>) {
        let (sender, mut receiver) = mpsc::channel(4);
        (Self(sender), stream::poll_fn(move |cx| receiver.poll_recv(cx)).boxed())
    }

    pub fn send(&self, message: T) -> Result<()> {
        self.0.blocking_send(Ok(message)).map_err(lost)
    }

    /// Returns whether the reader went first.
    pub fn close(self) -> bool {
        self.0.is_closed()
    }

    /// Passes a failure on to the reader.
    pub fn end(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            drop(self.0.blocking_send(Err(error)));
        }
    }
}

/// Lets other tasks run before each message. What compresses well fills no window, so a long run of
/// it would keep the link from showing that it is alive.
pub fn in_turns<T: Send + 'static>(messages: BoxStream<'static, T>) -> BoxStream<'static, T> {
    messages.then(|message| tokio::task::yield_now().map(|()| message)).boxed()
}

/// Gathers small things into messages of about [`PIECE`].
pub struct Batch<T, F> {
    things: Vec<T>,
    weight: usize,
    send: F,
}

impl<T, F: FnMut(Vec<T>) -> Result<()>> Batch<T, F> {
    pub fn new(send: F) -> Self {
        Self { things: Vec::new(), weight: 0, send }
    }

    pub fn push(&mut self, thing: T, weight: usize) -> Result<()> {
        self.things.push(thing);
        self.weight += weight + 16;
        if self.weight >= PIECE { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.weight = 0;
        if self.things.is_empty() { Ok(()) } else { (self.send)(std::mem::take(&mut self.things)) }
    }
}

/// A writer that hands on pieces of at most [`PIECE`].
pub struct Pieces<F>(pub F);

impl<F: FnMut(ByteBuf) -> Result<()>> std::io::Write for Pieces<F> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(PIECE)];
        (self.0)(ByteBuf::from(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(ByteBuf) -> Result<()>> Pieces<F> {
    /// Hands on all that a reader has, which is expected to be about `size`.
    pub fn copy(mut self, from: impl std::io::Read, size: u64) -> Result<()> {
        let room = size.clamp(1, PIECE as u64) as usize;
        std::io::copy(&mut std::io::BufReader::with_capacity(room, from), &mut self)?;
        Ok(())
    }
}

/// A reader of the pieces that a function yields, until it yields none.
pub fn joined(mut next: impl FnMut() -> Result<Option<ByteBuf>>) -> impl std::io::Read {
    struct Joined<I>(Bytes, I);

    impl<I: Iterator<Item = Result<ByteBuf>>> std::io::Read for Joined<I> {
        fn read(&mut self, room: &mut [u8]) -> std::io::Result<usize> {
            while self.0.is_empty() {
                let Some(piece) = self.1.next() else { return Ok(0) };
                self.0 = piece?.into_vec().into();
            }
            let length = room.len().min(self.0.len());
            self.0.copy_to_slice(&mut room[..length]);
            Ok(length)
        }
    }

    Joined(Bytes::new(), std::iter::from_fn(move || next().transpose()).fuse())
}
