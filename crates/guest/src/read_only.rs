//! Keeps one action from changing the workspace, while the sandbox's others can.
//!
//! A container cannot mount, so there is no second view of the workspace to be had. Landlock alone
//! will not do either: it leaves modes and times open, and cannot close a directory inside an open
//! one, as a project is inside home. So a read-only command may change no file by itself. A seccomp
//! filter hands each attempt to its reaper, which carries out those that stay clear of the
//! workspace. Landlock stands behind the few calls that the reaper lets through to the kernel.

mod caller;
mod calls;
mod fence;
mod filter;
mod listener;
mod writes;

use std::{fs, io, os::fd::OwnedFd, path::Path};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError,
};
use rustix::fs::{Mode, OFlags};
use sandbar_core::{Command, ErrorKind, Result};

pub use self::fence::Fence;
use self::listener::Listener;

/// The fence for a command, unless it could not be kept to one.
pub fn fence(workspace: &Path, command: &Command) -> Result<Fence> {
    if command.root {
        return Err(ErrorKind::Usage.error("not run: a read-only command cannot be run as root"));
    }
    if ruleset().is_err() || filter::ARCHITECTURE.is_none() {
        return Err(ErrorKind::Unsupported
            .error("not run: this sandbox cannot keep a command from changing the workspace")
            .hint("that takes x86-64 or ARM64, Landlock in the kernel, and a container that may use it"));
    }
    Ok(Fence::around(workspace)?)
}

/// The reaper's side of a read-only command.
pub struct Warden {
    fence: Fence,
    listener: Listener,
}

impl Warden {
    /// Calls `spawn` on a thread that is fenced in for good, and hands that on to what it starts.
    pub fn start<T: Send>(
        fence: Fence,
        spawn: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<(T, Self)> {
        let fenced = || {
            let listener = enter(&fence).map_err(|why| {
                io::Error::other(format!("cannot keep the workspace read-only: {why}"))
            })?;
            io::Result::Ok((spawn()?, listener))
        };
        let (spawned, listener) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, fenced)?;
            thread.join().map_err(|_| io::Error::other("a thread failed"))?
        })?;
        Ok((spawned, Self { fence, listener }))
    }

    /// Is readable while a process waits for an answer.
    pub fn line(&self) -> &OwnedFd {
        &self.listener.0
    }

    /// Answers one process, unless it has been interrupted or killed meanwhile.
    pub fn answer(&self) {
        if let Some(call) = self.listener.receive() {
            self.listener.reply(&call, calls::carry_out(&self.fence, &call));
        }
    }
}

fn enter(fence: &Fence) -> io::Result<Listener> {
    let mut rules = ruleset().map_err(io::Error::other)?;
    // Devices, FIFOs and /proc are opened by the command itself, wherever that can be allowed.
    let neighbours = fence.above().filter_map(|it| fs::read_dir(it).ok()).flatten().flatten();
    for neighbour in neighbours {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        if let Ok(directory) = rustix::fs::open(neighbour.path(), flags, Mode::empty())
            && fence.is_apart(&directory)
        {
            let rule = PathBeneath::new(directory, AccessFs::WriteFile);
            rules = rules.add_rule(rule).map_err(io::Error::other)?;
        }
    }
    rules.restrict_self().map_err(io::Error::other)?;
    Listener::install(&filter::program())
}

/// The reaper cannot bind a socket for a command, so it only looks at where one is to be.
fn ruleset() -> Result<RulesetCreated, RulesetError> {
    let writes = AccessFs::from_write(ABI::V1) & !AccessFs::MakeSock;
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(writes)?
        .create()
}
