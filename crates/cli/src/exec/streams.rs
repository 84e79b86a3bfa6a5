//! Where a command's output goes: to this process's own streams, byte for byte, or into JSON.

use std::os::fd::BorrowedFd;

use bytes::Bytes;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    pipe::{fcntl_getpipe_size, fcntl_setpipe_size},
    stdio,
};
use sandbar::{Context, ErrorKind, MAX_COLLECTED, Output, Result};
use serde_json::{Map, Value};

use crate::ui;

const USUAL_PIPE: usize = 64 << 10;
const LARGE_PIPE: usize = 1 << 20;

/// Holds stdout and stderr if they are wanted as JSON.
pub struct Streams(Option<[Vec<u8>; 2]>);

impl Streams {
    pub fn new(json: bool) -> Self {
        Self(json.then(Default::default))
    }

    /// Passes on one piece. Returns false once nobody is reading.
    pub async fn take(&mut self, piece: Output) -> Result<bool> {
        let (index, bytes) = match piece {
            Output::Stdout(bytes) => (0, bytes),
            Output::Stderr(bytes) => (1, bytes),
            other => {
                match other {
                    Output::Note(note) => ui::note(note),
                    Output::Skipped(count) => {
                        ui::note(format!("{count} bytes of output are no longer kept"))
                    }
                    _ => {}
                }
                return Ok(true);
            }
        };
        let Some(held) = &mut self.0 else {
            // A slow reader must not hold up the keeper, which may be on this thread.
            let fd = [stdio::stdout(), stdio::stderr()][index];
            let written = tokio::task::spawn_blocking(move || write_all(fd, &bytes)).await;
            return match written.context(|| "a task failed")? {
                Err(Errno::PIPE) => Ok(false),
                written => written.map(|()| true).context(|| "cannot write the command's output"),
            };
        };
        held[index].extend_from_slice(&bytes);
        if held.iter().map(Vec::len).sum::<usize>() > MAX_COLLECTED {
            return Err(ErrorKind::Limit
                .error(format!(
                    "the command printed more than {} MiB, and was ended",
                    MAX_COLLECTED >> 20
                ))
                .hint("leave out --json to stream its output"));
        }
        Ok(true)
    }

    /// What was printed on stdout and on stderr, if that was held.
    pub fn into_held(self) -> Option<[Vec<u8>; 2]> {
        self.0
    }

    /// `stdout` and `stderr`, if they were held.
    pub fn into_json(self) -> Option<Map<String, Value>> {
        let texts = self.0?.map(|bytes| Value::from(String::from_utf8_lossy(&bytes)));
        Some(["stdout".into(), "stderr".into()].into_iter().zip(texts).collect())
    }
}

/// Unbuffered, and patient with a parent that handed down a non-blocking pipe.
fn write_all(fd: BorrowedFd<'_>, bytes: &Bytes) -> Result<(), Errno> {
    // A pipe that takes a whole piece spares both ends most of their waking.
    if bytes.len() > USUAL_PIPE && fcntl_getpipe_size(fd) == Ok(USUAL_PIPE) {
        let _ = fcntl_setpipe_size(fd, LARGE_PIPE);
    }
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        match rustix::io::write(fd, rest) {
            Ok(written) => rest = &rest[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None)
            }
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
