//! The trait through which everything reaches a sandbox.

use std::{net::SocketAddr, path::Path};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};

use crate::{
    Action, ActionId, Command, Control, Error, ErrorKind, Finished, Hits, OsText, Output,
    OutputStream, Process, Result, Search, Step,
};

/// The most that [`collect`] holds in memory.
pub const MAX_COLLECTED: usize = 64 << 20;

/// Bytes of any length, a piece at a time.
pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// A stream of these bytes.
pub fn byte_stream(bytes: impl Into<Bytes>) -> ByteStream {
    futures::stream::iter([Ok(bytes.into())]).boxed()
}

/// What a write to a sandbox's files did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// The path that was written, with links resolved: relative to the workspace if it is inside.
    pub path: OsText,
    /// The step that it made, if it changed the workspace.
    #[serde(default)]
    pub step: Option<Step>,
    /// Sandbar's own word on it, such as that a git hook was reverted.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// A place to run commands and edit files. A path is absolute, starts with `~` for the sandbox's
/// home, or is relative to the workspace.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Starts a command, and streams its output from the beginning.
    async fn spawn(&self, action: &Action, command: &Command) -> Result<OutputStream>;

    /// Streams a command's output from an offset: to its end with `follow`, else what there is.
    async fn attach(&self, id: &ActionId, offset: u64, follow: bool) -> Result<OutputStream>;

    /// Feeds a command's stdin, and closes it when the stream ends.
    async fn input(&self, id: &ActionId, bytes: ByteStream) -> Result<()>;

    /// Interrupts a command, or resizes its terminal.
    async fn control(&self, id: &ActionId, control: Control) -> Result<()>;

    /// Waits until a command and all that it started have ended.
    async fn wait(&self, id: &ActionId) -> Result<Process>;

    /// The jobs, and the commands that still have a process, oldest first.
    async fn processes(&self) -> Result<Vec<Process>>;

    /// Reads a regular file.
    async fn read(&self, path: &Path) -> Result<ByteStream>;

    /// Lists files, or finds text in them.
    async fn search(&self, search: &Search) -> Result<Hits>;

    /// Writes a file, through any link, and makes the directories above it. If `content` fails,
    /// the file stays as it was.
    async fn write(&self, action: &Action, path: &Path, content: ByteStream) -> Result<Written>;

    /// Reads a file or a whole directory as a tar archive with one top-level entry.
    async fn pack(&self, path: &Path) -> Result<ByteStream>;

    /// Puts such an archive's entry at `path`, or inside it if that is a directory.
    async fn unpack(&self, action: &Action, path: &Path, archive: ByteStream) -> Result<Written>;

    /// Connects to a port on the sandbox's loopback: sends `bytes`, and returns what comes back.
    async fn connect(&self, port: u16, bytes: ByteStream) -> Result<ByteStream>;

    /// Listens on the sandbox's loopback.
    async fn listen(&self, address: SocketAddr) -> Result<()>;

    /// Waits for a connection to such an address, and carries it as [`connect`](Self::connect) does.
    async fn accept(&self, address: SocketAddr, bytes: ByteStream) -> Result<ByteStream>;

    /// Runs a command to its end.
    async fn run(&self, action: &Action, command: &Command) -> Result<Finished> {
        collect(self.spawn(action, command).await?).await
    }
}

/// Reads a command's output to its end, up to [`MAX_COLLECTED`] bytes.
pub async fn collect(mut output: OutputStream) -> Result<Finished> {
    let (mut stdout, mut stderr, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(piece) = output.try_next().await? {
        match piece {
            Output::Stdout(bytes) => stdout.extend_from_slice(&bytes),
            Output::Stderr(bytes) => stderr.extend_from_slice(&bytes),
            Output::Note(note) => notes.push(note),
            Output::Skipped(_) | Output::HostWanted(_) => {}
            Output::Exit(exit) => return Ok(Finished { stdout, stderr, notes, exit }),
        }
        if stdout.len() + stderr.len() > MAX_COLLECTED {
            return Err(ErrorKind::Limit
                .error(format!("the command printed more than {} MiB", MAX_COLLECTED >> 20))
                .hint("stream its output, or send it to a file"));
        }
    }
    Err(no_exit())
}

/// The error for a command's output that ends without an [`Output::Exit`].
pub fn no_exit() -> Error {
    ErrorKind::Sandbox.error("the sandbox stopped before the command ended")
}
