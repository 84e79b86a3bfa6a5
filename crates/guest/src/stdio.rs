//! A command's pipes or terminal.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::{
    buffer::spare_capacity,
    io::{Errno, ioctl_fionread},
    pipe::{PipeFlags, fcntl_setpipe_size, pipe_with},
    pty::{self, OpenptFlags},
    termios::{Winsize, tcsetwinsize},
};
use sandbar_api::commands::Input;
use sandbar_core::{Command, TerminalSize};
use tokio::io::{Interest, unix::AsyncFd};

use crate::sys::watched;

/// The most that one read takes.
const MAX_CHUNK: usize = 256 << 10;
const DEFAULT_PIPE_SIZE: usize = 64 << 10;

/// Both ends of a command's three streams.
pub struct Stdio {
    pub theirs: [OwnedFd; 3],
    pub input: Option<Sink>,
    pub stdout: Source,
    pub stderr: Source,
    pub terminal: Option<OwnedFd>,
}

impl Stdio {
    pub fn open(command: &Command) -> io::Result<Self> {
        if let Some(size) = command.terminal {
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
            let ours = pty::openpt(flags)?;
            pty::unlockpt(&ours)?;
            let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
            resize(ours.as_fd(), size)?;
            let (stderr, their_stderr) = Source::stderr(command, &theirs)?;
            return Ok(Self {
                theirs: [theirs.try_clone()?, theirs, their_stderr],
                input: Some(Sink(watched(ours.try_clone()?, Interest::WRITABLE)?)),
                stdout: Source::new(ours.try_clone()?)?,
                stderr,
                terminal: Some(ours),
            });
        }
        let (stdin, input) = if command.stdin {
            let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC)?;
            (theirs, Some(Sink(watched(ours, Interest::WRITABLE)?)))
        } else {
            (File::open("/dev/null")?.into(), None)
        };
        let (stdout, their_stdout) = Source::pipe()?;
        let (stderr, their_stderr) = Source::stderr(command, &their_stdout)?;
        Ok(Self {
            theirs: [stdin, their_stdout, their_stderr],
            input,
            stdout,
            stderr,
            terminal: None,
        })
    }
}

pub fn resize(terminal: BorrowedFd<'_>, size: TerminalSize) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(tcsetwinsize(terminal, size)?)
}

/// Where a command's output comes from, until that closes.
pub struct Source(Option<AsyncFd<OwnedFd>>);

impl Source {
    fn new(fd: OwnedFd) -> io::Result<Self> {
        Ok(Self(Some(watched(fd, Interest::READABLE)?)))
    }

    fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = pipe_with(PipeFlags::CLOEXEC)?;
        Ok((Self::new(ours)?, theirs))
    }

    fn stderr(command: &Command, their_stdout: &OwnedFd) -> io::Result<(Self, OwnedFd)> {
        if command.merge_output {
            Ok((Self(None), their_stdout.try_clone()?))
        } else {
            Self::pipe()
        }
    }

    /// Waits for output. Once the stream has closed, it waits for ever.
    pub async fn next(&mut self) -> Bytes {
        if let Some(fd) = &self.0 {
            match fd.async_io(Interest::READABLE, |fd| Ok(read(fd)?)).await {
                Ok(bytes) if !bytes.is_empty() => return bytes,
                _ => self.0 = None,
            }
        }
        std::future::pending().await
    }

    /// What has been written so far. It ends even if a background process keeps writing.
    pub fn drain(&self) -> impl Iterator<Item = Bytes> {
        let fd = self.0.as_ref().map(AsyncFd::get_ref);
        // A terminal counts only the first 4 KiB of what it holds.
        let mut left = fd.map_or(0, |fd| ioctl_fionread(fd).unwrap_or(0) as usize + MAX_CHUNK);
        std::iter::from_fn(move || {
            let bytes = read(fd.filter(|_| left > 0)?).ok().filter(|bytes| !bytes.is_empty())?;
            left = left.saturating_sub(bytes.len());
            Some(bytes)
        })
    }
}

fn read(fd: &OwnedFd) -> Result<Bytes, Errno> {
    let waiting = ioctl_fionread(fd)? as usize;
    if waiting == DEFAULT_PIPE_SIZE {
        // A full pipe means much output. Only then is a larger one worth the user's quota.
        let _ = fcntl_setpipe_size(fd, MAX_CHUNK);
    }
    let mut bytes = Vec::with_capacity(waiting.clamp(64, MAX_CHUNK));
    rustix::io::read(fd, spare_capacity(&mut bytes))?;
    Ok(bytes.into())
}

/// Where a command's input goes.
pub struct Sink(AsyncFd<OwnedFd>);

#[async_trait]
impl Input for Sink {
    async fn write(&self, bytes: Bytes) -> io::Result<()> {
        let mut bytes = &bytes[..];
        while !bytes.is_empty() {
            let write = |fd: &OwnedFd| Ok(rustix::io::write(fd, bytes)?);
            let written = self.0.async_io(Interest::WRITABLE, write).await?;
            bytes = &bytes[written..];
        }
        Ok(())
    }
}
