//! What is particular to the memory driver.

mod commands;
mod files;
mod likeness;
mod limits;
mod walls;

use sandbar::{Action, Command, Finished, Handle, Home, Sandbar, SandboxSpec, Upkeep};

use crate::harness::{Case, World};

pub fn cases() -> Vec<Case> {
    let lists =
        [commands::cases(), files::cases(), likeness::cases(), limits::cases(), walls::cases()];
    lists.into_iter().flat_map(|list| list.on(&["memory"]).caller_only().0).collect()
}

/// Runs a test on one thread, which an interpreter must therefore never hold up.
fn block_on(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}

/// A sandbox whose keeper is in this process.
async fn start(world: &World, driver: &str) -> Handle {
    let sandbar = Sandbar::new(Home::at(&world.state).unwrap(), world.binary.clone());
    let spec = SandboxSpec { driver: Some(driver.into()), ..SandboxSpec::default() };
    let workspace = sandbar.workspace(&world.project).unwrap();
    sandbar.start(workspace, spec, Upkeep::default(), None, std::future::pending()).await.unwrap()
}

async fn run(sandbox: &Handle, command: Command) -> Finished {
    sandbox.run(&Action::new("test"), &command).await.unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn keeper(world: &World, sandbox: &str) -> rustix::process::Pid {
    let lock = world.read(world.state.join("sandboxes").join(sandbox).join("lock"));
    rustix::process::Pid::from_raw(lock.trim().parse().unwrap()).unwrap()
}
