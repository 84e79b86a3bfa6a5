//! How changed files look, in the history and in the agent's steps.

use anstyle::Style;
use sandbar::{Change, ChangeCounts, ChangeKind, text};

use crate::ui::{DIM, GREEN, RED, YELLOW};

/// What is left for an entry to have changed, if it has no file to name.
pub const NO_FILE: &str = "no file; at most directories or git's index";
const BAR_WIDTH: u64 = 30;
/// Longer names push their own counts aside, not everyone's.
const MAX_NAME_WIDTH: usize = 50;

fn mark(kind: ChangeKind) -> (Style, char) {
    match kind {
        ChangeKind::Added => (GREEN, '+'),
        ChangeKind::Modified => (YELLOW, '~'),
        ChangeKind::Deleted => (RED, '-'),
    }
}

/// `~ src/lib.rs`
pub fn file(change: &Change) -> String {
    let (style, mark) = mark(change.kind);
    format!("{style}{mark}{style:#} {}", change.path)
}

/// `2 added, 1 deleted`
pub fn counts(ChangeCounts { added, modified, deleted }: ChangeCounts) -> String {
    let counts = [(added, "added"), (modified, "modified"), (deleted, "deleted")];
    let parts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, verb)| format!("{count} {verb}"));
    parts.collect::<Vec<_>>().join(", ")
}

/// A line for each of these first files, one for the rest, and one if a repository changed.
pub fn brief(files: &[Change], all: ChangeCounts, git: bool, most: usize) -> Vec<String> {
    let mut lines: Vec<_> = files.iter().take(most).map(file).collect();
    let rest = (all.added + all.modified + all.deleted).saturating_sub(lines.len() as u64);
    if rest > 0 {
        let more = if lines.is_empty() { String::new() } else { format!("and {rest} more: ") };
        lines.push(format!("{DIM}… {more}{}{DIM:#}", counts(all)));
    }
    lines.extend(git.then(|| format!("{YELLOW}~{YELLOW:#} {DIM}git's history or state{DIM:#}")));
    lines.extend(lines.is_empty().then(|| format!("{DIM}{NO_FILE}{DIM:#}")));
    lines
}

/// A line for each of the `most` first files, with its lines added and removed, and one for the sum.
pub fn stat(files: &[(&Change, Option<(u64, u64)>)], most: usize) -> Vec<String> {
    let shown = &files[..files.len().min(most)];
    let width = |change: &Change| change.path.to_string().chars().count();
    let widest =
        shown.iter().map(|(change, _)| width(change)).max().unwrap_or(0).min(MAX_NAME_WIDTH);
    let largest = shown
        .iter()
        .filter_map(|(_, lines)| lines.map(|(plus, minus)| plus + minus))
        .max()
        .unwrap_or(0);
    let digits = largest.to_string().len();
    let bar = |sign: &str, count: u64| {
        sign.repeat((count * BAR_WIDTH).div_ceil(largest.max(BAR_WIDTH)) as usize)
    };
    let mut lines: Vec<_> = (shown.iter())
        .map(|(change, lines)| {
            let size = match *lines {
                None => format!("{DIM}binary{DIM:#}"),
                Some((0, 0)) => format!("{:digits$}", 0),
                Some((plus, minus)) => format!(
                    "{:digits$} {GREEN}{}{GREEN:#}{RED}{}{RED:#}",
                    plus + minus,
                    bar("+", plus),
                    bar("-", minus)
                ),
            };
            format!(
                "{}{:pad$}  {size}",
                file(change),
                "",
                pad = widest.saturating_sub(width(change))
            )
        })
        .collect();
    lines.extend(
        (shown.len() < files.len())
            .then(|| format!("{DIM}… and {} more{DIM:#}", files.len() - shown.len())),
    );
    let (plus, minus) = files
        .iter()
        .filter_map(|(_, lines)| *lines)
        .fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    let count = text::count(files.len() as u64, "file");
    lines.push(format!("{count} changed, {GREEN}+{plus}{GREEN:#} {RED}-{minus}{RED:#}"));
    lines
}

/// The first line of a command, escaped, with `…` for whatever does not fit in `width`.
pub fn headline(label: &str, width: usize) -> String {
    let mut lines = label.trim().lines();
    let line = text::one_line(lines.next().unwrap_or_default());
    clip(line + if lines.next().is_some() { " …" } else { "" }, width)
}

/// Puts `…` for what is past `width`.
pub fn clip(mut line: String, width: usize) -> String {
    if let Some((end, _)) = line.char_indices().nth(width) {
        line.replace_range(end.., "…");
    }
    line
}
