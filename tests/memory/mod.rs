//! What is particular to the memory driver.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
