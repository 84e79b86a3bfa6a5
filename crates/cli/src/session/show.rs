//! `sandbar session show`.

use sandbar::{OsText, Result, text};
use sandbar_agent::{Event, SessionInfo, Sessions};
use serde_json::json;

use crate::{
    app::App,
    changes,
    history::time,
    run::{call_line, doubt_line, result_lines, usage_line},
    ui::{self, BOLD, DIM, RED, YELLOW},
};

/// How many lines of a prompt are shown. An export has them all.
const PROMPT: usize = 12;

pub fn show(app: &App, sessions: &Sessions, session: &SessionInfo) -> Result<()> {
    let events = sessions.events(&session.id)?;
    if app.json {
        let mut whole = json!(session);
        whole["events"] = json!(events);
        return ui::json(&whole);
    }
    let SessionInfo { id, model, mode, sandbox, workspace, .. } = session;
    let (model, root) = (text::one_line(model), OsText::from(&workspace.root));
    let mut lines = vec![
        format!("{BOLD}{id}{BOLD:#} with {model}, in {mode} mode"),
        format!("{sandbox} on {root}"),
    ];
    lines.extend(session.parent.iter().map(|parent| format!("a fork of {parent}")));
    lines.extend(usage_line(session.usage, None));
    lines.extend(events.iter().flat_map(lines_of));
    ui::print(lines.join("\n"))
}

fn lines_of(event: &Event) -> Vec<String> {
    match event {
        Event::Prompt { number, text, time, .. } => {
            let when = time::ago(*time);
            let heading = format!("\n{YELLOW}{BOLD}Turn {number}{BOLD:#} {DIM}{when}{DIM:#}");
            [heading].into_iter().chain(said(text)).collect()
        }
        Event::Steer { text } => said(text),
        Event::Reply { text, .. } if !text.trim().is_empty() => {
            vec![text::lines(text.trim().replace("\r\n", "\n"))]
        }
        Event::ToolCall { name, arguments, .. } => vec![call_line(name, arguments)],
        Event::ToolResult { output, is_error, ending, steps, .. } => {
            let lines = result_lines(output, *is_error, *ending, steps).into_iter();
            lines.map(|line| format!("  {line}")).collect()
        }
        Event::Note { text } => vec![format!("{DIM}sandbar: {}{DIM:#}", text::one_line(text))],
        Event::Compacted { .. } => vec![format!("{DIM}sandbar: compacted the conversation{DIM:#}")],
        Event::Result(outcome) => {
            let error = outcome.error.iter().map(|error| text::one_line(&error.message));
            let error = error.map(|error| format!("{RED}{error}{RED:#}"));
            error.chain(outcome.doubt.as_deref().map(doubt_line)).collect()
        }
        _ => Vec::new(),
    }
}

fn said(text: &str) -> Vec<String> {
    let mut lines = text.trim().lines();
    let mut shown: Vec<_> = (lines.by_ref().take(PROMPT))
        .map(|line| format!("{BOLD}» {}{BOLD:#}", changes::clip(text::one_line(line), 400)))
        .collect();
    shown.extend(lines.next().map(|_| format!("{DIM}» …{DIM:#}")));
    shown
}
