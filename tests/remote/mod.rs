//! What is particular to the remote driver: its link, and what it does not trust.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
