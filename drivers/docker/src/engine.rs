//! Reaching the Docker engine, what it can do, and its errors in the user's words.

use std::{fmt, io, path::Path, time::Duration};

use bollard::{Docker, errors::Error as DockerError, models::SystemInfo};
use sandbar_confine::User;
use sandbar_core::{Error, ErrorKind, OsText, Result, text};
use tokio::{net::UnixStream, time::timeout};

use crate::transport;

const DEFAULT_ADDRESS: &str = "unix:///var/run/docker.sock";
const GREETING_TIME: Duration = Duration::from_secs(10);
/// Saving a container's files can take minutes.
const REQUEST_TIME: Duration = Duration::from_secs(900);

/// An engine that has answered.
pub(crate) struct Engine {
    pub docker: Docker,
    pub address: String,
    pub info: SystemInfo,
}

/// Whether an address leads to another machine. A port on the loopback may well be a tunnel.
pub(crate) fn is_far(address: &str) -> bool {
    !address.starts_with("unix://")
}

/// Whether the engine of `DOCKER_HOST` or the current context is on another machine.
pub(crate) fn chosen_is_far() -> bool {
    bollard::context::resolve_host(DEFAULT_ADDRESS).is_ok_and(|address| is_far(&address))
}

impl Engine {
    /// Connects to `address`, or else to the engine of `DOCKER_HOST` or the current context.
    pub async fn connect(address: Option<String>) -> Result<Self> {
        let chosen = || bollard::context::resolve_host(DEFAULT_ADDRESS);
        let address = address.map_or_else(chosen, Ok).map_err(|error| {
            ErrorKind::Unsupported.error(error).hint("choose a context from `docker context ls`")
        })?;
        let shown = text::one_line(&address);
        let unreachable = |why: &dyn fmt::Display| {
            ErrorKind::Unsupported
                .error(format!("cannot reach the Docker engine at {shown}: {why}"))
                .hint("start Docker, or set DOCKER_HOST to an engine that is running")
        };
        let docker = if let Some(socket) = address.strip_prefix("unix://") {
            // bollard takes a socket that the user may not look at for one that is missing.
            UnixStream::connect(socket).await.map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => unreachable(&error).hint(
                    "join the docker group with `sudo usermod -aG docker $USER`, and log in anew",
                ),
                _ => unreachable(&error),
            })?;
            let docker = Docker::connect_with_host(&address);
            docker.map_err(|error| unreachable(&reason(&error)))?.with_timeout(REQUEST_TIME)
        } else {
            transport::client(&address, REQUEST_TIME).map_err(|error| unreachable(&error))?
        };
        let greeting = async {
            // There, the first request must have the agreed version too.
            if is_far(&address) {
                let docker = docker.negotiate_version().await?;
                return docker.info().await.map(|info| (docker, info));
            }
            futures::try_join!(docker.clone().negotiate_version(), docker.info())
        };
        let (docker, info) = timeout(GREETING_TIME, greeting)
            .await
            .map_err(|_| unreachable(&"it does not answer"))?
            .map_err(|error| unreachable(&reason(&error)))?;
        Ok(Self { docker, address, info })
    }

    /// Who the caller is inside a container. A rootless engine shows its own user as root.
    pub fn inside(&self, caller: User) -> User {
        let mut options = self.info.security_options.iter().flatten();
        if options.any(|option| option == "name=rootless") {
            User { uid: 0, gid: 0 }
        } else {
            caller
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = text::one_line(self.info.server_version.as_deref().unwrap_or_default());
        let address = text::one_line(&self.address);
        write!(f, "engine {version} (API {}) at {address}", self.docker.client_version())
    }
}

/// The error for an engine that does not share this machine's files.
pub(crate) fn elsewhere(why: impl fmt::Display) -> Error {
    ErrorKind::Unsupported
        .error(format!("a Docker engine with a Unix socket must be on this machine, but {why}"))
        .hint("give DOCKER_HOST a tcp:// or ssh:// address for it, or use the local driver")
}

/// A path as the engine takes it: in JSON, which holds only Unicode.
pub(crate) fn utf8(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        ErrorKind::Sandbox
            .error(format!("Docker cannot mount {}: its name is not UTF-8", OsText::from(path)))
            .hint("rename it, or use the local driver")
    })
}

/// The engine's answer to a request.
pub(crate) trait Answer<T>: Sized {
    /// Takes "not found" for nothing.
    fn found(self) -> Result<Option<T>, DockerError>;

    /// Says what failed, as in `.or_cannot("start the container")`.
    fn or_cannot(self, what: impl fmt::Display) -> Result<T>;
}

impl<T> Answer<T> for Result<T, DockerError> {
    fn found(self) -> Result<Option<T>, DockerError> {
        match self {
            Err(DockerError::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    fn or_cannot(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            ErrorKind::Sandbox
                .error(format!("cannot {what}: {}", reason(&error)))
                .hint("check the engine with `sandbar doctor`")
        })
    }
}

/// The engine's own words, or else the innermost cause.
fn reason(error: &DockerError) -> String {
    if let DockerError::DockerResponseServerError { message, .. }
    | DockerError::DockerStreamError { error: message } = error
    {
        return text::one_line(message.trim());
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    text::one_line(causes.last().unwrap_or(error).to_string())
}
