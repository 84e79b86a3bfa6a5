//! The one error type. It says what failed and why, and its hint says what to do next.

use std::{fmt::Display, io};

use serde::{Deserialize, Serialize};

/// The result of anything in Sandbar that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can tell apart without reading the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub enum ErrorKind {
    /// The request itself is wrong.
    Usage,
    /// No such sandbox, checkpoint, job or file.
    NotFound,
    /// The request clashes with other changes or with a name in use.
    Conflict,
    /// There is nothing to undo or redo.
    NothingToDo,
    /// Permissions or the sandbox's rules forbid it.
    Denied,
    /// The input is past a stated limit.
    Limit,
    /// This driver or machine cannot do it.
    Unsupported,
    /// The sandbox could not be started, or was lost.
    Sandbox,
    /// Stored data is missing or damaged.
    Corrupt,
    /// A checkpoint could not be stored.
    Store,
    /// A disk or a quota has no room.
    Full,
    /// The model could not be reached, or refused the request.
    Model,
    /// It took longer than allowed.
    Timeout,
    /// The user stopped it.
    Interrupted,
    /// Any other failure of the operating system.
    Io,
}

/// A failure, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Error {
    /// The category.
    pub kind: ErrorKind,
    /// What failed, and why.
    pub message: String,
    /// What to do next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl ErrorKind {
    /// An error of this kind.
    pub fn error(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string(), hint: None }
    }
}

impl Error {
    /// Adds what to do next.
    #[must_use]
    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Files the error under another kind, as when an I/O error means that a sandbox failed.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| {
            let kind = match error.kind() {
                io::ErrorKind::NotFound => ErrorKind::NotFound,
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                    ErrorKind::Denied
                }
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::Full,
                _ => ErrorKind::Io,
            };
            kind.error(error)
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Puts what was being done in front of why it failed.
pub trait Context<T> {
    /// As in `.context(|| format!("cannot read {name}"))`.
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| {
            let cause = Error::from(cause.into());
            Error { message: format!("{}: {}", doing(), cause.message), ..cause }
        })
    }
}
