//! What holds on every driver. A case is left out only for a capability that the driver lacks.

mod commands;
mod confinement;
mod git_guard;
mod library;
mod lifecycle;
mod limits;
mod network;
mod toolchains;
mod undo;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let lists = [
        commands::cases(),
        confinement::cases(),
        git_guard::cases().given(|can| can.in_place),
        library::cases(),
        lifecycle::cases(),
        limits::cases(),
        network::cases().given(|can| can.network),
        toolchains::cases().given(|can| can.in_place),
        undo::cases(),
    ];
    lists.into_iter().flat_map(|list| list.everywhere().0).collect()
}
