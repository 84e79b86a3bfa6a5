//! A sandbox's files, with a command's rights and no more.

use std::path::Path;

use axum::{
    Json,
    body::Body,
    extract::{Query, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use sandbar::{Action, ByteStream, CheckpointId, Hit, OsText, Search, Written};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Binary, InSandbox, values::Text};
use crate::{
    Shared, bodies,
    problem::{Problem, Reply},
    table::InUse,
    wording,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct At {
    /// Relative to the workspace, absolute, or from `~`.
    #[param(inline, example = "notes/todo.txt")]
    path: Text,
}

impl At {
    fn path(&self) -> &Path {
        self.path.0.as_ref()
    }
}

/// A tar archive.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary, min_length = 1)]
#[expect(dead_code, reason = "it is for the document")]
struct Archive(Vec<u8>);

/// What a write did.
#[derive(Serialize, ToSchema)]
pub struct WriteResult {
    /// The path, with links resolved: relative to the workspace if it is inside.
    path: OsText,
    /// The state after it, if it changed the workspace.
    #[schema(required)]
    checkpoint: Option<CheckpointId>,
    /// Sandbar's own word on it, such as that a git hook was reverted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl From<Written> for WriteResult {
    fn from(Written { path, step, notes }: Written) -> Self {
        Self { path, checkpoint: step.map(|step| step.id), notes: wording::notes(notes) }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Searching {
    /// Where to start. By default, the workspace.
    #[param(inline)]
    path: Option<Text>,
    /// Only the paths that match this, as a line of `.gitignore` would.
    glob: Option<String>,
    /// A regular expression to find in each text file. Without one, paths are listed.
    pattern: Option<String>,
    /// Whether the pattern matches either letter case.
    #[serde(default)]
    ignore_case: bool,
    /// How many levels to go down. By default, all.
    #[param(maximum = 65535)]
    depth: Option<u16>,
    /// Includes `.git` and what git ignores.
    #[serde(default)]
    all: bool,
    /// The most hits wanted. No more than 10,000 are given.
    #[param(maximum = 65535)]
    limit: Option<u16>,
}

/// What a search found.
#[derive(Serialize, ToSchema)]
pub struct SearchResult {
    /// In the order of their paths and lines.
    hits: Vec<Found>,
    /// Whether the limit left some out.
    more: bool,
}

/// A path, or one line of a file.
#[derive(Serialize, ToSchema)]
#[schema(as = Hit)]
struct Found {
    path: OsText,
    is_directory: bool,
    /// The number, from 1, of the line that matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    /// Up to 500 bytes of that line.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

/// Read a file
#[utoipa::path(get, path = "/v1/sandboxes/{id}/files", tag = "files", params(InSandbox, At),
    responses((status = 200, description = "Its bytes", body = inline(Binary),
        content_type = "application/octet-stream")))]
pub async fn read_file(sandbox: InUse, at: Query<At>) -> Reply<Response> {
    Ok(download(&sandbox, sandbox.read(at.path()).await.map_err(Problem::inside)?))
}

/// Write a file, and make the directories above it
#[utoipa::path(put, path = "/v1/sandboxes/{id}/files", tag = "files", params(InSandbox, At),
    request_body(content = inline(Option<Binary>), content_type = "application/octet-stream"),
    responses((status = 200, description = "It is written", body = WriteResult)))]
pub async fn write_file(
    server: State<Shared>,
    sandbox: InUse,
    at: Query<At>,
    body: Body,
) -> Reply<Json<WriteResult>> {
    let action = Action::new(format!("write {}", at.path.0));
    let write = |bytes| sandbox.write(&action, at.path(), bytes);
    Ok(Json(bodies::upload(body, server.policy.max_upload, write).await?.into()))
}

/// Read a file or directory as a tar archive
#[utoipa::path(get, path = "/v1/sandboxes/{id}/archive", tag = "files", params(InSandbox, At),
    responses((status = 200, description = "An archive with one top-level entry",
        body = inline(Binary), content_type = "application/octet-stream")))]
pub async fn read_archive(sandbox: InUse, at: Query<At>) -> Reply<Response> {
    Ok(download(&sandbox, sandbox.pack(at.path()).await.map_err(Problem::inside)?))
}

/// Unpack a tar archive
///
/// The archive has one top-level entry, which is put at `path`, or inside it if that is a directory.
/// So what `tar -C DIR -c .` makes ends up right in `path`.
#[utoipa::path(put, path = "/v1/sandboxes/{id}/archive", tag = "files", params(InSandbox, At),
    request_body(content = inline(Archive), content_type = "application/octet-stream"),
    responses((status = 200, description = "It is unpacked", body = WriteResult)))]
pub async fn write_archive(
    server: State<Shared>,
    sandbox: InUse,
    at: Query<At>,
    body: Body,
) -> Reply<Json<WriteResult>> {
    let action = Action::new(format!("unpack {}", at.path.0));
    let unpack = |bytes| sandbox.unpack(&action, at.path(), bytes);
    Ok(Json(bodies::upload(body, server.policy.max_upload, unpack).await?.into()))
}

/// List files, or find text in them
#[utoipa::path(get, path = "/v1/sandboxes/{id}/search", tag = "files", params(InSandbox, Searching),
    responses((status = 200, description = "The hits", body = SearchResult)))]
pub async fn search_files(
    sandbox: InUse,
    Query(asked): Query<Searching>,
) -> Reply<Json<SearchResult>> {
    let search = Search {
        path: asked.path.map(|path| path.0.into()).unwrap_or_default(),
        glob: asked.glob,
        pattern: asked.pattern,
        ignore_case: asked.ignore_case,
        depth: asked.depth.map(Into::into),
        all: asked.all,
        limit: asked.limit.map(Into::into),
    };
    let found = sandbox.search(&search).await.map_err(Problem::inside)?;
    let hits = found.hits.into_iter().map(|Hit { path, is_directory, line }| {
        let (line, text) = line.unzip();
        Found { path, is_directory, line, text }
    });
    Ok(Json(SearchResult { hits: hits.collect(), more: found.more }))
}

fn download(sandbox: &InUse, bytes: ByteStream) -> Response {
    ([(CONTENT_TYPE, "application/octet-stream")], Body::from_stream(sandbox.hold(bytes)))
        .into_response()
}
