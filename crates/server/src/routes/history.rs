//! A sandbox's checkpoints, and the ways back through them.

use std::{os::unix::ffi::OsStringExt, path::PathBuf, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use futures::{TryStreamExt, stream::BoxStream};
use jiff::Timestamp;
use sandbar::{
    ChangeKind, DiffQuery, DiffRange, Entry, ErrorKind, FileDiff, History, LogQuery, OsText,
    Result, Rewind, RewindOptions, Rewound, Selection, Step, TreePath,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::InSandbox;
use crate::{Shared, bodies::Object, problem::Reply, table::InUse, wording};

const USUAL_LIMIT: u16 = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// At most this many. By default, 100.
    #[param(maximum = 65535)]
    limit: Option<u16>,
    /// None older than this.
    since: Option<Timestamp>,
    /// Only those that changed this path, or something under it.
    path: Option<String>,
    /// Names the first 50 of each one's changes.
    #[serde(default)]
    files: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Which {
    /// The checkpoint's id, a prefix of that, or its name.
    checkpoint: String,
}

/// A checkpoint to take.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCheckpoint {
    /// A name that works wherever its id does. A checkpoint with one never expires.
    name: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Comparing {
    /// The older checkpoint. Without it, this shows what one step changed.
    from: Option<String>,
    /// The newer checkpoint: by default the present or, without `from`, the last step.
    to: Option<String>,
    /// Only this path, and what is under it.
    path: Option<String>,
    /// Includes `.git` and what git ignores.
    #[serde(default)]
    all: bool,
}

/// How one file differs.
#[derive(Serialize, ToSchema)]
#[schema(as = FileDiff)]
pub struct Difference {
    path: OsText,
    kind: ChangeKind,
    /// The lines added, unless it is binary.
    added: Option<u64>,
    /// The lines removed, unless it is binary.
    removed: Option<u64>,
    /// Its part of the patch, with U+FFFD for what is not UTF-8.
    patch: String,
}

/// What to take back.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The step. By default, the newest that is not yet undone.
    checkpoint: Option<String>,
    /// Writes conflict markers where it would refuse.
    #[serde(default)]
    merge: bool,
    /// Touches only these paths, and what is under them.
    #[serde(default)]
    paths: Vec<String>,
    /// Says what it would do, and changes nothing.
    #[serde(default)]
    dry_run: bool,
    /// Goes ahead while a command is writing.
    #[serde(default)]
    force: bool,
}

/// Which state to go back to.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// The checkpoint's id or name.
    checkpoint: String,
    /// Takes the state before its step.
    #[serde(default)]
    before: bool,
    /// Restores `.git` too.
    #[serde(default)]
    git: bool,
    /// Touches only these paths, and what is under them.
    #[serde(default)]
    paths: Vec<String>,
    /// Says what it would do, and changes nothing.
    #[serde(default)]
    dry_run: bool,
    /// Goes ahead while a command is writing.
    #[serde(default)]
    force: bool,
}

/// How to redo.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Redo {
    /// Touches only these paths, and what is under them.
    #[serde(default)]
    paths: Vec<String>,
    /// Says what it would do, and changes nothing.
    #[serde(default)]
    dry_run: bool,
    /// Goes ahead while a command is writing.
    #[serde(default)]
    force: bool,
}

/// List the checkpoints
#[utoipa::path(get, path = "/v1/sandboxes/{id}/checkpoints", tag = "history",
    params(InSandbox, Listing),
    responses((status = 200, description = "Newest first", body = Vec<Entry>)))]
pub async fn list_checkpoints(
    sandbox: InUse,
    Query(asked): Query<Listing>,
) -> Reply<Json<Vec<Entry>>> {
    let query = LogQuery {
        limit: Some(asked.limit.unwrap_or(USUAL_LIMIT).into()),
        since: asked.since,
        paths: inside(&sandbox, asked.path)?,
        files: if asked.files { Step::MAX_FILES } else { 0 },
    };
    Ok(Json(history(&sandbox)?.log(&query).await?))
}

/// Take a checkpoint
#[utoipa::path(post, path = "/v1/sandboxes/{id}/checkpoints", tag = "history", params(InSandbox),
    request_body = NewCheckpoint,
    responses((status = 201, description = "It is taken", body = Entry)))]
pub async fn create_checkpoint(
    sandbox: InUse,
    Object(new): Object<NewCheckpoint>,
) -> Reply<(StatusCode, Json<Entry>)> {
    Ok((StatusCode::CREATED, Json(history(&sandbox)?.checkpoint(new.name.as_deref()).await?)))
}

/// Show a checkpoint, with the first 50 of its changes
#[utoipa::path(get, path = "/v1/sandboxes/{id}/checkpoints/{checkpoint}", tag = "history",
    params(InSandbox, Which),
    responses((status = 200, description = "The checkpoint", body = Entry)))]
pub async fn get_checkpoint(sandbox: InUse, which: Path<Which>) -> Reply<Json<Entry>> {
    Ok(Json(history(&sandbox)?.entry(&which.checkpoint).await?))
}

