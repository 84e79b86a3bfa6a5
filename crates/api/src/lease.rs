//! How long a link outlasts its connection, and how a client asks a server for one, or for it back.
//!
//! The request is `GET /v1/sandboxes/{id}/link` with an `Upgrade`. After the 101, the connection
//! carries a [resumable](crate::resumable) stream, and that carries HTTP/2.

use std::{env, time::Duration};

use sandbar_core::{ActionId, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// The value of the `Upgrade` header.
pub const PROTOCOL: &str = "sandbar-link";
/// The header in which each side states its [version](crate::link::VERSION).
pub const VERSION_HEADER: &str = "sandbar-version";
/// How long a link lasts with no connection, unless its client asks otherwise.
pub const DEFAULT: Duration = Duration::from_secs(60);
/// The longest that a client can ask for.
pub const LONGEST: Duration = Duration::from_secs(3600);

const VARIABLE: &str = "SANDBAR_REMOTE_LEASE";

/// How long the user wants a link to last with no connection.
pub fn chosen() -> Result<Duration> {
    let Some(given) = env::var_os(VARIABLE).filter(|it| !it.is_empty()) else { return Ok(DEFAULT) };
    let (seconds, longest) = (given.to_str().and_then(|it| it.parse().ok()), LONGEST.as_secs());
    seconds.filter(|it| (2..=longest).contains(it)).map(Duration::from_secs).ok_or_else(|| {
        ErrorKind::Usage
            .error(format!("{VARIABLE} must be a number of seconds from 2 to {longest}"))
    })
}

/// What becomes of the sandbox when its link ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Afterwards {
    /// It is removed.
    Remove,
    /// It is stopped.
    Stop,
    /// Nothing: it is somebody else's.
    Leave,
}

/// The request's query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// Names the link. The client makes it up.
    pub link: ActionId,
    /// Whether the link must exist already.
    pub resume: bool,
    /// How long it lasts with no connection.
    pub seconds: u64,
    /// What then becomes of the sandbox.
    pub afterwards: Afterwards,
}

impl Request {
    /// What follows the `?`.
    pub fn query(&self) -> String {
        let Self { link, resume, seconds, afterwards } = self;
        let afterwards = format!("{afterwards:?}").to_lowercase();
        format!("link={link}&resume={resume}&seconds={seconds}&afterwards={afterwards}")
    }
}
