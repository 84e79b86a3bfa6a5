//! Commands and jobs that have started: their state, output, stdin, terminal and end.

use axum::{
    Json,
    body::Body,
    extract::{Path, Query},
    http::StatusCode,
    response::Response,
};
use futures::TryStreamExt;
use jiff::Timestamp;
use sandbar::{ActionId, Control, Ending, ErrorKind, Process, Result, TerminalSize};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Binary, InSandbox,
    events::{self, Event, Format},
    parting,
};
use crate::{
    bodies::{self, Object},
    problem::Reply,
    table::InUse,
};

/// A command or job.
#[derive(Serialize, ToSchema)]
pub struct CommandInfo {
    id: ActionId,
    /// Its first 4 KiB.
    command: String,
    started: Timestamp,
    /// Whether it was started in the background.
    job: bool,
    /// Whether it, or anything that it started, still runs.
    running: bool,
    /// Its status, once it has ended.
    #[schema(required)]
    exit_code: Option<u8>,
}

impl From<Process> for CommandInfo {
    fn from(Process { id, label, started, detached, ending, running }: Process) -> Self {
        let exit_code = ending.map(Ending::exit_code);
        Self { id, command: label, started, job: detached, running, exit_code }
    }
}

impl CommandInfo {
    pub async fn find(sandbox: &InUse, id: &ActionId) -> Result<Self> {
        match sandbox.processes().await?.into_iter().find(|it| it.id == *id && it.running) {
            Some(process) => Ok(process.into()),
            None => sandbox.wait(id).await.map(Into::into),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Which {
    /// The command's id.
    #[param(inline)]
    command: ActionId,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Waiting {
    /// Answers only when it, and all that it started, have ended.
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Reading {
    /// Where to begin. The last 4 MiB are kept.
    #[serde(default)]
    #[param(minimum = 0)]
    offset: i64,
    /// Whether to go on until it ends. By default, yes.
    follow: Option<bool>,
    #[serde(default)]
    format: Format,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Closing {
    /// Closes its stdin afterwards. On a terminal, send Ctrl-D instead.
    #[serde(default)]
    close: bool,
}

/// How to end a command.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Signalling {
    #[serde(default)]
    signal: Signal,
}

/// SIGINT or SIGTERM, for it and all that it started. What ignores that is soon killed.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Signal {
    Interrupt,
    #[default]
    Terminate,
}

/// List the jobs, and the commands that still have a process
#[utoipa::path(get, path = "/v1/sandboxes/{id}/commands", tag = "commands", params(InSandbox),
    responses((status = 200, description = "Oldest first", body = Vec<CommandInfo>)))]
pub async fn list_commands(sandbox: InUse) -> Reply<Json<Vec<CommandInfo>>> {
    Ok(Json(sandbox.processes().await?.into_iter().map(Into::into).collect()))
}

/// Show a command, or wait for it
#[utoipa::path(get, path = "/v1/sandboxes/{id}/commands/{command}", tag = "commands",
    params(InSandbox, Which, Waiting),
    responses((status = 200, description = "The command", body = CommandInfo)))]
pub async fn get_command(
    sandbox: InUse,
    which: Path<Which>,
    waiting: Query<Waiting>,
) -> Reply<Json<CommandInfo>> {
    Ok(Json(match waiting.wait {
        true => sandbox.wait(&which.command).await?.into(),
        false => CommandInfo::find(&sandbox, &which.command).await?,
    }))
}

/// Stream a command's output from an offset
#[utoipa::path(get, path = "/v1/sandboxes/{id}/commands/{command}/output", tag = "commands",
    params(InSandbox, Which, Reading),
    responses((status = 200, description = "Its output",
        content((Event = "application/x-ndjson"), (Binary = "application/octet-stream")))))]
pub async fn read_output(
    sandbox: InUse,
    Path(Which { command }): Path<Which>,
    Query(Reading { offset, follow, format }): Query<Reading>,
) -> Reply<Response> {
    let offset = u64::try_from(offset).map_err(|_| ErrorKind::Usage.error("offset is below 0"))?;
    let output = sandbox.attach(&command, offset, follow.unwrap_or(true)).await?;
    let output = parting::patient(&sandbox, &command, output);
    Ok(events::respond(command, offset, output, format))
}

/// Send bytes to a command's stdin or terminal
#[utoipa::path(post, path = "/v1/sandboxes/{id}/commands/{command}/stdin", tag = "commands",
    params(InSandbox, Which, Closing),
    request_body(content = inline(Option<Binary>), content_type = "application/octet-stream"),
    responses((status = 204, description = "They are on their way, in order")))]
pub async fn write_stdin(
    sandbox: InUse,
    which: Path<Which>,
    closing: Query<Closing>,
    body: Body,
) -> Reply<StatusCode> {
    let id = &which.command;
    let Some(stdin) = sandbox.stdins().get(id) else {
        CommandInfo::find(&sandbox, id).await?;
        return Err(ErrorKind::Conflict
            .error(format!("the stdin of {id} is closed"))
            .hint("start a command with \"stdin_open\": true")
            .into());
    };
    // It may be a person typing, and the command's own pace holds it back.
    let mut pieces = bodies::limited(body, u64::MAX, None)?;
    // A command is free to stop reading.
    while let Some(piece) = pieces.try_next().await?
        && stdin.send(piece).await.is_ok()
    {}
    if closing.close {
        sandbox.stdins().close(id);
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Change the size of a command's terminal
#[utoipa::path(post, path = "/v1/sandboxes/{id}/commands/{command}/resize", tag = "commands",
    params(InSandbox, Which), request_body = TerminalSize,
    responses((status = 204, description = "It is changed")))]
pub async fn resize_terminal(
    sandbox: InUse,
    which: Path<Which>,
    Object(size): Object<TerminalSize>,
) -> Reply<StatusCode> {
    sandbox.control(&which.command, Control::Resize(size)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End a command and all that it started
#[utoipa::path(post, path = "/v1/sandboxes/{id}/commands/{command}/signal", tag = "commands",
    params(InSandbox, Which), request_body = Signalling,
    responses((status = 204, description = "The signal is sent")))]
pub async fn signal_command(
    sandbox: InUse,
    which: Path<Which>,
    Object(Signalling { signal }): Object<Signalling>,
) -> Reply<StatusCode> {
    let control = match signal {
        Signal::Interrupt => Control::Interrupt,
        Signal::Terminate => Control::Terminate,
    };
    sandbox.control(&which.command, control).await?;
    Ok(StatusCode::NO_CONTENT)
}
