//! Finds and signals this process's descendants.
//!
//! A subreaper adopts every orphan below it, so neither `setsid` nor a double fork gets out.

use std::{collections::HashMap, fs, thread, time::Duration};

use rustix::process::{Pid, Signal, getpid, kill_process};

/// Signals every living descendant, but for `spared` and theirs. Returns how many there were.
pub fn signal(signal: Signal, spared: &[Pid]) -> usize {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = entry.file_name().to_str().and_then(parse_pid);
        if let Some((pid, parent)) = pid.and_then(|pid| Some((pid, parent_of_living(pid)?))) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut parents, mut signalled) = (vec![getpid()], 0);
    while let Some(parent) = parents.pop() {
        for pid in children.remove(&parent).unwrap_or_default() {
            if !spared.contains(&pid) {
                signalled += usize::from(kill_process(pid, signal).is_ok());
                parents.push(pid);
            }
        }
    }
    signalled
}

/// Kills descendants until none is left, since one may fork while the others are found.
pub fn kill_all_but(spared: &[Pid]) {
    // A process in an uninterruptible wait can take any time to go, but runs no more code.
    for _ in 0..1000 {
        if signal(Signal::KILL, spared) == 0 {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn parent_of_living(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The name comes first, in brackets, and can hold any byte.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    // A process whose first thread has exited shows as a zombie while its others run.
    let (state, parent, threads) = (*fields.first()?, fields.get(1)?, *fields.get(17)?);
    parse_pid(parent).filter(|_| state != "Z" || threads != "1")
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
