//! The memory limit: an account of what files hold, and a watch on what a command takes besides.

use std::{
    fs, io,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use sandbar_core::{Error, ErrorKind};

use crate::fs::Fault;

/// The limit without `--memory`.
pub const DEFAULT_LIMIT: u64 = 1 << 30;
/// What a command may take when files have filled the limit, so that it can still remove some.
const ROOM_TO_WORK: u64 = 16 << 20;

pub struct Quota {
    pub limit: u64,
    used: AtomicU64,
    reached: AtomicBool,
}

impl Quota {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), reached: AtomicBool::new(false) })
    }

    /// Records that something was refused or ended for want of memory.
    pub fn reach(&self) {
        self.reached.store(true, Relaxed);
    }

    /// The note for the user, if the limit has been reached since the last call.
    pub fn take_note(&self) -> Option<String> {
        let limit = self.limit >> 20;
        self.reached.swap(false, Relaxed).then(|| {
            format!("the sandbox reached its memory limit of {limit} MiB; --memory raises it")
        })
    }

    /// Names the limit in an error that it may have caused.
    pub fn explain(&self, error: Error) -> Error {
        match self.take_note() {
            Some(note) => error.with_kind(ErrorKind::Limit).hint(note),
            None => error,
        }
    }
}

/// Bytes that count against a quota until this is dropped.
pub struct Charge {
    quota: Arc<Quota>,
    bytes: u64,
    ceiling: u64,
}

impl Charge {
    pub fn new(quota: &Arc<Quota>) -> Self {
        Self { quota: quota.clone(), bytes: 0, ceiling: quota.limit }
    }

    /// One that may take the account to twice its limit, so that a full sandbox can be rewound.
    pub fn with_overdraft(quota: &Arc<Quota>) -> Self {
        Self { quota: quota.clone(), bytes: 0, ceiling: quota.limit.saturating_mul(2) }
    }

    pub fn add(&mut self, bytes: u64) -> io::Result<()> {
        let fits = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.ceiling);
        if bytes > 0 && self.quota.used.fetch_update(Relaxed, Relaxed, fits).is_err() {
            self.quota.reach();
            return Err(Fault::NoSpace.into());
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Counts what cannot be refused.
    pub fn force(&mut self, bytes: u64) {
        self.quota.used.fetch_add(bytes, Relaxed);
        self.bytes += bytes;
    }

    pub fn release(&mut self, bytes: u64) {
        self.quota.used.fetch_sub(bytes, Relaxed);
        self.bytes -= bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}

/// The interpreter keeps no account of some of its buffers, so the kernel's counts are watched too.
pub struct Growth {
    thread: i32,
    start: Sample,
    room: u64,
}

struct Sample {
    /// Page faults of the command's thread.
    faults: u64,
    /// Resident pages of the whole process.
    resident: u64,
}

impl Growth {
    pub fn of_thread(thread: i32, quota: &Quota) -> Option<Self> {
        let room =
            quota.limit.saturating_sub(quota.used.load(Relaxed)).saturating_add(ROOM_TO_WORK);
        Some(Self { thread, start: Sample::take(thread)?, room })
    }

    /// Other sandboxes may share the process, so a command answers for no more than it has touched.
    pub fn is_too_much(&self) -> bool {
        /// With transparent huge pages, one fault can bring in this many.
        static PAGES_PER_FAULT: LazyLock<u64> = LazyLock::new(|| {
            let mode = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
            if mode.is_ok_and(|mode| mode.contains("[always]")) { 512 } else { 1 }
        });
        Sample::take(self.thread).is_some_and(|now| {
            let grown = now.resident.saturating_sub(self.start.resident);
            let touched = now.faults.saturating_sub(self.start.faults) * *PAGES_PER_FAULT;
            grown.min(touched) * rustix::param::page_size() as u64 > self.room
        })
    }
}

impl Sample {
    fn take(thread: i32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/self/task/{thread}/stat")).ok()?;
        // As proc_pid_stat(5) numbers them. The name, which is the second, may hold anything.
        let field =
            |number: usize| text.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse().ok();
        Some(Self { faults: field(10)?, resident: field(24)? })
    }
}
