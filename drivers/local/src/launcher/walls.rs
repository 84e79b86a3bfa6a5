//! What the sandbox's first process does to itself before it becomes the guest, in order.

use std::{fs, io};

use rustix::process::{self, Resource, Rlimit};
use sandbar_confine::{DEFAULT_PIDS, Plan};
use sandbar_core::{Context, ErrorKind, Result};

use super::{
    filter, identity, kernel,
    mounts::{Mount, READ_ONLY},
    root::Root,
};
use crate::{limits::Groups, refusal::refused};

/// Confines this process, which is new in its namespaces, and returns the program to run in it.
pub fn raise(groups: &Groups, plan: impl FnOnce() -> Result<Plan>) -> Result<Mount> {
    let root = Root::new().context(|| "cannot mount in a namespace").map_err(refused)?;
    set_up_namespaces().context(|| "cannot set up the namespaces").map_err(refused)?;
    // Through `/proc/self/exe` a command can get at the file that the guest runs from, and must
    // find it on a read-only mount.
    let program = std::env::current_exe()
        .and_then(|path| Mount::bind(path, READ_ONLY))
        .context(|| "cannot mount Sandbar's own program")?;
    groups.join()?;
    if !groups.count_processes {
        cap_processes().context(|| "cannot limit the number of processes")?;
    }
    filter::install().map_err(|error| {
        ErrorKind::Unsupported.error(format!("cannot filter system calls: {error}"))
    })?;

    // All that needs no plan has been done while the driver was making it.
    let plan = plan()?;
    root.fill(&plan)?;
    root.enter().context(|| "cannot change to the sandbox's root").map_err(refused)?;
    identity::keep_only(&plan.rights).context(|| "cannot give up capabilities")?;
    Ok(program)
}

fn set_up_namespaces() -> io::Result<()> {
    rustix::system::sethostname(Plan::HOSTNAME.as_bytes())?;
    kernel::raise_loopback()?;
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    // In a user namespace of its own, a command would have every capability again.
    fs::write("/proc/sys/user/max_user_namespaces", "0")?;
    // These are counted for each user, and the keeper's watcher needs its share.
    for (what, divisor) in [("instances", 4), ("watches", 2)] {
        let all = fs::read_to_string(format!("/proc/sys/fs/inotify/max_user_{what}"))?;
        let share = all.trim().parse::<u32>().map_err(io::Error::other)?.div_ceil(divisor);
        fs::write(format!("/proc/sys/user/max_inotify_{what}"), share.to_string())?;
    }
    Ok(())
}

/// Each user namespace has its own count for this limit. It does not bind root.
fn cap_processes() -> rustix::io::Result<()> {
    let inherited = process::getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX);
    let cap = Some(inherited.min(DEFAULT_PIDS.into()));
    process::setrlimit(Resource::Nproc, Rlimit { current: cap, maximum: cap })
}
