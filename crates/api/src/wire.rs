//! The shapes of requests and errors, which the router and the client must agree on.

use std::{
    ffi::OsString,
    fmt::Display,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use axum::{
    Json,
    body::Body,
    extract::FromRequestParts,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt};
use http::{StatusCode, request::Parts};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sandbar_core::{
    Action, ByteStream, Command, Context, Error, ErrorKind, Result, Rewind, RewindOptions, text,
};
use serde::{Deserialize, Serialize};

/// The largest JSON body that a sandbox takes or gives.
pub const MAX_JSON: usize = 32 << 20;
/// The most bytes of a message from the other side that are shown.
const MAX_MESSAGE: usize = 8 << 10;

/// What a route returns.
pub type Reply<T> = Result<T, Failure>;

/// An error as a response: `{"error": {"kind", "message"}}`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    /// What went wrong.
    pub error: Error,
}

impl Failure {
    /// The most bytes of an error's body that are read.
    pub const MAX_LENGTH: usize = 1 << 20;

    /// The status that goes with a kind of error.
    pub fn status(kind: ErrorKind) -> StatusCode {
        match kind {
            ErrorKind::Usage | ErrorKind::Unsupported => StatusCode::BAD_REQUEST,
            ErrorKind::Denied => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Timeout => StatusCode::REQUEST_TIMEOUT,
            ErrorKind::Conflict | ErrorKind::NothingToDo => StatusCode::CONFLICT,
            ErrorKind::Limit => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Sandbox | ErrorKind::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Full => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Corrupt | ErrorKind::Store | ErrorKind::Model | ErrorKind::Io => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        }
    }

    /// The error that a response with this status and body stands for, safe to show.
    pub fn read(status: StatusCode, body: &[u8]) -> Error {
        serde_json::from_slice(body).map_or_else(
            |_| {
                let start = text::one_line(body[..body.len().min(200)].trim_ascii());
                ErrorKind::Sandbox.error(format!("{status}: {start}"))
            },
            |Self { error }| tame_error(error),
        )
    }
}

/// Cuts what the other side said to a length, and escapes what a terminal would act on.
pub fn tame(message: &str) -> String {
    text::lines(&message[..message.floor_char_boundary(MAX_MESSAGE)])
}

pub fn tame_error(Error { kind, message, hint }: Error) -> Error {
    Error { kind, message: tame(&message), hint: hint.as_deref().map(tame) }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (Self::status(self.error.kind), Json(self)).into_response()
    }
}

/// The error for a link that broke.
pub fn lost(_cause: impl Display) -> Error {
    ErrorKind::Sandbox.error("the sandbox stopped, or the link to it broke")
}

/// A body as a stream of bytes.
pub fn bytes_of(body: Body) -> ByteStream {
    body.into_data_stream().map_err(lost).boxed()
}

#[derive(Serialize, Deserialize)]
pub struct Spawn {
    pub action: Action,
    pub command: Command,
}

#[derive(Deserialize)]
pub struct Attach {
    pub offset: u64,
    pub follow: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Rewinding {
    pub rewind: Rewind,
    pub options: RewindOptions,
}

/// The query of a call about a file. A path need not be UTF-8, so it is escaped byte by byte.
pub struct FileQuery {
    pub path: PathBuf,
    action: Option<Vec<u8>>,
}

impl FileQuery {
    pub fn encode(path: &Path, action: Option<&Action>) -> Result<String> {
        let mut query =
            format!("path={}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        if let Some(action) = action {
            let json = serde_json::to_vec(action).context(|| "cannot write the action")?;
            query.push_str("&action=");
            query.extend(percent_encode(&json, NON_ALPHANUMERIC));
        }
        Ok(query)
    }

    pub fn action(&self) -> Result<Action> {
        serde_json::from_slice(self.action.as_deref().unwrap_or_default())
            .map_err(|cause| ErrorKind::Usage.error(format!("the query has no action: {cause}")))
    }
}

impl<S: Sync> FromRequestParts<S> for FileQuery {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Reply<Self> {
        let value = |key: &str| {
            let mut pairs = request.uri.query()?.split('&');
            pairs
                .find_map(|pair| pair.strip_prefix(key))
                .map(|text| percent_decode_str(text).collect())
        };
        let path = value("path=").ok_or_else(|| ErrorKind::Usage.error("the query has no path"))?;
        Ok(Self { path: OsString::from_vec(path).into(), action: value("action=") })
    }
}
