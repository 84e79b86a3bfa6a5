//! `sandbar exec` and `sandbar shell`: one command in a sandbox, wired to this process's streams.

pub mod input;
pub mod question;
pub mod signals;
pub mod streams;
pub mod terminal;

use std::{
    ffi::{OsStr, OsString},
    io::{self, IsTerminal},
    os::unix::ffi::OsStrExt,
    time::Duration,
};

use futures::TryStreamExt;
use sandbar::{
    Action, Command, Control, Ending, ErrorKind, Exit, Handle, Output, Record, Result, Step, text,
};
use sandbar_server::ExecResult;
use serde_json::json;

use self::{input::Input, signals::Signals, streams::Streams, terminal::RawMode};
use crate::{
    app::App,
    choice::{self, Choice},
    history::apply::{self, ApplyFlag},
    ui::{self, DIM},
};

const SIGINT: u8 = 2;
const SIGPIPE: u8 = 13;

#[derive(clap::Args)]
pub struct ExecArgs {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    words: Vec<OsString>,
    /// End the command, and all that it started, after this long
    #[arg(long, value_name = "SECS", value_parser = choice::seconds)]
    timeout: Option<Duration>,
    /// Run it in the background, and print the job's id
    #[arg(short, long, requires = "sandbox_id")]
    detach: bool,
    #[command(flatten)]
    shell: ShellArgs,
}

#[derive(clap::Args)]
pub struct ShellArgs {
    /// Run as root, to install system packages in an --image
    #[arg(long)]
    root: bool,
    #[command(flatten)]
    apply: ApplyFlag,
    #[command(flatten)]
    choice: Choice,
}

pub async fn exec(app: &App, args: ExecArgs) -> Result<u8> {
    let action = Action::new(label(&args.words));
    let command =
        Command { timeout: args.timeout, detach: args.detach, ..Command::argv(args.words) };
    in_sandbox(app, &args.shell, &action, command).await
}

pub async fn shell(app: &App, args: ShellArgs) -> Result<u8> {
    if app.json {
        return Err(ErrorKind::Usage
            .error("a shell has no JSON form")
            .hint("use: sandbar exec --json -- CMD"));
    }
    in_sandbox(app, &args, &Action::new("shell"), Command::default()).await
}

