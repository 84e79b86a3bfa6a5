//! Lists of changed files.

use ratatui::{style::Style, text::Span};
use sandbar_core::{Change, ChangeCounts, ChangeKind, text::count};

use super::{BAD, DIM, GOOD, PLAIN, Row, WARY, span};
use crate::{Language, language::say};

/// `~ src/lib.rs`
pub fn name(change: &Change, style: Style) -> Vec<Span<'static>> {
    let mark = match change.kind {
        ChangeKind::Added => span("+ ", GOOD),
        ChangeKind::Modified => span("~ ", WARY),
        ChangeKind::Deleted => span("- ", BAD),
    };
    vec![mark, span(change.path.to_string(), style)]
}

/// `  +3 -1`, for lines.
pub fn size(lines: Option<(u64, u64)>, language: Language) -> Vec<Span<'static>> {
    match lines {
        None => vec![span(language.pick("  binary", "  二进制"), DIM)],
        Some((added, removed)) => signed([('+', added, GOOD), ('-', removed, BAD)], "  "),
    }
}

/// ` +1 ~2 -3`, for files.
pub fn tally(counts: ChangeCounts) -> Vec<Span<'static>> {
    let ChangeCounts { added, modified, deleted } = counts;
    signed([('+', added, GOOD), ('~', modified, WARY), ('-', deleted, BAD)], "")
}

fn signed<const N: usize>(counts: [(char, u64, Style); N], lead: &str) -> Vec<Span<'static>> {
    let counts = counts.into_iter().filter(|(_, count, _)| *count > 0).enumerate();
    let gap = |at| if at == 0 { lead } else { " " };
    counts
        .map(|(at, (sign, count, style))| span(format!("{}{sign}{count}", gap(at)), style))
        .collect()
}

pub fn total(counts: ChangeCounts) -> u64 {
    counts.added + counts.modified + counts.deleted
}

/// `2 files`
pub fn files(number: u64, language: Language) -> String {
    language.pick(count(number, "file"), format!("{number} 个文件"))
}

/// A row for each of the `most` first files, and one for the rest of `all`.
pub fn list(files: &[Change], all: u64, most: usize, language: Language) -> Vec<Row> {
    let mut rows: Vec<_> = files.iter().take(most).map(|it| Row::new(name(it, PLAIN))).collect();
    let rest = all.saturating_sub(rows.len() as u64);
    rows.extend(
        (rest > 0)
            .then(|| Row::styled(say!(language, "… and {rest} more", "… 另有 {rest} 个"), DIM)),
    );
    rows
}

pub fn git(language: Language) -> Row {
    Row::new([
        span("~ ", WARY),
        span(language.pick("git's history or state", "git 的历史或状态"), DIM),
    ])
}
