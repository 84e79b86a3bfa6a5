//! The agent's tools in a real sandbox, with no model and no loop.

mod commands;
mod edits;
mod finding;
mod read_only;
mod session;
mod undoing;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    [commands::cases(), edits::cases(), finding::cases(), read_only::cases(), undoing::cases()]
        .into_iter()
        .flat_map(|list| list.0)
        .collect()
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text:.3000}");
}
