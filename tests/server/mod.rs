//! `sandbar serve`, as an HTTP client sees it.

mod client;
mod commands;
mod door;
mod examples;
mod failures;
mod files;
mod lifecycle;
mod policy;
mod versions;

use self::client::Api;
use crate::harness::{Case, Server, World};

pub fn cases() -> Vec<Case> {
    let all = [
        door::cases(),
        commands::cases(),
        files::cases(),
        failures::cases(),
        lifecycle::cases(),
        policy::cases(),
        versions::cases(),
        examples::cases(),
    ];
    all.into_iter().flat_map(|cases| cases.0).collect()
}

/// A server whose default driver is the world's, and a client of it.
#[track_caller]
fn serve(world: &World, flags: &str) -> (Server, Api) {
    let server = Server::start(world, &format!("--offer-driver {} {flags}", world.driver));
    let api = Api::new(&server);
    (server, api)
}
