//! What Sandbar prints. Results go to stdout; notes, progress and errors go to stderr.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rustix::termios::{OutputModes, tcgetattr};
use sandbar::{Context, Error, Notice, Reporter, Result, text};
use serde::Serialize;
use serde_json::json;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// Prints a line of the result. Its styles are dropped where they would not show.
pub fn print(line: impl Display) -> Result<()> {
    unless_closed(writeln!(anstream::stdout(), "{line}"))
}

/// Prints the result as one JSON value.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(value).context(|| "cannot write JSON")?;
    // JSON lets these controls stand as they are, and a terminal would obey them.
    let text = match text.contains(|c: char| c.is_control()) {
        true => text
            .chars()
            .map(|c| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
            .collect(),
        false => text,
    };
    unless_closed(writeln!(io::stdout(), "{text}"))
}

/// A reader such as `head` may leave early, and that is no failure.
fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "cannot write to stdout"),
    }
}

/// Prints rows under headings, in columns.
pub fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> Result<()> {
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).fold(headings[column].len(), usize::max)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |cells: [&str; N]| {
        let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    print(format_args!("{DIM}{}{DIM:#}", line(headings)))?;
    rows.iter().try_for_each(|row| print(line(row.each_ref().map(String::as_str))))
}

/// Says something on the side.
pub fn note(note: impl Display) {
    aside(format_args!("{YELLOW}sandbar:{YELLOW:#} {}", text::lines(note.to_string())));
}

/// Prints a line on stderr.
pub fn aside(line: impl Display) {
    prompt(format_args!("{line}\n"));
}

/// Prints on stderr, with each line from the left edge even while the terminal is raw.
pub fn prompt(text: impl Display) {
    let text = text.to_string();
    let _ =
        write!(anstream::stderr(), "{}", if is_raw() { text.replace('\n', "\r\n") } else { text });
}

/// Whether stderr is a terminal that a command has the use of.
pub fn is_raw() -> bool {
    tcgetattr(io::stderr()).is_ok_and(|modes| !modes.output_modes.contains(OutputModes::OPOST))
}

pub fn error(error: &Error, as_json: bool) {
    if as_json {
        drop(json(&json!({ "error": error })));
        return;
    }
    aside(format_args!("{RED}{BOLD}error:{BOLD:#} {}", text::lines(&error.message)));
    if let Some(hint) = &error.hint {
        aside(format_args!("{DIM} hint:{DIM:#} {}", text::lines(hint)));
    }
}

/// Shows notes, and progress: as a bar on a terminal, and elsewhere as one line.
pub fn reporter() -> Reporter {
    let current: Mutex<Option<ProgressBar>> = Mutex::default();
    Reporter::new(move |notice| {
        let mut current = current.lock();
        match (notice, current.as_ref()) {
            (Notice::Note(text), Some(bar)) => bar.suspend(|| note(text)),
            (Notice::Note(text), None) => note(text),
            (Notice::Progress { task, done, total }, _) => {
                let bar = current.get_or_insert_with(|| progress_bar(&task));
                bar.set_length(total.max(done));
                bar.set_position(done);
            }
            (Notice::ProgressDone, _) => {
                current.take().iter().for_each(ProgressBar::finish_and_clear)
            }
        }
    })
}

fn progress_bar(task: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {bar:24} {binary_bytes} of {binary_total_bytes}");
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    if bar.is_hidden() {
        note(task);
    }
    bar.with_message(text::one_line(task))
}

/// Turns on `--debug`.
pub fn log_to_stderr() {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    let ours = Targets::new().with_target("sandbar", tracing::Level::DEBUG);
    let layer = fmt::layer().with_writer(io::stderr).with_timer(fmt::time::uptime());
    drop(tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(layer).with(ours),
    ));
}
