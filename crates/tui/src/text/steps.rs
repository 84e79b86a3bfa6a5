//! The entries of the timeline.

use ratatui::{style::Style, text::Span};
use sandbar_core::{Ending, Entry, EntryKind};

use super::{BAD, BOLD, DIM, Row, WARY, changes, figures, headline, span};
use crate::{Language, front::Step, language::say};

/// What made an entry, in a few words.
pub fn title(entry: &Entry, language: Language) -> String {
    // The label of a way back opens with its target's id, which takes the room of what that did.
    let is_id = |word: &str| {
        word.len() == entry.id.as_str().len() && word.bytes().all(|it| it.is_ascii_hexdigit())
    };
    let label = headline(match entry.label.split_once(' ') {
        Some((id, rest)) if entry.kind != EntryKind::Action && is_id(id) => rest,
        _ => &entry.label,
    });
    match entry.kind {
        EntryKind::Action => label,
        EntryKind::Outside => match (language, &*label) {
            (_, "" | "changes made outside Sandbar") => {
                say!(language, "changes made outside", "沙箱之外的改动")
            }
            (Language::Chinese, "first checkpoint") => "第一个检查点".into(),
            _ => label,
        },
        EntryKind::Manual => say!(language, "checkpoint {label}", "检查点 {label}"),
        EntryKind::Restore => say!(language, "restore {label}", "恢复 {label}"),
        EntryKind::Undo => say!(language, "undo {label}", "撤销 {label}"),
        EntryKind::Redo => say!(language, "redo {label}", "重做 {label}"),
        EntryKind::Apply => say!(language, "apply {label}", "应用 {label}"),
    }
}

/// A step in a list: its title, and how many files it changed.
pub fn summary(step: &Step, style: Style, language: Language) -> [Vec<Span<'static>>; 2] {
    let Step::Entry { entry, .. } = step else {
        let title = language.pick("Not yet applied", "尚未应用的改动");
        return [vec![span("◆ ", WARY), span(title, style)], Vec::new()];
    };
    let mark = match entry.kind {
        EntryKind::Action if entry.ending.is_some_and(|it| it != Ending::Code(0)) => {
            span("● ", BAD)
        }
        EntryKind::Action => span("● ", style),
        EntryKind::Outside | EntryKind::Manual => span("○ ", DIM),
        _ => span("↺ ", WARY),
    };
    let title = title(entry, language);
    match entry.undone {
        true => [
            vec![mark, span(title, style.crossed_out())],
            vec![span(language.pick("undone", "已撤销"), DIM)],
        ],
        false => [vec![mark, span(title, style)], changes::tally(entry.changes)],
    }
}

/// What stands above a step's diff.
pub fn heading(step: &Step, language: Language) -> Vec<Row> {
    let Step::Entry { entry, .. } = step else {
        let title = language.pick("What the copy has changed", "副本中的改动");
        return vec![Row::styled(title, BOLD), Row::default()];
    };
    let mut rows = match entry.kind {
        EntryKind::Action => Row::each(&entry.label, BOLD),
        _ => vec![Row::styled(title(entry, language), BOLD)],
    };
    let mut facts = vec![entry.id.to_string(), figures::ago(entry.time, language)];
    facts.extend(entry.ending.map(|ending| super::ending(ending, language)));
    facts.push(changes::files(changes::total(entry.changes), language));
    facts.extend(
        entry
            .shared
            .then(|| say!(language, "another command ran meanwhile", "期间还有其他命令在运行")),
    );
    rows.push(Row::styled(facts.join(" · "), DIM));
    rows.extend(entry.notes.iter().flat_map(|note| super::note(note)));
    rows.push(Row::default());
    rows
}
