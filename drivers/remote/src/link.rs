//! Keeps a link to a server going: when its connection breaks or stalls, another takes over.

use std::{env, time::Duration};

use reqwest::Upgraded;
use sandbar_api::{
    GuestLink,
    lease::{self, Afterwards},
    resumable::{Parting, Resumable},
};
use sandbar_core::{ActionId, ErrorKind, Reporter, Result, SandboxId};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::server::{START_TIME, Server};

const LEASE: &str = "SANDBAR_REMOTE_LEASE";
/// The pauses before attempts to connect again double from the one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A cut this soon after another goes without a note.
const QUIET: Duration = Duration::from_secs(10);

pub struct Link {
    pub guest: GuestLink,
    closing: CancellationToken,
    /// Says that the server has heard of the end, or will not.
    parted: CancellationToken,
    /// Says that it was the network or the server that ended the link.
    lost: CancellationToken,
}

struct Carrier {
    server: Server,
    sandbox: SandboxId,
    request: lease::Request,
    stream: Resumable,
    reporter: Reporter,
}

/// How many seconds a link lasts with no connection.
pub fn lease_seconds() -> Result<u64> {
    let Some(given) = env::var_os(LEASE).filter(|it| !it.is_empty()) else {
        return Ok(lease::DEFAULT.as_secs());
    };
    let (seconds, longest) =
        (given.to_str().and_then(|it| it.parse().ok()), lease::LONGEST.as_secs());
    seconds.filter(|seconds| (2..=longest).contains(seconds)).ok_or_else(|| {
        ErrorKind::Usage.error(format!("{LEASE} must be a number of seconds from 2 to {longest}"))
    })
}

impl Link {
    /// Links to a sandbox, which the server starts if it is stopped.
    pub async fn open(
        server: &Server,
        sandbox: &SandboxId,
        afterwards: Afterwards,
        seconds: u64,
        reporter: &Reporter,
    ) -> Result<Self> {
        let request =
            lease::Request { link: ActionId::random(), resume: false, seconds, afterwards };
        let late = |_| ErrorKind::Sandbox.error(format!("{} does not answer", server.address));
        let connection =
            timeout(START_TIME, server.connect(sandbox, &request)).await.map_err(late)??;
        let (stream, near) = Resumable::new(Duration::from_secs(seconds));
        let mut carrier = Carrier {
            server: server.clone(),
            sandbox: sandbox.clone(),
            request: lease::Request { resume: true, ..request },
            stream,
            reporter: reporter.clone(),
        };
        let [closing, parted, lost] = std::array::from_fn(|_| CancellationToken::new());
        let (is_closing, parting, is_lost) = (closing.clone(), parted.clone(), lost.clone());
        tokio::spawn(async move {
            let _parting = parting.drop_guard();
            if carrier.run(connection, &is_closing).await.is_none() {
                is_lost.cancel();
            }
        });
        Ok(Self { guest: GuestLink::over(near).await?, closing, parted, lost })
    }

    /// Ends the link, and returns whether the server was there to hear of it.
    pub async fn close(&self) -> bool {
        self.closing.cancel();
        self.guest.close().await;
        self.parted.cancelled().await;
        !self.lost.is_cancelled()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

impl Carrier {
    /// Returns nothing if the link was lost, and not closed.
    async fn run(&mut self, mut connection: Upgraded, closing: &CancellationToken) -> Option<()> {
        let (address, seconds) = (self.server.address.clone(), self.request.seconds);
        let mut last_told: Option<Instant> = None;
        while self.stream.carry(connection).await == Parting::Cut {
            if closing.is_cancelled() {
                return None;
            }
            let is_news = last_told.is_none_or(|time| time.elapsed() > QUIET);
            if is_news {
                last_told = Some(Instant::now());
                self.reporter.note(format!(
                    "lost the connection to {address}; trying again for {seconds} s"
                ));
            }
            let again = timeout_at(self.stream.deadline(), self.reconnect());
            let why = match closing.run_until_cancelled(again).await? {
                Ok(Ok(again)) => {
                    if is_news {
                        self.reporter.note(format!("connected to {address} again"));
                    }
                    connection = again;
                    continue;
                }
                Ok(Err(refusal)) => refusal.message,
                Err(_) => format!("{address} did not come back"),
            };
            self.reporter
                .note(format!("{why}; the sandbox will go on from its last finished action"));
            return None;
        }
        Some(())
    }

    /// Tries until the server itself answers.
    async fn reconnect(&self) -> Result<Upgraded> {
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            let attempt = self.server.connect(&self.sandbox, &self.request);
            match timeout(self.stream.patience(), attempt).await {
                Ok(Err(error)) if error.kind == ErrorKind::Sandbox => tracing::debug!(%error),
                Ok(answer) => return answer,
                Err(_) => {}
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
