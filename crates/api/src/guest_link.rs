//! A keeper's link to its guest. The guest lives exactly as long as the link does.

use std::sync::Arc;

use sandbar_core::{Context, ErrorKind, OsText, Result, Sandbox};
use serde::{Deserialize, Serialize};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Client, closable::Closable, link, wire::tame_error};

/// What a guest is told when it is greeted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GuestSetup {
    /// Every command's variables, on top of those that the guest was started with.
    pub env: Vec<(OsText, OsText)>,
    /// The workspace's path inside the sandbox.
    pub workspace: OsText,
    /// For a guest started as root: the user and group to become, with no capabilities. It keeps
    /// one helper for the commands that ask for root.
    pub user: Option<(u32, u32)>,
    /// For a guest on another machine: it serves the workspace's tree too.
    pub tree: Option<TreeSetup>,
}

/// How a guest serves its workspace's tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TreeSetup {
    /// The file, outside the workspace, for what the scans have seen. Uploads wait beside it.
    pub cache: OsText,
    /// Patterns, as in `.gitignore`, for what scans pass over.
    pub skip: Vec<String>,
    /// Whether the link must find out by itself that the other side has gone, being on no line.
    pub pings: bool,
}

/// An open link to a guest. Dropping it closes the stream.
pub struct GuestLink {
    client: Client,
    close: CancellationToken,
    ended: CancellationToken,
    _close_on_drop: DropGuard,
}

impl GuestLink {
    /// Greets the guest at the other end of `stream`.
    pub async fn open(mut stream: impl link::Stream, setup: &GuestSetup) -> Result<Self> {
        let greeted = async {
            link::greet(&mut stream, setup).await?;
            link::greeting::<Result<()>>(&mut stream).await?
        };
        (greeted.await.context(|| "the guest did not start"))
            .map_err(|error| tame_error(error).with_kind(ErrorKind::Sandbox))?;
        Self::start(stream, setup.tree.as_ref().is_some_and(|tree| tree.pings)).await
    }

    /// Uses a stream whose other end needs no greeting, and that finds out by itself if it is dead.
    pub async fn over(stream: impl link::Stream) -> Result<Self> {
        Self::start(stream, false).await
    }

    async fn start(stream: impl link::Stream, pings: bool) -> Result<Self> {
        // The HTTP library would hold the stream open for as long as any request does.
        let (close, ended) = (CancellationToken::new(), CancellationToken::new());
        let stream = Closable::new(stream, close.clone(), ended.clone().drop_guard());
        let (client, connection) = link::connect_with(stream, pings).await?;
        tokio::spawn(connection);
        Ok(Self { client, _close_on_drop: close.clone().drop_guard(), close, ended })
    }

    /// The sandbox that the guest is in.
    pub fn sandbox(&self) -> Arc<dyn Sandbox> {
        Arc::new(self.client.clone())
    }

    /// The client, for a guest that serves its tree.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Waits until the stream has closed, from either side.
    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    /// Closes the stream, on which the guest ends every process and exits.
    pub async fn close(&self) {
        self.close.cancel();
        self.ended().await;
    }
}
