//! Enforces `--memory`, `--cpus` and `--pids` with control groups.
//!
//! Under version 2 the launcher runs in a scope that systemd delegates to it. Under version 1,
//! root makes groups beneath its own. Nobody else can enforce a limit, and they are told so.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sandbar_confine::{Cgroups, DEFAULT_PIDS};
use sandbar_core::{Error, ErrorKind, Limits, Result};

use crate::order::Order;

const PREFIX: &str = "sandbar-";
const CPU_PERIOD_MICROSECONDS: f64 = 100_000.0;

/// The command that the launcher must be run under to enforce `limits`, if any.
pub(crate) fn scope(limits: &Limits) -> Vec<&'static str> {
    if *limits == Limits::default() || !Cgroups::are_unified() {
        return Vec::new();
    }
    let manager = if rustix::process::geteuid().is_root() { "--system" } else { "--user" };
    vec!["systemd-run", manager, "--scope", "--quiet", "--collect", "--property=Delegate=yes", "--"]
}

/// Says that a limit cannot be had, and how to get it.
pub(crate) fn unenforceable(flag: &str, cause: impl std::fmt::Display) -> Error {
    ErrorKind::Sandbox.error(format!("cannot enforce {flag} on this machine: {cause}")).hint(
        "limits need a systemd session that is delegated the controller (cgroup v2), or root \
         (cgroup v1); leave the limit out, or use --sandbox-driver docker",
    )
}

/// A sandbox's control groups. They are removed when this is dropped.
pub(crate) struct Groups {
    unified: bool,
    directories: Vec<PathBuf>,
    pub count_processes: bool,
}

impl Groups {
    pub fn create(order: &Order) -> Result<Self> {
        let unified = Cgroups::are_unified();
        let mut groups = Self { unified, directories: Vec::new(), count_processes: false };
        let (own, limits) = (Cgroups::of(std::process::id()), order.limits);
        if let Some(bytes) = limits.memory {
            groups.limit_memory(&own, bytes).map_err(|cause| unenforceable("--memory", cause))?;
        }
        if let Some(cores) = limits.cpus {
            groups.limit_cpu(&own, cores).map_err(|cause| unenforceable("--cpus", cause))?;
        }
        if let Some(count) = limits.pids {
            groups.limit_pids(&own, count).map_err(|cause| unenforceable("--pids", cause))?;
        } else if order.confine && (!unified || !groups.directories.is_empty()) {
            // The default applies only where it can.
            let _ = groups.limit_pids(&own, DEFAULT_PIDS);
        }
        Ok(groups)
    }

    /// Moves this process, which has one thread, into the groups.
    pub fn join(&self) -> Result<()> {
        // To move a whole process the kernel stops every fork on the machine, which takes
        // milliseconds. Version 1 lets a thread move itself without that.
        let file = if self.unified { "cgroup.procs" } else { "tasks" };
        let joined = self.directories.iter().try_for_each(|group| fs::write(group.join(file), "0"));
        joined.map_err(|cause| unenforceable("its limits", cause))
    }

    fn limit_memory(&mut self, own: &Cgroups, bytes: u64) -> io::Result<()> {
        let (group, bytes) = (self.make(own, "memory")?, bytes.to_string());
        let (memory, swap, swap_value) = match self.unified {
            true => ("memory.max", "memory.swap.max", "0"),
            false => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes.as_str()),
        };
        fs::write(group.join(memory), &bytes)?;
        // A kernel that does not count swap has no such file.
        if group.join(swap).exists() { fs::write(group.join(swap), swap_value) } else { Ok(()) }
    }

    fn limit_cpu(&mut self, own: &Cgroups, cores: f64) -> io::Result<()> {
        let file = if self.unified { "cpu.max" } else { "cpu.cfs_quota_us" };
        let quota = (cores * CPU_PERIOD_MICROSECONDS).round() as u64;
        fs::write(self.make(own, "cpu")?.join(file), quota.to_string())
    }

    fn limit_pids(&mut self, own: &Cgroups, count: u32) -> io::Result<()> {
        fs::write(self.make(own, "pids")?.join("pids.max"), count.to_string())?;
        self.count_processes = true;
        Ok(())
    }

    /// The sandbox's group for `controller`, beneath the launcher's own.
    fn make(&mut self, own: &Cgroups, controller: &str) -> io::Result<PathBuf> {
        let missing = || io::Error::other(format!("there is no {controller} controller to use"));
        let parent = own.directory(controller).ok_or_else(missing)?;
        if self.unified {
            // Only a group with no process of its own can hand a controller down.
            let aside = parent.join("launcher");
            fs::create_dir_all(&aside).and_then(|()| fs::write(aside.join("cgroup.procs"), "0"))?;
            let handed = fs::write(parent.join("cgroup.subtree_control"), format!("+{controller}"));
            handed.map_err(|_| missing())?;
        }
        let group = parent.join(format!("{PREFIX}{}", std::process::id()));
        if !self.directories.contains(&group) {
            fs::create_dir_all(&group)?;
            self.directories.push(group.clone());
        }
        Ok(group)
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        for group in &self.directories {
            let _ = fs::remove_dir(group);
            group.parent().map(remove_abandoned);
        }
    }
}

/// Removes the groups of launchers that were killed. One that holds a process cannot be removed.
fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)?.flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX))
            && pid.parse::<u32>().is_ok()
            && !Path::new("/proc").join(pid).exists()
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
    Ok(())
}
