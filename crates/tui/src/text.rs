//! Turns words, Markdown, patches and changes into [`Row`]s, which both fronts show.

pub mod changes;
mod code;
pub mod diff;
pub mod figures;
pub mod markdown;
pub mod previews;
mod row;
pub mod steps;

use std::path::Path;

use ratatui::{
    style::{Color, Style},
    text::Span,
};
use sandbar_core::{Ending, Error, OsText};

pub use self::row::{Row, clip, spread};
use crate::Language;

// Only the terminal's own palette, and no backgrounds, so that any theme keeps its contrast.
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const BAD: Style = Style::new().fg(Color::Red);
pub const WARY: Style = Style::new().fg(Color::Yellow);
pub const SHELL: Style = Style::new().fg(Color::Magenta);

/// Text in a style.
pub fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

/// The first line of a text, with `…` if there are more.
pub fn headline(text: &str) -> String {
    let mut lines = text.trim().lines();
    let first = lines.next().unwrap_or_default();
    let first = &first[..first.floor_char_boundary(1000)];
    format!("{first}{}", if lines.next().is_some() { " …" } else { "" })
}

/// A path as a shell's prompt shows it.
pub fn short(path: &Path) -> String {
    let below = std::env::home_dir()
        .and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    OsText::from(below.as_deref().unwrap_or(path)).to_string()
}

/// Something that went well.
pub fn done(text: impl Into<String>) -> Row {
    Row::styled(text, PLAIN).after(span("✓ ", GOOD))
}

/// Something to be aware of.
pub fn note(text: &str) -> Vec<Row> {
    Row::marked(span("! ", WARY.bold()), Row::each(text, PLAIN))
}

/// What failed, and what to do next.
pub fn error(error: &Error) -> Vec<Row> {
    let hint = error.hint.iter().flat_map(|hint| Row::each(hint, DIM));
    Row::marked(span("✗ ", BAD), Row::each(&error.message, BAD).into_iter().chain(hint).collect())
}

/// How a command ended.
pub fn ending(ending: Ending, language: Language) -> String {
    match (language, ending) {
        (Language::English, _) => ending.to_string(),
        (_, Ending::Code(code)) => format!("退出码 {code}"),
        (_, Ending::Signal(signal)) => format!("被信号 {signal} 终止"),
        (_, Ending::TimedOut) => "已超时".into(),
        (_, Ending::Interrupted) => "已中断".into(),
    }
}

/// Keys and what they do, on one line.
pub fn hints(keys: &[(&str, &str)]) -> Vec<Span<'static>> {
    let pairs =
        keys.iter().map(|(key, does)| [span(*key, ACCENT), span(format!(" {does}  "), DIM)]);
    pairs.flatten().collect()
}

/// Names and their values, in two columns.
pub fn columns(pairs: Vec<(String, Vec<Span<'static>>)>, style: Style) -> Vec<Row> {
    let width = |name: &str| Span::raw(name).width();
    let widest = pairs.iter().map(|(name, _)| width(name)).max().unwrap_or(0);
    let row = |(name, value): (String, _)| {
        let padding = " ".repeat(widest + 2 - width(&name));
        Row::new(value).after(span(name + &padding, style))
    };
    pairs.into_iter().map(row).collect()
}

#[cfg(test)]
pub fn shown(rows: &[Row], width: usize) -> String {
    let lines = rows.iter().flat_map(|row| row.lines(width));
    lines.map(|line| line.to_string().trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}
