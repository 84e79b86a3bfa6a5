//! Draws the agent's events: the model's text on stdout, and its steps on stderr.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use sandbar::{Ending, Error, Record, Result, SessionId, Step, text};
use sandbar_agent::{Event, Outcome};
use serde_json::{Value, json};

use super::{Fate, RunArgs, flags::Format, summary};
use crate::{
    app::App,
    changes,
    exec::terminal,
    ui::{self, BOLD, DIM, RED},
};

/// How many of a command's last lines are shown, if it succeeded and if it failed.
const TAIL: [usize; 2] = [3, 10];
const FILES: usize = 8;
const WIDTH: usize = 160;

pub struct Transcript {
    format: Format,
    /// Text streams to a terminal. A pipe gets whole replies, so that a retry leaves no trace.
    streams: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    spinner: Option<ProgressBar>,
    /// Whether this reply has shown any text, and the white space that it has not shown yet.
    has_text: bool,
    held: String,
}

impl Transcript {
    pub fn new(format: Format) -> Self {
        Self { format, streams: io::stdout().is_terminal(), state: Mutex::default() }
    }

    pub fn start(&self, sandbox: &Record, session: &SessionId, model: &str, is_scripted: bool) {
        ui::aside(format_args!("sandbox-id: {}", sandbox.id));
        match self.format {
            Format::StreamJson => drop(ui::json(&json!({
                "type": "start", "session": session, "sandbox": sandbox.id, "driver": sandbox.driver, "model": model,
            }))),
            Format::Text if is_scripted => ui::aside(format_args!(
                "{DIM}The replies are scripted; the tools really run.{DIM:#}"
            )),
            _ => {}
        }
    }

    /// Output that cannot be written is no reason to stop in the middle of an edit.
    pub fn show(&self, event: &Event) {
        let state = &mut *self.state.lock();
        match (self.format, event) {
            (Format::StreamJson, _) => drop(ui::json(event)),
            (Format::Json, _) | (_, Event::Thinking { .. }) => {}
            (_, Event::Request { .. }) => state.spin("thinking"),
            (_, Event::Text { text }) if self.streams => state.stream(text),
            (_, Event::Text { .. }) => {}
            (_, Event::Reply { text, .. }) => {
                state.settle();
                if !self.streams && !text.trim().is_empty() {
                    drop(ui::print(printable(text.trim_start_matches(['\r', '\n']).trim_end())));
                }
            }
            (_, Event::Retry { reason, delay_ms }) => {
                state.settle();
                ui::note(format!(
                    "the model failed: {reason}; trying again in {:.1} s",
                    *delay_ms as f64 / 1000.0
                ));
                state.spin("waiting");
            }
            (_, Event::ToolCall { name, arguments, .. }) => {
                ui::aside(call(name, arguments));
                state.spin("running");
            }
            (_, Event::HostWanted { .. }) => state.settle(),
            (_, Event::ToolResult { output, is_error, ending, steps, notes, .. }) => {
                state.settle();
                result(output, *is_error, *ending, steps)
                    .iter()
                    .for_each(|line| ui::aside(format_args!("  {line}")));
                notes.iter().for_each(ui::note);
            }
        }
    }

    /// Ends a run that has no outcome. The last event is a `result` all the same.
    pub fn fail(&self, error: &Error) -> Result<u8> {
        self.state.lock().settle();
        if self.format == Format::Text {
            return Err(error.clone());
        }
        let status =
            if error.kind == sandbar::ErrorKind::Interrupted { "interrupted" } else { "failed" };
        let result = json!({"type": "result", "status": status, "error": error, "text": "", "session": null, "sandbox": null});
        ui::json(&result).map(|()| crate::exit_code(error, 1))
    }

    pub(super) fn finish(
        &self,
        app: &App,
        args: &RunArgs,
        sandbox: &Record,
        outcome: &Outcome,
        fate: Fate,
    ) -> Result<u8> {
        self.state.lock().settle();
        if self.format == Format::Text {
            outcome.error.iter().for_each(|error| ui::error(error, false));
            summary::lines(app, args, sandbox, outcome, fate).iter().for_each(ui::aside);
        } else {
            let mut result = json!({"type": "result", "sandbox": (fate != Fate::Removed).then_some(&sandbox.id)});
            for (name, value) in json!(outcome).as_object().into_iter().flatten() {
                result[name] = value.clone();
            }
            ui::json(&result)?;
        }
        Ok(outcome.error.as_ref().map_or(0, |error| crate::exit_code(error, 1)))
    }
}

impl State {
    fn spin(&mut self, doing: &'static str) {
        self.settle();
        if io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("{spinner:.dim} {msg:.dim} {elapsed:.dim}");
            let spinner = ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            spinner.enable_steady_tick(Duration::from_millis(100));
            self.spinner = Some(spinner.with_message(doing));
        }
    }

    /// Leaves the cursor at the start of an empty line.
    fn settle(&mut self) {
        self.spinner.take().iter().for_each(ProgressBar::finish_and_clear);
        if std::mem::take(&mut self.has_text) {
            drop(ui::print(""));
        }
        self.held.clear();
    }

    /// Holds back white space, since models often end or begin with blank lines.
    fn stream(&mut self, text: &str) {
        self.held += text;
        let end = self.held.trim_end().len();
        if end == 0 {
            return;
        }
        self.spinner.take().iter().for_each(ProgressBar::finish_and_clear);
        let text: String = self.held.drain(..end).collect();
        let text = if self.has_text { &text } else { text.trim_start_matches(['\r', '\n']) };
        self.has_text = true;
        let mut stdout = io::stdout();
        drop(stdout.write_all(printable(text).as_bytes()).and_then(|()| stdout.flush()));
    }
}

fn printable(text: &str) -> String {
    text::lines(text.replace("\r\n", "\n"))
}

fn call(name: &str, arguments: &Value) -> String {
    let shown =
        |field: &str| changes::headline(arguments[field].as_str().unwrap_or_default(), WIDTH);
    match name {
        "shell" => format!("{DIM}${DIM:#} {BOLD}{}{BOLD:#}", shown("command")),
        _ => format!(
            "{DIM}>{DIM:#} {BOLD}{}{BOLD:#} {}",
            changes::headline(name, WIDTH),
            shown("path")
        ),
    }
}

fn result(output: &str, is_error: bool, ending: Option<Ending>, steps: &[Step]) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(ending) = ending {
        let columns =
            terminal::size().map(|size| usize::from(size.columns)).filter(|&columns| columns > 20);
        let width = columns.map_or(WIDTH, |columns| columns - "  │ …".chars().count());
        let failed = ending != Ending::Code(0);
        let all: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        let skipped = all.len().saturating_sub(TAIL[usize::from(failed)]);
        lines.extend((skipped > 0).then(|| format!("{DIM}│ …{DIM:#}")));
        let shown = |line: &str| changes::clip(text::one_line(line.replace('\t', "    ")), width);
        lines.extend(all[skipped..].iter().map(|line| format!("{DIM}│ {}{DIM:#}", shown(line))));
        lines.extend(failed.then(|| format!("{RED}{ending}{RED:#}")));
    } else if is_error {
        lines.push(format!("{RED}{}{RED:#}", changes::headline(output, 2 * WIDTH)));
    }
    lines.extend(
        steps.iter().flat_map(|step| changes::brief(&step.files, step.changes, step.git, FILES)),
    );
    lines
}
