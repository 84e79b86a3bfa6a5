//! What holds on every driver.

mod commands;
mod lifecycle;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let lists = [commands::cases(), lifecycle::cases()];
    lists.into_iter().flat_map(|list| list.0).collect()
}
