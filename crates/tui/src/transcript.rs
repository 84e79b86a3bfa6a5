//! How the agent's events read, on the full screen and in plain lines alike.

mod call;

use sandbar_agent::{
    Event, Outcome, Status,
    tools::{Todo, TodoStatus},
};

pub use self::call::{Call, Fold};
use crate::{
    Language,
    language::say,
    text::{self, ACCENT, BOLD, DIM, GOOD, PLAIN, Row, changes, figures, span},
};

const PROMPT_LINES: usize = 12;
const CHANGED_FILES: usize = 8;

/// What an event that stands by itself has to say. Most have nothing.
pub fn remark(event: &Event, is_unfolded: bool, language: Language) -> Vec<Row> {
    match event {
        // The call that follows shows the command.
        Event::Prompt { text, .. } if text.starts_with('!') => Vec::new(),
        Event::Prompt { text, .. } | Event::Steer { text } => prompt(text, is_unfolded, language),
        Event::Retry { reason, delay_ms } => {
            let wait = figures::seconds(delay_ms.div_ceil(1000));
            text::note(&say!(
                language,
                "{reason}; trying again in {wait}",
                "{reason}；{wait} 后重试"
            ))
        }
        Event::Note { text } => text::note(text),
        Event::Todos { todos } => todos.iter().map(todo).collect(),
        Event::Compacted { before, after } => {
            let [before, after] = [*before, *after].map(figures::tokens);
            vec![text::done(say!(
                language,
                "Compacted the conversation from {before} to {after} tokens",
                "已把对话从 {before} 压缩到 {after} 个 token"
            ))]
        }
        Event::Result(outcome) => result(outcome, language),
        _ => Vec::new(),
    }
}

fn prompt(text: &str, is_unfolded: bool, language: Language) -> Vec<Row> {
    let most = if is_unfolded { usize::MAX } else { PROMPT_LINES };
    let shown = if is_unfolded { text } else { &text[..text.floor_char_boundary(4000)] };
    let mut rows: Vec<_> = shown.lines().take(most).map(|line| Row::styled(line, BOLD)).collect();
    let rest = text.lines().count() - rows.len();
    if rest > 0 || shown.len() < text.len() {
        rows.push(text::diff::more_lines(rest.max(1), language));
    }
    Row::marked(span("❯ ", ACCENT.bold()), rows)
}

fn todo(todo: &Todo) -> Row {
    let (mark, style) = match todo.status {
        TodoStatus::Pending => (span("○ ", DIM), PLAIN),
        TodoStatus::InProgress => (span("▸ ", ACCENT), BOLD),
        TodoStatus::Done => (span("✓ ", GOOD), DIM),
    };
    Row::styled(&todo.text, style).after(mark).after("  ")
}

fn result(outcome: &Outcome, language: Language) -> Vec<Row> {
    let mut rows = match (&outcome.error, outcome.status) {
        (_, Status::Interrupted) => text::note(language.pick("Stopped.", "已停止。")),
        (Some(error), _) => text::error(error),
        (None, _) => Vec::new(),
    };
    rows.extend(outcome.doubt.iter().flat_map(|doubt| text::note(doubt)));
    let count = outcome.changes.len() + outcome.ignored.len();
    // After the user's own command, the call has just listed these.
    if count == 0 || outcome.replies == 0 {
        return rows;
    }
    let files = changes::files(count as u64, language);
    let title = span(say!(language, "{files} changed", "改动了 {files}"), BOLD);
    let undo = if outcome.steps.len() > 1 { "/undo turn" } else { "/undo" };
    let ways = span(format!("  /diff · {undo} · /timeline"), DIM);
    let tracked = outcome.changes.iter().map(|file| {
        Row::new([changes::name(&file.change, PLAIN), changes::size(file.lines, language)].concat())
    });
    let ignored = outcome.ignored.iter().map(|change| Row::new(changes::name(change, PLAIN)));
    let mut listed = vec![Row::new([title, ways])];
    listed.extend(tracked.chain(ignored).take(CHANGED_FILES));
    listed.extend(changes::list(&[], count.saturating_sub(CHANGED_FILES) as u64, 0, language));
    rows.extend(Row::marked(span("◆ ", ACCENT), listed));
    rows
}
