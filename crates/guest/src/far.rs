//! A guest on another machine, which outlasts the loss of its stream for the time of a lease.
//!
//! Its first connection is its stdin and stdout. Each later one is a relay that the keeper has
//! started beside it, and that comes in by a socket which only root can reach.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    process::{self, ExitCode},
    time::Duration,
};

use sandbar_api::{
    line::{self, Connection},
    resumable::Resumable,
};
use tokio::{net::UnixListener, sync::mpsc};

use crate::{run, stdio_stream};

/// Serves on stdin and stdout, and then on what comes to `door`. The process must have only one thread.
pub fn serve_far(door: &Path, lease: Duration) -> ExitCode {
    run(|| {
        let _ = fs::remove_file(door);
        let (listener, first) = (UnixListener::bind(door)?, stdio_stream()?);
        let ((stream, near), (connections, incoming)) = (Resumable::new(lease), mpsc::channel(1));
        tokio::spawn(line::answer(stream, incoming));
        tokio::spawn(async move {
            let mut connection: Connection = first;
            while connections.send(connection).await.is_ok() {
                connection = Box::new(listener.accept().await?.0);
            }
            io::Result::Ok(())
        });
        Ok(Box::new(near))
    })
}

/// Joins stdin and stdout to the guest at `door`, until either way ends.
pub fn relay(door: &Path) -> ExitCode {
    let relay = || {
        let (mut from_guest, output) = (UnixStream::connect(door)?, io::stdout());
        let mut to_guest = from_guest.try_clone()?;
        std::thread::Builder::new().spawn(move || {
            drop(io::copy(&mut io::stdin(), &mut to_guest));
            process::exit(0)
        })?;
        // Rust's own stdout would hold back what has no line feed.
        io::copy(&mut from_guest, &mut File::from(output.as_fd().try_clone_to_owned()?))
    };
    if relay().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
