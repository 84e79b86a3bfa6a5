//! Copy workspaces: forks, and applying their work.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
