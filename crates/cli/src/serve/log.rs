//! The server's log: a line of JSON for each event, on stderr.
//!
//! A thread of its own writes it, so a slow or stuck reader loses lines and holds up no request.

use std::{
    io::{self, Write},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// The most bytes that wait to be written.
const MAX_WAITING: usize = 8 << 20;
/// Lines gather for this long, so that a busy server does not wake the thread for each.
const GATHER: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Log {
    waiting: Mutex<Vec<u8>>,
    news: Condvar,
    /// Held while lines that no longer wait are being written.
    writing: Mutex<()>,
}

/// With `--debug`, that log stands and has these events too.
pub fn start() -> Arc<Log> {
    let log = Arc::<Log>::default();
    let layer = fmt::layer().json().flatten_event(true).with_target(false).with_writer(log.clone());
    let ours = Targets::new().with_target("sandbar", tracing::Level::INFO);
    drop(tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(layer).with(ours),
    ));
    let writer = log.clone();
    thread::spawn(move || {
        loop {
            writer.news.wait_while(&mut writer.waiting.lock(), |lines| lines.is_empty());
            thread::sleep(GATHER);
            let _writing = writer.writing.lock();
            let lines = std::mem::take(&mut *writer.waiting.lock());
            let _ = io::stderr().write_all(&lines);
        }
    });
    log
}

impl Log {
    /// Gives the last lines a moment to be written.
    pub fn finish(&self) {
        for _ in 0..50 {
            if self.writing.try_lock().is_some_and(|_idle| self.waiting.lock().is_empty()) {
                return;
            }
            thread::sleep(GATHER);
        }
    }
}

/// Each write is one whole line.
impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING {
            waiting.extend_from_slice(line);
            self.news.notify_one();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
