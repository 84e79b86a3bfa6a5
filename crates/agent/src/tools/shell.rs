//! The `shell` tool.

use std::{sync::atomic::Ordering, time::Duration};

use async_trait::async_trait;
use futures::TryStreamExt;
use sandbar_core::{Command, Control, Ending, Error, ErrorKind, Exit, Output, Result};
use sandbar_model::{ToolCall, ToolSpec};
use serde::Deserialize;

use super::{Answer, Context, MAX_OUTPUT, Tool, arguments, spec};
use crate::{Event, excerpt::Excerpt};

/// Nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 5] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Shell;

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout: Option<u64>,
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        spec(
            "shell",
            "Runs a script in bash, or sh if there is none. Returns its stdout and stderr, its exit \
             status and the files that it changed. Each call is a new shell with no terminal and no \
             input: `cd` and variables do not carry over. Start a server with `&`, and send its \
             output to a file. Long output is cut to its start and end.",
            &[["command", "string", "The script."]],
            &[[
                "timeout",
                "integer",
                "Seconds to allow a command that needs more than a few minutes.",
            ]],
        )
    }

    async fn run(&self, call: &ToolCall, context: &Context<'_>) -> Result<Answer> {
        let Arguments { command: script, timeout } = arguments(call)?;
        let usual = context.options.command_timeout;
        let asked = timeout.filter(|&seconds| seconds > 0).map(Duration::from_secs);
        let timeout = asked.map_or(usual, |asked| asked.min(MAX_TIMEOUT.max(usual)));
        let action = context.action(&script);
        let command = Command {
            cwd: Some(context.cwd().into()),
            env: UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            merge_output: true,
            timeout: Some(timeout),
            ask_about_hosts: context.options.ask_about_hosts,
            ..Command::script(script)
        };
        let spawned = context.sandbox.spawn(&action, &command).await;
        let mut output = spawned.map_err(|error| not_started(error, context))?;
        let (mut excerpt, mut notes, mut interrupted) =
            (Excerpt::new(MAX_OUTPUT), Vec::new(), false);
        loop {
            let piece = tokio::select! {
                piece = output.try_next() => piece.map_err(|error| error.with_kind(ErrorKind::Sandbox))?,
                () = context.stop.cancelled(), if !interrupted => {
                    interrupted = true;
                    // It may have just ended. Any real trouble shows in its output.
                    let _ = context.sandbox.control(&action.id, Control::Interrupt).await;
                    continue;
                }
            };
            match piece {
                Some(Output::Stdout(bytes) | Output::Stderr(bytes)) => excerpt.push(&bytes),
                Some(Output::Skipped(count)) => excerpt.skip(count),
                Some(Output::Note(note)) => notes.push(note),
                Some(Output::HostWanted(host)) => (context.emit)(Event::HostWanted { host }),
                Some(Output::Exit(exit)) => return Ok(answer(excerpt, notes, exit, timeout)),
                None => {
                    return Err(sandbar_core::no_exit());
                }
            }
        }
    }
}

/// Only the script itself and its directory are the model's to put right. Anything else, such as a
/// checkpoint that fails, would stop the next command too.
fn not_started(error: Error, context: &Context<'_>) -> Error {
    match error.kind {
        ErrorKind::Usage => error,
        // A script that was written for one directory is not run in another.
        ErrorKind::NotFound if !context.is_cwd_gone.swap(true, Ordering::Relaxed) => error
            .hint("nothing was run; from now on commands and paths start at the workspace's root"),
        _ => error.with_kind(ErrorKind::Sandbox),
    }
}

fn answer(excerpt: Excerpt, notes: Vec<String>, exit: Exit, timeout: Duration) -> Answer {
    let mut advice = Vec::new();
    if excerpt.is_cut() {
        advice.push(
            "to see all of the output, send it to a file in /tmp and search or read that".into(),
        );
    }
    if exit.ending == Ending::TimedOut {
        advice.push(format!(
            "it had {} s: give a longer `timeout`, or start it with `&`",
            timeout.as_secs()
        ));
    }
    if exit.lingers {
        advice.push("processes that it started are still running".into());
    }
    Answer {
        output: excerpt.text(),
        is_error: matches!(exit.ending, Ending::TimedOut | Ending::Interrupted),
        ending: Some(exit.ending),
        steps: exit.steps,
        notes,
        advice,
    }
}
