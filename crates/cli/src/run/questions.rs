//! What `run` asks on a terminal: approvals, the model's questions, and which session to resume.

use std::io;

use rustix::termios::{QueueSelector, tcflush};
use sandbar::{ErrorKind, Handle, Result, SessionId, text};
use sandbar_agent::{Decision, Event, Request, SessionInfo, tools::Preview};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{lines, open::has_terminal};
use crate::{
    app::App,
    changes,
    exec::{input, question::question},
    history::time,
    ui::{self, BOLD, DIM, YELLOW},
};

/// How many sessions are offered.
const OFFERED: usize = 20;

/// Puts each event to the user, and sends on the answer.
pub async fn answer(
    app: &App,
    sandbox: &Handle,
    mut events: UnboundedReceiver<Event>,
    send: &dyn Fn(Request),
) {
    while let Some(event) = events.recv().await {
        match event {
            Event::HostWanted { host } => {
                let keys = async || tokio::task::spawn_blocking(input::read).await.ok()?;
                question(app.sandbar.home(), sandbox, &host, keys).await.unwrap_or_else(ui::note);
            }
            Event::Approval { id, preview, place, always } => {
                send(Request::Approve { id, decision: approve(&preview, &place, &always).await });
            }
            Event::Question { id, question, options } => match ask(&question, &options).await {
                Some(text) => send(Request::Answer { id, text }),
                None => send(Request::Close),
            },
            _ => {}
        }
    }
}

/// Shows all of the command or the diff: what is approved must be what was seen.
async fn approve(preview: &Preview, place: &str, always: &str) -> Decision {
    let (shown, verb) = match preview {
        Preview::Command { command, cwd, .. } => {
            let lines = text::lines(command.trim());
            let lines = lines.lines().map(|line| format!("{BOLD}{line}{BOLD:#}"));
            (lines.collect(), format!("run this at {}", text::one_line(cwd)))
        }
        Preview::Edit { path, diff } => {
            (lines::diff(diff, usize::MAX), format!("edit {}", text::one_line(path)))
        }
        Preview::Other { summary } => (vec![text::one_line(summary)], "do this".into()),
    };
    shown.iter().for_each(|line| ui::aside(format_args!("  {line}")));
    ui::aside(format_args!("{YELLOW}sandbar:{YELLOW:#} {verb}, {place}?"));
    loop {
        let answer = line(&format!("[y]es, [n]o, [a]lways ({always}): ")).await;
        match answer.map(|answer| answer.to_lowercase()).as_deref() {
            Some("y" | "yes") => return Decision::Yes,
            Some("a" | "always") => return Decision::Always,
            Some("n" | "no") | None => return Decision::No,
            Some(_) => {}
        }
    }
}

async fn ask(question: &str, options: &[String]) -> Option<String> {
    ui::aside(format_args!("{BOLD}{}{BOLD:#}", text::lines(question)));
    for (number, option) in (1..).zip(options) {
        ui::aside(format_args!("  {number}. {}", text::one_line(option)));
    }
    let answer = line("your answer: ").await?;
    Some(numbered(options, &answer).cloned().unwrap_or(answer))
}

/// Asks which of these sessions to continue.
pub async fn pick(sessions: &[SessionInfo]) -> Result<SessionId> {
    if !has_terminal() {
        let error = ErrorKind::Usage.error("--resume needs a terminal to ask on");
        return Err(error.hint("use --continue, or --session ID from `sandbar session list`"));
    }
    let sessions = &sessions[..sessions.len().min(OFFERED)];
    for (number, session) in (1..).zip(sessions) {
        let (title, when) = (changes::headline(&session.title, 50), time::ago(session.updated));
        let turns = text::count(session.turns.into(), "turn");
        ui::aside(format_args!("{number:3}. {title} {DIM}{turns}, {when}{DIM:#}"));
    }
    while let Some(answer) = line("continue which? [1]: ").await {
        if let Some(session) = numbered(sessions, if answer.is_empty() { "1" } else { &answer }) {
            return Ok(session.id.clone());
        }
    }
    Err(ErrorKind::Interrupted.error("no session was picked"))
}

fn numbered<'a, T>(choices: &'a [T], answer: &str) -> Option<&'a T> {
    choices.get(answer.parse::<usize>().ok()?.checked_sub(1)?)
}

/// Reads a line. What was typed before the prompt was not meant for it.
async fn line(prompt: &str) -> Option<String> {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    ui::prompt(prompt);
    let line = tokio::task::spawn_blocking(input::read).await.ok()??;
    Some(String::from_utf8_lossy(&line).trim().to_owned())
}
