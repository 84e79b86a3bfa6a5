//! `sandbar serve`, as an HTTP client sees it.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
