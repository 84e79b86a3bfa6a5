//! Finds a process's control groups, and notices when it runs into their limits.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use sandbar_core::Limits;

/// The most processes and threads that a sandbox may have, unless the user chose a number.
pub const DEFAULT_PIDS: u32 = 8192;

const MOUNT: &str = "/sys/fs/cgroup";

/// The control groups that one process is in.
pub struct Cgroups(String);

impl Cgroups {
    /// Those of the process with this id. One that has gone is in none.
    pub fn of(pid: u32) -> Self {
        Self(fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default())
    }

    /// Whether this machine has all its controllers in the one hierarchy of version 2.
    pub fn are_unified() -> bool {
        Path::new(MOUNT).join("cgroup.controllers").exists()
    }

    /// The directory of the group that `controller` counts the process in, in either version.
    pub fn directory(&self, controller: &str) -> Option<PathBuf> {
        let (hierarchy, group) = self.find(controller)?;
        let top = Path::new(MOUNT).join(hierarchy);
        // A container may be shown only its own group, in the place of the whole hierarchy.
        [top.join(group), top].into_iter().find(|path| path.join("cgroup.procs").exists())
    }

    fn find(&self, controller: &str) -> Option<(&str, &str)> {
        let groups = self.0.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        let listing = |name| groups.clone().find(|(names, _)| names.split(',').any(|n| n == name));
        listing(controller).or_else(|| listing(""))
    }
}

/// Tells which of a sandbox's limits have stopped something.
#[derive(Debug, Default)]
pub struct LimitWatch(Vec<Counter>);

#[derive(Debug)]
struct Counter {
    file: File,
    key: &'static str,
    seen: AtomicU64,
    note: String,
}

impl LimitWatch {
    /// Watches the groups of the sandbox that `pid` is in, which were set up with `limits`.
    pub fn of_process(pid: u32, limits: &Limits) -> Self {
        let (groups, own) = (Cgroups::of(pid), Cgroups::of(std::process::id()));
        let counter = |controller, names: &[&str], key, note| {
            // What happens in a group that the sandbox merely inherited is not its doing.
            (groups.find(controller) != own.find(controller)).then_some(())?;
            let directory = groups.directory(controller)?;
            let file = names.iter().find_map(|name| File::open(directory.join(name)).ok())?;
            Some(Counter { file, key, seen: AtomicU64::new(0), note })
        };
        let memory = limits.memory.and_then(|bytes| {
            let note = format!(
                "a process was killed at the sandbox's memory limit of {} MiB; --memory raises it",
                bytes >> 20
            );
            counter("memory", &["memory.events", "memory.oom_control"], "oom_kill ", note)
        });
        let note = format!(
            "the sandbox reached its limit of {} processes and threads; --pids raises it",
            limits.pids.unwrap_or(DEFAULT_PIDS)
        );
        Self(memory.into_iter().chain(counter("pids", &["pids.events"], "max ", note)).collect())
    }

    /// A note for each limit that has been reached since the last call.
    pub fn reached(&self) -> Vec<String> {
        let risen = |counter: &&Counter| {
            counter.read().is_some_and(|now| counter.seen.fetch_max(now, Ordering::Relaxed) < now)
        };
        self.0.iter().filter(risen).map(|counter| counter.note.clone()).collect()
    }
}

impl Counter {
    fn read(&self) -> Option<u64> {
        let mut buffer = [0; 512];
        let length = self.file.read_at(&mut buffer, 0).ok()?;
        let mut lines = str::from_utf8(&buffer[..length]).ok()?.lines();
        lines.find_map(|line| line.strip_prefix(self.key))?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_is_in_its_own_hierarchy_or_else_in_the_unified_one() {
        let groups = Cgroups("4:memory:/a:b\n2:cpuset:/c\n1:cpu,cpuacct:/\n0::/d/e\n".into());
        assert_eq!(groups.find("memory"), Some(("memory", "a:b")));
        assert_eq!(groups.find("cpu"), Some(("cpu,cpuacct", "")));
        assert_eq!(groups.find("pids"), Some(("", "d/e")));
    }
}
