//! The last words of a run: what changed, how to take it back, and how to go on.

use std::{env, ffi::OsStr};

use sandbar::{Record, text};
use sandbar_agent::Outcome;

use super::{Fate, RunArgs};
use crate::{
    app::App,
    changes,
    exec::quote,
    ui::{BOLD, DIM},
};

const FILES: usize = 20;
const IGNORED: usize = 4;

pub(super) fn lines(
    app: &App,
    args: &RunArgs,
    sandbox: &Record,
    outcome: &Outcome,
    fate: Fate,
) -> Vec<String> {
    if fate == Fate::Removed || outcome.replies == 0 {
        return Vec::new();
    }
    let mut lines = vec![String::new()];
    if sandbox.spec.checkpoints {
        lines.extend(changed(outcome))
    } else {
        lines.push("Checkpoints are off, so no change was recorded.".into())
    }

    // The commands must work from where the user is.
    let home = app
        .home_flag
        .as_ref()
        .filter(|home| env::var_os("SANDBAR_HOME").is_none_or(|set| set != **home));
    let (id, sandbar) = (&sandbox.id, format!("sandbar{}", flag("--home", home)));
    let is_inside = env::current_dir()
        .is_ok_and(|here| here == app.cwd && here.starts_with(&sandbox.workspace.root));
    let whose = if is_inside { String::new() } else { format!(" --sandbox-id {id}") };
    let mut advise = |what: &str, command: String| {
        lines.push(format!("{DIM}{what:10}{DIM:#} {BOLD}{sandbar} {command}{BOLD:#}"))
    };
    if !outcome.steps.is_empty() {
        advise("Review:", format!("diff --turn{whose}"));
        advise("Take back:", format!("undo --turn{whose}"));
    }
    if fate == Fate::Busy {
        advise("Stop jobs:", format!("sandbox stop {id}"));
    }
    let model = &args.model;
    // An address with a password or a query in it is not repeated.
    let base_url = model
        .server
        .base_url
        .as_deref()
        .map(|url| if url.contains(['@', '?']) { "URL" } else { url });
    let flags = [
        ("--provider", model.server.provider.as_deref()),
        ("--base-url", base_url),
        ("--model", model.model.as_deref()),
    ];
    let flags: String = flags.into_iter().map(|(name, value)| flag(name, value)).collect();
    advise("Go on:", format!("run --sandbox-id {id}{flags} \"…\""));
    lines
}

fn changed(outcome: &Outcome) -> Vec<String> {
    let files: Vec<_> = outcome.changes.iter().map(|file| (&file.change, file.lines)).collect();
    let mut lines = if files.is_empty() { Vec::new() } else { changes::stat(&files, FILES) };
    if !outcome.ignored.is_empty() {
        let mut named: Vec<_> = outcome.ignored.iter().take(IGNORED).map(changes::file).collect();
        named.extend((outcome.ignored.len() > IGNORED).then(|| "and more".into()));
        lines.push(format!("Ignored files changed: {}", named.join(", ")));
    }
    if outcome.steps.iter().any(|step| step.git) {
        lines.push("Git's history or state changed.".into());
    }
    if lines.is_empty() {
        lines.push("No file changed.".into());
    }
    lines
}

fn flag(name: &str, value: Option<impl AsRef<OsStr>>) -> String {
    value
        .map(|value| format!(" {name} {}", text::one_line(quote(value.as_ref()))))
        .unwrap_or_default()
}
