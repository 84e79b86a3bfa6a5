//! What holds on every driver.

mod commands;
mod git_guard;
mod library;
mod lifecycle;
mod network;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let lists = [
        commands::cases(),
        git_guard::cases(),
        library::cases(),
        lifecycle::cases(),
        network::cases(),
    ];
    lists.into_iter().flat_map(|list| list.0).collect()
}
