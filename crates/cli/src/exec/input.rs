//! This process's stdin: it feeds the command, except while Sandbar has a question of its own.

use std::{
    convert::Infallible,
    io::{IsTerminal, stdin},
    sync::Arc,
};

use bytes::Bytes;
use futures::{StreamExt, future::ready};
use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{FileType, fstat, makedev},
    io::Errno,
};
use sandbar::{ActionId, Handle, Home, Host, Result};
use tokio::sync::mpsc;

use super::question::{CTRL_C, question};

const CHUNK: usize = 256 << 10;

/// Whether stdin can have anything for a command: it is not `/dev/null`, nor a terminal in use.
pub fn is_worth_reading() -> bool {
    let is_null = |file: &rustix::fs::Stat| {
        FileType::from_raw_mode(file.st_mode).is_char_device() && file.st_rdev == makedev(1, 3)
    };
    !stdin().is_terminal() && fstat(stdin()).is_ok_and(|file| !is_null(&file))
}

#[derive(Default)]
pub struct Input(Arc<Mutex<Keys>>);

/// Who gets what is read.
#[derive(Default)]
enum Keys {
    #[default]
    Command,
    Question(mpsc::UnboundedSender<Bytes>),
    Ended,
}

impl Input {
    /// Feeds the command for as long as both last.
    pub async fn feed(&self, sandbox: &Handle, id: &ActionId) -> Infallible {
        let chunks = futures::stream::unfold(self.0.clone(), async |keys| {
            let Ok(Some(chunk)) = tokio::task::spawn_blocking(read).await else {
                *keys.lock() = Keys::Ended;
                return None;
            };
            let chunk = match &*keys.lock() {
                // Ctrl-C is for both.
                Keys::Question(question) => {
                    let is_taken = question.send(chunk.clone()).is_ok();
                    (!is_taken || chunk.contains(&CTRL_C)).then_some(chunk)
                }
                Keys::Command | Keys::Ended => Some(chunk),
            };
            Some((chunk, keys))
        });
        // A command is free to close its stdin, and a lost sandbox shows in its output.
        drop(sandbox.input(id, chunks.filter_map(|chunk| ready(chunk.map(Ok))).boxed()).await);
        *self.0.lock() = Keys::Ended;
        std::future::pending().await
    }

    /// Asks whether the command may reach a host, and tells its keeper.
    pub async fn ask(&self, home: &Home, sandbox: &Handle, host: &Host) -> Result<()> {
        let (sender, mut keys) = mpsc::unbounded_channel();
        match &mut *self.0.lock() {
            Keys::Ended => drop(sender),
            open => *open = Keys::Question(sender),
        }
        question(home, sandbox, host, async || keys.recv().await).await
    }
}

/// The next bytes, or none at the end.
pub fn read() -> Option<Bytes> {
    let mut chunk = Vec::with_capacity(CHUNK);
    loop {
        match rustix::io::read(stdin(), rustix::buffer::spare_capacity(&mut chunk)) {
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None)
            }
            Ok(0) | Err(_) => return None,
            Ok(_) => {
                chunk.shrink_to_fit();
                return Some(chunk.into());
            }
        }
    }
}
