//! Starts a command: to its end, with its output streamed, or as a job.

use std::time::Duration;

use axum::{
    Json,
    extract::{Query, State},
    http::StatusCode,
    response::Response,
};
use futures::{StreamExt, TryStreamExt, stream};
use sandbar::{
    Action, ActionId, CheckpointId, Command, Context, Control, Ending, ErrorKind, Output,
    OutputStream, Step, TerminalSize,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Binary, InSandbox,
    commands::CommandInfo,
    events::{self, Event, Format},
    parting,
    values::{Env, Seconds, Text, Words},
};
use crate::{
    Shared,
    bodies::Object,
    problem::{Problem, Reply},
    table::InUse,
    wording,
};

/// A command, and how to run it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    command: Program,
    /// An id of your choice. While the sandbox runs, a request with the same id does not run the
    /// command again, but gets its result.
    id: Option<ActionId>,
    /// Where it starts: absolute, or relative to the workspace.
    #[schema(inline)]
    cwd: Option<Text>,
    /// Variables on top of the sandbox's own.
    #[serde(default)]
    env: Env,
    /// Ends it, and all that it started, after this many seconds. Its exit code is then 124.
    #[schema(inline)]
    timeout: Option<Seconds>,
    /// Text for its stdin.
    stdin: Option<String>,
    /// Leaves its stdin open for more. A terminal's always is.
    #[serde(default)]
    stdin_open: bool,
    /// Gives it a terminal of this size. All of its output is then stdout.
    terminal: Option<TerminalSize>,
    /// Sends its stderr to its stdout, which keeps the two in order.
    #[serde(default)]
    merge_output: bool,
    /// Keeps it from changing the workspace.
    #[serde(default)]
    read_only: bool,
    /// Runs it as root, to install system packages in an image.
    #[serde(default)]
    root: bool,
}

/// A script for `bash`, or `sh` where there is none; or a program and its arguments.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "give a script, or an array of one or more words, with no NUL")]
#[schema(examples("echo hi"))]
enum Program {
    Script(#[schema(inline)] Text),
    Words(#[schema(inline)] Words),
}

/// How a command ended, and all that it printed.
#[derive(Serialize, ToSchema)]
pub struct ExecResult {
    /// Its status: 124 if it timed out, and 128 and a number if that signal killed it.
    pub exit_code: u8,
    /// Its stdout, with U+FFFD for what is not UTF-8.
    pub stdout: String,
    /// Its stderr, likewise.
    pub stderr: String,
    /// The state after it, if it changed the workspace.
    #[schema(required)]
    pub checkpoint: Option<CheckpointId>,
    /// Sandbar's own word on it: a refused host, a reverted git hook, a limit reached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl ExecResult {
    /// Of a command that printed this on stdout and stderr.
    pub fn new(ending: Ending, steps: &[Step], printed: [Vec<u8>; 2], notes: Vec<String>) -> Self {
        let [stdout, stderr] = printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let checkpoint = steps.last().map(|step| step.id.clone());
        Self { exit_code: ending.exit_code(), stdout, stderr, checkpoint, notes }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Streaming {
    #[serde(default)]
    format: Format,
}

/// Run a command to its end
///
/// The command is ended if the client goes: at once, or with an `id` after a minute without a retry.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/exec", tag = "commands", params(InSandbox),
    request_body = Exec,
    responses((status = 200, description = "It ran, whatever its exit code", body = ExecResult)))]
pub async fn run_command(
    server: State<Shared>,
    sandbox: InUse,
    Object(exec): Object<Exec>,
) -> Reply<Json<ExecResult>> {
    let (id, mut output) = match exec.id {
        Some(_) => exec.start_patiently(sandbox.clone()).await?,
        None => exec.start(&sandbox, false).await?,
    };
    let (mut printed, mut notes) = ([Vec::new(), Vec::new()], Vec::new());
    let max = server.policy.max_output;
    while let Some(piece) = output.try_next().await? {
        match piece {
            Output::Stdout(bytes) => printed[0].extend_from_slice(&bytes),
            Output::Stderr(bytes) => printed[1].extend_from_slice(&bytes),
            Output::Note(note) => notes.push(wording::note(note)),
            Output::Skipped(count) => notes.push(format!("{count} bytes are no longer kept")),
            Output::HostWanted(_) => {}
            Output::Exit(exit) => {
                return Ok(Json(ExecResult::new(exit.ending, &exit.steps, printed, notes)));
            }
        }
        if printed[0].len() + printed[1].len() > max {
            sandbox.control(&id, Control::Terminate).await?;
            return Err(ErrorKind::Limit
                .error(format!("the command printed more than {max} bytes, and was ended"))
                .hint("use exec/stream, or send its output to a file")
                .into());
        }
    }
    Err(sandbar::no_exit().into())
}

/// Run a command, and stream its output
///
/// The answer has one JSON event a line. If the client goes, the command waits a minute for it to
/// read on from its last `offset`, and is then ended.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/exec/stream", tag = "commands",
    params(InSandbox, Streaming), request_body = Exec,
    responses((status = 200, description = "It has started",
        content((Event = "application/x-ndjson"), (Binary = "application/octet-stream")))))]
