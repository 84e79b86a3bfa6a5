//! Unified diffs, with line numbers and colour.

use futures::TryStreamExt;
use ratatui::{style::Style, text::Span};
use sandbar_core::{DiffQuery, DiffRange, FileDiff, History, Result, Selection};

use super::{BAD, BOLD, DIM, GOOD, PLAIN, Row, changes, span};
use crate::{Language, language::say};

/// Nobody reads further on a screen, and `sandbar diff` prints the rest.
const MAX_ROWS: usize = 10_000;
const MAX_FILE_ROWS: usize = 2_000;
const MAX_LINE: usize = 2_000;

/// The lines of a patch's hunks, without its headers.
pub fn hunks(patch: &str) -> impl Iterator<Item = &str> {
    patch.lines().skip_while(|line| !line.starts_with("@@")).filter(|line| !line.starts_with('\\'))
}

/// How many lines a patch adds and removes.
pub fn counts(patch: &str) -> (u64, u64) {
    let count = |sign| hunks(patch).filter(|line| line.starts_with(sign)).count() as u64;
    (count('+'), count('-'))
}

/// The first `most` lines of one file's patch.
pub fn rows(patch: &str, most: usize) -> Vec<Row> {
    let lines: Vec<_> = hunks(patch).take(most).collect();
    let highest = lines.iter().filter_map(|line| starts(line)).map(|(old, new)| old.max(new)).max();
    let digits = highest.unwrap_or(0).saturating_add(lines.len()).to_string().len();
    let (mut rows, mut old, mut new) = (Vec::new(), 0, 0);
    for (at, line) in lines.iter().enumerate() {
        if let Some(start) = starts(line) {
            (old, new) = start;
            rows.extend((at > 0).then(|| Row::styled(format!("{:>digits$}", "⋮"), DIM)));
            continue;
        }
        let (sign, text) = line.split_at_checked(1).unwrap_or((" ", line));
        let (number, style) = match sign {
            "+" => (new, GOOD),
            "-" => (old, BAD),
            _ => (new, PLAIN),
        };
        old = old.saturating_add((sign != "+").into());
        new = new.saturating_add((sign != "-").into());
        let row = Row::new(emphasize(text, counterpart(&lines, at), style));
        rows.push(
            row.after(span(format!("{sign} "), style))
                .after(span(format!("{number:digits$} "), DIM)),
        );
    }
    rows
}

/// A comparison, with a heading for each file.
pub async fn load(history: &dyn History, range: DiffRange, language: Language) -> Result<Vec<Row>> {
    let entry = match &range {
        DiffRange::Of(Selection::Entry(id)) => Some(history.entry(id).await?),
        _ => None,
    };
    let query = DiffQuery { range, paths: Vec::new(), all: false, stat: false };
    let (mut files, mut shown) = (history.diff(&query).await?, Vec::new());
    let mut unlisted = entry.as_ref().map(|entry| entry.files.clone()).unwrap_or_default();
    let mut rest = entry.as_ref().map_or(0, |entry| changes::total(entry.changes));
    while let Some(diff) = files.try_next().await? {
        if shown.len() > MAX_ROWS {
            let more = language.pick(
                "… and more: `sandbar diff` prints all",
                "… 还有更多：`sandbar diff` 可输出全部",
            );
            shown.push(Row::styled(more, DIM));
            return Ok(shown);
        }
        rest = rest.saturating_sub(1);
        unlisted.retain(|change| change.path != diff.change.path);
        shown.extend(file(&diff, language));
        shown.push(Row::default());
    }
    // These are only named: `.env` is among them.
    shown.extend(unlisted.iter().map(|change| {
        let ignored = span(language.pick("  ignored by git", "  被 git 忽略"), DIM);
        Row::new([changes::name(change, BOLD), vec![ignored]].concat())
    }));
    shown.extend(changes::list(&[], rest.saturating_sub(unlisted.len() as u64), 0, language));
    shown.extend(entry.is_some_and(|entry| entry.git).then(|| changes::git(language)));
    if shown.is_empty() {
        shown.push(Row::styled(language.pick("No file changed.", "没有文件改动。"), DIM));
    }
    Ok(shown)
}

fn file(diff: &FileDiff, language: Language) -> Vec<Row> {
    let heading = [changes::name(&diff.change, BOLD), changes::size(diff.lines, language)].concat();
    let patch = diff.patch.to_string_lossy();
    let mut shown = vec![Row::new(heading)];
    shown.extend(rows(&patch, MAX_FILE_ROWS));
    let rest = hunks(&patch).skip(MAX_FILE_ROWS).count();
    shown.extend((rest > 0).then(|| more_lines(rest, language)));
    shown
}

/// Stands for lines that are left out.
pub fn more_lines(count: usize, language: Language) -> Row {
    let lines = sandbar_core::text::count(count as u64, "more line");
    Row::styled(say!(language, "… {lines}", "… 另有 {count} 行"), DIM)
}

/// The first old and new line of the hunk that this line opens.
fn starts(line: &str) -> Option<(usize, usize)> {
    let mut ranges = line.strip_prefix("@@ ")?.split(' ');
    let mut start = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    start().zip(start())
}

/// Where one line replaces one other, the other.
fn counterpart<'a>(lines: &[&'a str], at: usize) -> Option<&'a str> {
    let is = |at: Option<usize>, sign| {
        at.and_then(|at| lines.get(at)).is_some_and(|it| it.starts_with(sign))
    };
    let removed = if is(Some(at), '+') { at.checked_sub(1)? } else { at };
    let is_pair = is(Some(removed), '-') && is(Some(removed + 1), '+');
    let is_alone = !is(removed.checked_sub(1), '-') && !is(Some(removed + 2), '+');
    (is_pair && is_alone).then(|| &lines[if at == removed { at + 1 } else { removed }][1..])
}

/// Makes bold the part of a line in which it differs from the other.
fn emphasize(text: &str, other: Option<&str>, style: Style) -> Vec<Span<'static>> {
    if text.len() > MAX_LINE {
        return vec![span(&text[..text.floor_char_boundary(MAX_LINE)], style), span("…", DIM)];
    }
    let Some(other) = other else { return vec![span(text, style)] };
    let start = common(text.chars(), other.chars());
    let end = text.len() - common(text[start..].chars().rev(), other[start..].chars().rev());
    vec![
        span(&text[..start], style),
        span(&text[start..end], style.bold()),
        span(&text[end..], style),
    ]
}

fn common(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::shown;

    #[test]
    fn lines_are_numbered_on_their_own_side_and_content_is_never_taken_for_a_header() {
        let patch = "--- a/x\n+++ b/x\n@@ -8,3 +8,2 @@\n same\r\n--- dashes\n-é1\n+é2\n\
            @@ -40 +39 @@\n-a\n\\ No newline at end of file\n+b\n";
        assert_eq!(counts(patch), (2, 3));
        let wanted = " 8   same\n 9 - -- dashes\n10 - é1\n 9 + é2\n ⋮\n40 - a\n39 + b";
        assert_eq!(shown(&rows(patch, 100), 80), wanted);
    }
}