/// Compare two states, a file at a time
#[utoipa::path(get, path = "/v1/sandboxes/{id}/diff", tag = "history", params(InSandbox, Comparing),
    responses((status = 200, description = "In the order of their paths", body = Vec<Difference>)))]
pub async fn get_diff(
    server: State<Shared>,
    sandbox: InUse,
    Query(asked): Query<Comparing>,
) -> Reply<Json<Vec<Difference>>> {
    let (mut files, mut all, mut size) = (asked.compare(&sandbox).await?, Vec::new(), 0);
    while let Some(FileDiff { change, lines, patch }) = files.try_next().await? {
        size += patch.len();
        if size > server.policy.max_output {
            return Err(ErrorKind::Limit
                .error(format!("the diff has more than {} bytes", server.policy.max_output))
                .hint("name a path, or read it from /patch, which streams")
                .into());
        }
        let ((added, removed), patch) = (lines.unzip(), patch.to_string_lossy().into_owned());
        all.push(Difference { path: change.path, kind: change.kind, added, removed, patch });
    }
    Ok(Json(all))
}

/// Compare two states, as a patch that `git apply` takes
#[utoipa::path(get, path = "/v1/sandboxes/{id}/patch", tag = "history", params(InSandbox, Comparing),
    responses((status = 200, description = "The patch", body = String, content_type = "text/x-diff")))]
pub async fn get_patch(sandbox: InUse, Query(asked): Query<Comparing>) -> Reply<impl IntoResponse> {
    let patches = asked.compare(&sandbox).await?.map_ok(|file| file.patch.0.into_vec());
    Ok(([(CONTENT_TYPE, "text/x-diff")], Body::from_stream(sandbox.hold(patches))))
}

/// Take back one step, and keep everything since
///
/// If later changes conflict, nothing is touched and the status is 409.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/undo", tag = "history", params(InSandbox),
    request_body = Undo,
    responses((status = 200, description = "It is taken back", body = Rewound)))]
pub async fn undo(sandbox: InUse, Object(undo): Object<Undo>) -> Reply<Json<Rewound>> {
    let Undo { checkpoint, merge, paths, dry_run, force } = undo;
    let selection = checkpoint.map_or(Selection::LastStep, Selection::Entry);
    let options = RewindOptions { paths: inside(&sandbox, paths)?, dry_run, force };
    rewind(&sandbox, Rewind::Undo { selection, merge }, options).await
}

/// Take back the newest undo
#[utoipa::path(post, path = "/v1/sandboxes/{id}/redo", tag = "history", params(InSandbox),
    request_body = Redo,
    responses((status = 200, description = "The step is back", body = Rewound)))]
pub async fn redo(sandbox: InUse, Object(redo): Object<Redo>) -> Reply<Json<Rewound>> {
    let Redo { paths, dry_run, force } = redo;
    let options = RewindOptions { paths: inside(&sandbox, paths)?, dry_run, force };
    rewind(&sandbox, Rewind::Redo, options).await
}

/// Make the workspace equal a checkpoint
#[utoipa::path(post, path = "/v1/sandboxes/{id}/restore", tag = "history", params(InSandbox),
    request_body = Restore,
    responses((status = 200, description = "It is restored, and that can be undone", body = Rewound)))]
pub async fn restore(sandbox: InUse, Object(restore): Object<Restore>) -> Reply<Json<Rewound>> {
    let Restore { checkpoint, before, git, paths, dry_run, force } = restore;
    let options = RewindOptions { paths: inside(&sandbox, paths)?, dry_run, force };
    rewind(&sandbox, Rewind::Restore { checkpoint, before, git }, options).await
}

async fn rewind(sandbox: &InUse, rewind: Rewind, options: RewindOptions) -> Reply<Json<Rewound>> {
    let rewound = history(sandbox)?.rewind(&rewind, &options).await?;
    Ok(Json(Rewound { notes: wording::notes(rewound.notes), ..rewound }))
}

impl Comparing {
    async fn compare(self, sandbox: &InUse) -> Result<BoxStream<'static, Result<FileDiff>>> {
        let range = match self.from {
            Some(from) => DiffRange::Between(from, self.to),
            None => DiffRange::Of(self.to.map_or(Selection::LastStep, Selection::Entry)),
        };
        let query =
            DiffQuery { range, paths: inside(sandbox, self.path)?, all: self.all, stat: false };
        history(sandbox)?.diff(&query).await
    }
}

/// A path is relative to the workspace, or absolute as the sandbox sees it.
fn inside(sandbox: &InUse, paths: impl IntoIterator<Item = String>) -> Result<Vec<OsText>> {
    let relative = |path: PathBuf| {
        let path =
            TreePath::parse(path.strip_prefix(sandbox.record.root_inside()).unwrap_or(&path));
        path.map(|path| path.to_text()).map_err(|error| error.with_kind(ErrorKind::NotFound))
    };
    paths.into_iter().map(PathBuf::from).map(relative).collect()
}

fn history(sandbox: &InUse) -> Result<&Arc<dyn History>> {
    sandbox.history.as_ref().ok_or_else(|| {
        ErrorKind::Conflict.error(format!("{} was made with no checkpoints", sandbox.record.id))
    })
}
