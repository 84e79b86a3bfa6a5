//! The one shape of an error, and its status.

use axum::{
    Json,
    http::{Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use sandbar::{Error, ErrorKind, text};
use sandbar_api::Failure;
use serde::Serialize;
use utoipa::ToSchema;

use crate::wording;

/// What a route returns.
pub type Reply<T> = Result<T, Problem>;

/// Why a request failed.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    error: Error,
}

/// Marks a response that comes from a server inside a sandbox, and so is passed on as it is.
#[derive(Clone)]
pub struct Relayed;

impl Problem {
    /// Every status that a problem can have, and what it means.
    pub const STATUSES: [(StatusCode, &str); 11] = [
        (StatusCode::BAD_REQUEST, "The request is wrong, or the driver cannot do it"),
        (StatusCode::UNAUTHORIZED, "The token is missing or wrong"),
        (StatusCode::FORBIDDEN, "The server's policy or the sandbox's permissions forbid it"),
        (StatusCode::NOT_FOUND, "There is no such sandbox, command, file or checkpoint"),
        (StatusCode::REQUEST_TIMEOUT, "The request's body stalled"),
        (StatusCode::CONFLICT, "It does not fit the present state of the sandbox"),
        (StatusCode::PAYLOAD_TOO_LARGE, "The body, or the answer, is past a limit"),
        (StatusCode::TOO_MANY_REQUESTS, "There are as many sandboxes or commands as are allowed"),
        (StatusCode::INTERNAL_SERVER_ERROR, "The server or its store failed"),
        (StatusCode::SERVICE_UNAVAILABLE, "The sandbox cannot start, or stopped meanwhile"),
        (StatusCode::INSUFFICIENT_STORAGE, "The disk is full"),
    ];

    pub fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error }
    }

    /// For a limit on how many there may be at once.
    pub fn too_many(error: Error) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, error)
    }

    /// For a call into a sandbox. What its system refuses, such as to read a directory or to connect
    /// to a closed port, is no failure of the server's.
    pub fn inside(error: Error) -> Self {
        match error.kind {
            ErrorKind::Io => Self::new(StatusCode::CONFLICT, error),
            _ => error.into(),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(Failure::status(error.kind), error)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        problem.error.into()
    }
}

impl IntoResponse for Problem {
    fn into_response(mut self) -> Response {
        self.error = wording::error(self.error);
        let mut response = (self.status, Json(&self)).into_response();
        response.extensions_mut().insert(self.error);
        response
    }
}

/// Puts the router's own refusals, which are plain text, into the same shape.
pub async fn make_uniform(response: Response, method: &Method, uri: &Uri) -> Response {
    let status = response.status();
    if !status.is_client_error() && !status.is_server_error()
        || response.extensions().get::<Relayed>().is_some()
        || response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json")
    {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let said = text::one_line(axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default());
    let error = match status {
        StatusCode::NOT_FOUND => ErrorKind::NotFound.error(format!("no route is {}", uri.path())),
        StatusCode::METHOD_NOT_ALLOWED => {
            ErrorKind::Usage.error(format!("{} does not take {method}", uri.path()))
        }
        StatusCode::PAYLOAD_TOO_LARGE => ErrorKind::Limit.error(said),
        _ if status.is_server_error() => ErrorKind::Io.error(said),
        _ => ErrorKind::Usage.error(said.replacen(
            "Failed to deserialize query string",
            "the query is wrong",
            1,
        )),
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    let error = error.hint("GET /v1/openapi.json describes every route");
    (parts.headers, Problem::new(status, error)).into_response()
}
