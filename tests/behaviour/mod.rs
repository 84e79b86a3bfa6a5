//! What holds on every driver.

mod commands;
mod confinement;
mod git_guard;
mod library;
mod lifecycle;
mod limits;
mod network;
mod toolchains;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let lists = [
        commands::cases(),
        confinement::cases(),
        git_guard::cases(),
        library::cases(),
        lifecycle::cases(),
        limits::cases(),
        network::cases(),
        toolchains::cases(),
    ];
    lists.into_iter().flat_map(|list| list.0).collect()
}
