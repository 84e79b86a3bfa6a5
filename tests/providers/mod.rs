//! Model providers, against the scripted server.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