/// The command line as it could be typed again.
fn label(words: &[OsString]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

/// A word as a shell would take it.
pub fn quote(word: &OsStr) -> String {
    let word = String::from_utf8_lossy(word.as_bytes());
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=.,/:@%".contains(c));
    if is_plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

async fn in_sandbox(app: &App, args: &ShellArgs, action: &Action, command: Command) -> Result<u8> {
    let existing = args.choice.existing(app).await?;
    let mut signals = Signals::catch()?;
    let is_one_off = existing.is_none();
    let sandbox = match existing {
        Some(sandbox) => sandbox,
        None => args.choice.new.start(app, action, signals.until_asked_to_end()).await?,
    };
    let command = Command {
        root: args.root,
        cwd: sandbox.start_directory(&app.cwd),
        step_at_pauses: true,
        ..command
    };
    if command.detach {
        return detach(app, &sandbox, action, &command).await;
    }
    let attended = async {
        let ended = attend(app, &sandbox, action, command, &mut signals).await;
        if is_one_off && ended.is_err() {
            apply::rescue(app, &sandbox, &args.apply).await.unwrap_or_else(ui::note);
        }
        let (ending, exit, streams) = ended?;
        let mut result =
            streams.into_held().map(|it| ExecResult::new(ending, &exit.steps, it, Vec::new()));
        if result.is_none() && ending == Ending::TimedOut {
            ui::note("the command timed out, and was ended");
        }
        let succeeded = ending == Ending::Code(0);
        if sandbox.record.is_copy() && (is_one_off || args.apply.wanted(succeeded)) {
            let applied = apply::or_discard(app, &sandbox, &args.apply, succeeded).await?;
            result.iter_mut().for_each(|result| result.checkpoint.clone_from(&applied));
        } else if !app.json && io::stderr().is_terminal() {
            summarise(&exit.steps, &sandbox.record);
        }
        result.iter().try_for_each(ui::json).map(|()| ending.exit_code())
    };
    let ran = attended.await;
    if is_one_off && let Err(error) = sandbox.stop().await {
        ui::note(format!("the sandbox did not stop cleanly: {error}"));
    }
    ran
}

async fn detach(app: &App, sandbox: &Handle, action: &Action, command: &Command) -> Result<u8> {
    drop(sandbox.spawn(action, command).await?);
    if app.json {
        ui::json(&json!({ "id": action.id, "sandbox": sandbox.record.id }))
    } else {
        ui::print(&action.id)
    }?;
    Ok(0)
}

/// Runs a command in the foreground, and returns how it ended for this process.
async fn attend(
    app: &App,
    sandbox: &Handle,
    action: &Action,
    mut command: Command,
    signals: &mut Signals,
) -> Result<(Ending, Exit, Streams)> {
    let at_keyboard = terminal::is_in_foreground();
    command.terminal = terminal::size().filter(|_| at_keyboard && !app.json);
    command.merge_output = command.terminal.is_some() && io::stderr().is_terminal();
    command.ask_about_hosts = at_keyboard && io::stderr().is_terminal();
    command.stdin = at_keyboard || input::is_worth_reading();
    if command.terminal.is_some() {
        command.env.extend(terminal::variables());
    }

    let mut output = sandbox.spawn(action, &command).await?;
    let raw = command.terminal.map(|_| RawMode::enter()).transpose()?;
    let (input, mut streams) = (Input::default(), Streams::new(app.json));
    let mut killed_by = None;
    let read = async {
        let mut is_heard = true;
        loop {
            match output.try_next().await? {
                Some(Output::Exit(exit)) => return Ok((exit, is_heard)),
                Some(Output::HostWanted(host)) => {
                    input.ask(app.sandbar.home(), sandbox, &host).await?
                }
                Some(piece) if is_heard => {
                    is_heard = streams.take(piece).await?;
                    if !is_heard {
                        sandbox.control(&action.id, Control::Terminate).await?;
                    }
                }
                Some(_) => {}
                None => {
                    return Err(sandbar::no_exit());
                }
            }
        }
    };
    let (exit, is_heard): (Exit, bool) = tokio::select! {
        read = read => read?,
        never = input.feed(sandbox, &action.id), if command.stdin => match never {},
        never = signals.pass_on(sandbox, &action.id, &mut killed_by) => match never {},
    };
    drop(raw);
    // On a terminal Ctrl-C is only a byte, and reaches no further than the foreground.
    if exit.lingers && command.terminal.is_some() && exit.ending == Ending::Signal(SIGINT) {
        sandbox.control(&action.id, Control::Terminate).await?;
        sandbox.wait(&action.id).await?;
    }

    let ending = killed_by.or((!is_heard).then_some(SIGPIPE)).map_or(exit.ending, Ending::Signal);
    Ok((ending, exit, streams))
}

fn summarise(steps: &[Step], record: &Record) {
    let changed = match steps {
        [] => return,
        _ if record.is_copy() => {
            format!("changed the copy; see: sandbar diff --sandbox-id {}", record.id)
        }
        [Step { changes, git, .. }] => match changes.added + changes.modified + changes.deleted {
            0 if *git => "changed git's history or state; `sandbar undo` takes that back".into(),
            0 => return,
            files => {
                format!("changed {}; `sandbar undo` takes that back", text::count(files, "file"))
            }
        },
        steps => format!("made {} steps; `sandbar undo --turn` takes them back", steps.len()),
    };
    ui::aside(format_args!("{DIM}sandbar: {changed}{DIM:#}"));
}
