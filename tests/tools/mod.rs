//! The agent's tools.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
