//! The guest's calls to the kernel that have no safe wrapper.
#![allow(unsafe_code)]

use std::{
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    ptr,
};

use rustix::{
    io::fcntl_dupfd_cloexec,
    process::{self, Pid},
    stdio,
};
use sandbar_core::OsText;
use tokio::io::{Interest, unix::AsyncFd};

/// Moves stdin and stdout to where no command inherits them.
pub fn take_stdio() -> io::Result<(OwnedFd, OwnedFd)> {
    let taken = (fcntl_dupfd_cloexec(stdio::stdin(), 3)?, fcntl_dupfd_cloexec(stdio::stdout(), 3)?);
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    stdio::dup2_stdin(&null)?;
    stdio::dup2_stdout(&null)?;
    Ok(taken)
}

/// Sets the variables that commands inherit, adopts orphans, and has the kernel bury them.
pub fn become_init(env: &[(OsText, OsText)]) -> io::Result<()> {
    for (name, value) in env {
        let (name_bytes, value_bytes) = (name.as_encoded_bytes(), value.as_encoded_bytes());
        if name.is_empty()
            || name_bytes.contains(&b'=')
            || [name_bytes, value_bytes].concat().contains(&0)
        {
            return Err(io::Error::other(format!("\"{name}\" cannot be a variable")));
        }
        // SAFETY: the guest has one thread until it serves its first request.
        unsafe { std::env::set_var(&name.0, &value.0) };
    }
    // It may have been started by a descriptor's number, or by its loader.
    rustix::thread::set_name(c"sandbar-guest")?;
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Makes a descriptor something that can be waited for.
pub fn watched(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

/// Runs `work` in a copy of this process that has no descriptor but stdio and `socket`.
pub fn fork(socket: OwnedFd, work: impl FnOnce(UnixStream) -> io::Result<()>) -> io::Result<Pid> {
    // SAFETY: the guest's other threads only read and write files. Of the locks that they can hold,
    // the child needs just the allocator's, which libc keeps usable across a fork.
    let pid = unsafe { libc::fork() };
    if pid != 0 {
        return Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
    }
    // SAFETY: the child never returns, so the owners of the descriptors that it closes never run
    // again, and nothing else owns number 3.
    unsafe {
        let alone = libc::dup2(socket.as_raw_fd(), 3) == 3
            && libc::fcntl(3, libc::F_SETFD, libc::FD_CLOEXEC) == 0
            && libc::syscall(libc::SYS_close_range, 4, u32::MAX, 0) == 0;
        let work = std::panic::AssertUnwindSafe(|| work(UnixStream::from_raw_fd(3)));
        let done = alone && matches!(std::panic::catch_unwind(work), Ok(Ok(())));
        libc::_exit(i32::from(!done))
    }
}

/// Every signal, turned into something to read. So only SIGKILL can end the process.
pub struct Signals(pub OwnedFd);

impl Signals {
    /// Also gives every signal its default meaning back, for commands to inherit.
    pub fn catch() -> io::Result<Self> {
        let all = mask(libc::SIG_BLOCK);
        // SAFETY: no handler is installed, `all` is initialised, and the descriptor is new.
        unsafe {
            for signal in (1..32).filter(|signal| *signal != libc::SIGPIPE) {
                libc::signal(signal, libc::SIG_DFL);
            }
            match libc::signalfd(-1, &all, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// Forgets the signals that have come.
    pub fn clear(&self) {
        let mut room = [0; 1024];
        while rustix::io::read(&self.0, &mut room) == Ok(room.len()) {}
    }

    /// Lets signals through for a moment, since a child inherits what is blocked.
    pub fn unblocked<T>(&self, spawn: impl FnOnce() -> T) -> T {
        self.clear();
        mask(libc::SIG_UNBLOCK);
        let spawned = spawn();
        mask(libc::SIG_BLOCK);
        spawned
    }
}

fn mask(how: libc::c_int) -> libc::sigset_t {
    let mut all = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set, and neither call can fail with these arguments.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(how, all.as_ptr(), ptr::null_mut());
        all.assume_init()
    }
}

/// Puts the command in a session of its own, whose terminal is its stdin if that is one.
pub fn lead_session(command: &mut Command, terminal: bool) {
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            process::setsid()?;
            if terminal {
                process::ioctl_tiocsctty(stdio::stdin())?;
            }
            Ok(())
        });
    }
}
