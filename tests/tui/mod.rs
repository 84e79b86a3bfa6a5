//! The terminal interface, in a real pseudo-terminal.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
