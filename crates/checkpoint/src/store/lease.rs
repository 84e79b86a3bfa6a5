//! Shows other processes that an open action's owner is alive, and later until when it was.

use std::{
    fs::File,
    io,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, SystemTime},
};

use super::sys;

const HEARTBEAT: Duration = Duration::from_secs(1);

/// A lock on one byte of a timeline's lock file.
pub struct Lease {
    file: Arc<File>,
    pub number: u32,
    /// Dropping this stops the heartbeat.
    heart: Option<Sender<()>>,
}

impl Lease {
    pub(super) fn take(file: Arc<File>, number: u32) -> io::Result<Self> {
        sys::set_byte_lock(&file, number, true)?;
        Ok(Self { file, number, heart: None })
    }

    /// From now on keeps the lock file's mtime current. Most actions end too soon to need it.
    pub fn start_heartbeat(&mut self) {
        if self.heart.is_some() {
            return;
        }
        let (file, (heart, stopped)) = (Arc::clone(&self.file), mpsc::channel());
        let beat = move || {
            while file.set_modified(SystemTime::now()).is_ok()
                && stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout)
            {}
        };
        self.heart = thread::Builder::new().spawn(beat).ok().map(|_| heart);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = sys::set_byte_lock(&self.file, self.number, false);
    }
}