pub async fn stream_command(
    sandbox: InUse,
    Query(Streaming { format }): Query<Streaming>,
    Object(exec): Object<Exec>,
) -> Reply<Response> {
    let (id, output) = exec.start_patiently(sandbox).await?;
    Ok(events::respond(id, 0, output, format))
}

/// Start a command in the background
///
/// It runs on with nobody reading, and keeps the sandbox from going idle.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/jobs", tag = "commands", params(InSandbox),
    request_body = Exec,
    responses((status = 201, description = "It has started", body = CommandInfo)))]
pub async fn start_job(
    sandbox: InUse,
    Object(exec): Object<Exec>,
) -> Reply<(StatusCode, Json<CommandInfo>)> {
    let (id, _) = exec.start(&sandbox, true).await?;
    Ok((StatusCode::CREATED, Json(CommandInfo::find(&sandbox, &id).await?)))
}

impl Exec {
    /// In a task of its own, since the client may go while the command starts.
    async fn start_patiently(self, sandbox: InUse) -> Reply<(ActionId, OutputStream)> {
        let starting = tokio::spawn(async move {
            let (id, output) = self.start(&sandbox, false).await?;
            Ok((id.clone(), parting::patient(&sandbox, &id, output)))
        });
        starting.await.context(|| "a task failed")?
    }

    async fn start(self, sandbox: &InUse, detach: bool) -> Reply<(ActionId, OutputStream)> {
        let (label, command) = match self.command {
            Program::Script(Text(script)) => (script.clone(), Command::script(script)),
            Program::Words(Words(words)) => (words.join(" "), Command::argv(words)),
        };
        let mut action = Action { read_only: self.read_only, ..Action::new(label) };
        action.id = self.id.unwrap_or(action.id);
        let stays_open = self.stdin_open || self.terminal.is_some();
        let term = self.terminal.map(|_| ("TERM".into(), "xterm-256color".into()));
        let command = Command {
            cwd: self.cwd.map(|cwd| cwd.0.into()),
            env: term.into_iter().chain(self.env.pairs()).collect(),
            stdin: stays_open || self.stdin.is_some(),
            merge_output: self.merge_output || self.terminal.is_some(),
            terminal: self.terminal,
            timeout: self.timeout.map(Duration::from),
            detach,
            step_at_pauses: stays_open,
            root: self.root,
            ..command
        };

        let turn = sandbox.turn()?;
        let output = sandbox.spawn(&action, &command).await.map_err(|error| match error.kind {
            // The command is sound, and this sandbox has no root or no terminal for it.
            ErrorKind::Usage | ErrorKind::Unsupported => Problem::new(StatusCode::CONFLICT, error),
            _ => Problem::inside(error),
        })?;
        if command.stdin {
            let first = self.stdin.unwrap_or_default().into();
            sandbox.stdins().open(sandbox.sandbox.clone(), &action.id, first, stays_open);
        }
        let waiting = if detach { Vec::new() } else { sandbox.notes().take() };
        let output = stream::iter(waiting).map(Output::Note).map(Ok).chain(output).boxed();
        Ok((action.id.clone(), parting::counted(sandbox, &action.id, output, turn)))
    }
}
