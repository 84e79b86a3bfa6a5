//! Finds files that a process has mapped for writing. Such writes raise no event, and may leave a
//! file's times alone.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::DirEntryExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use sandbar_core::{TreePath, Workspace};

use crate::roots::as_path;

#[derive(Default)]
pub struct Mapped {
    since: Timestamp,
    /// Processes that started before `since`, with the inode that tells a reused id apart.
    elders: HashSet<(PathBuf, u64)>,
}

impl Mapped {
    /// The workspace's files that processes started after `since` can write through a mapping.
    pub fn files(&mut self, workspace: &Workspace, since: Timestamp) -> Vec<TreePath> {
        let known =
            if since >= self.since { std::mem::take(&mut self.elders) } else { HashSet::new() };
        *self = Self { since, elders: HashSet::new() };
        let uptime = clock_gettime(ClockId::Boottime).tv_sec as f64;
        let earliest = uptime - Timestamp::now().duration_since(since).as_secs_f64() - 1.0;
        let mut files = Vec::new();
        for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if !process.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit) {
                continue;
            }
            let key = (process.path(), process.ino());
            if known.contains(&key) || started(&key.0).is_some_and(|time| time < earliest) {
                self.elders.insert(key);
            } else if let Ok(maps) = fs::read(key.0.join("maps")) {
                let paths = maps.split(|&byte| byte == b'\n').filter_map(shared_writable);
                files.extend(paths.filter_map(|path| workspace.relative(path)));
            }
        }
        files
    }
}

/// Seconds from boot to the start of a process: field 22 of its `stat`, of which the name is 2.
fn started(process: &Path) -> Option<f64> {
    let stat = fs::read(process.join("stat")).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let ticks: f64 = str::from_utf8(after_name).ok()?.split_whitespace().nth(19)?.parse().ok()?;
    Some(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// The path in a line such as `7f00-7f10 rw-s 00000000 fe:00 1234    /project/data`.
fn shared_writable(line: &[u8]) -> Option<&Path> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let [_, b'w', _, b's'] = fields.nth(1)? else { return None };
    Some(as_path(fields.nth(3)?.trim_ascii_start()))
}
