//! A reaper: a small process that runs one command at a time and adopts all that it starts.
//!
//! That is how a command's whole tree can be ended while other jobs are left alone. A reaper is
//! used again once its tree is empty, so a command costs no fork of the guest.

use std::{
    fs::File,
    io::{self, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    time::{Duration, Instant, SystemTime},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::MemfdFlags,
    io::Errno,
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
    process::{self, Pid, Signal, WaitOptions},
};
use sandbar_core::{Ending, OsText, Program};
use serde::{Deserialize, Serialize};

use crate::{
    identity::Belongings,
    read_only::{Fence, Warden},
    sys, tree,
};

/// How long a tree has between the first signal and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);
/// The kernel takes no argument over 128 KiB.
const MAX_SCRIPT_ARGUMENT: usize = 100 << 10;

/// The bytes that the guest sends. The first carries three descriptors, and a [`Start`] follows.
pub const START: u8 = b's';
pub const INTERRUPT: u8 = b'i';
pub const TERMINATE: u8 = b't';

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub program: Program,
    pub cwd: OsText,
    pub env: Vec<(OsText, OsText)>,
    pub terminal: bool,
    /// What it must not change, if it is read-only.
    pub fence: Option<Fence>,
}

/// A line of JSON, sent when the command ends and, if it `lingers`, again when its tree is empty.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    pub lingers: bool,
}

/// Runs commands until the guest closes the socket.
pub fn run(socket: UnixStream, belongings: Option<&Belongings>) -> io::Result<()> {
    rustix::thread::set_name(c"sandbar-reaper")?;
    process::setsid()?;
    process::set_child_subreaper(Some(process::getpid()))?;
    let reaper =
        Reaper { socket, signals: sys::Signals::catch()?, shell: find_shell(), belongings };
    let served = reaper.serve();
    tree::kill_all_but(&[]);
    served
}

/// Forks a root reaper for each socket that the guest sends.
pub fn run_root_helper(socket: &UnixStream, belongings: &Belongings) -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut first_began = None;
    while let Ok((_, sockets)) = receive(socket) {
        first_began.get_or_insert_with(SystemTime::now);
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
        for socket in sockets {
            sys::fork(socket, |socket| run(socket, Some(belongings)))?;
        }
    }
    // The sandbox is stopping, perhaps in the middle of a command.
    if let Some(began) = first_began {
        tree::kill_all_but(&[]);
        belongings.give_back(began);
    }
    Ok(())
}

struct Reaper<'a> {
    socket: UnixStream,
    signals: sys::Signals,
    shell: &'static str,
    belongings: Option<&'a Belongings>,
}

impl Reaper<'_> {
    fn serve(&self) -> io::Result<()> {
        loop {
            // Any other byte was meant for a command that ended first.
            let (START, stdio) = receive(&self.socket)? else { continue };
            let stdio: [OwnedFd; 3] = stdio.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
            let start = read_start(&self.socket)?;
            let began = SystemTime::now();
            let spawn = || self.spawn(&start, &stdio);
            let spawned = match start.fence.clone() {
                Some(fence) => Warden::start(fence, spawn).map(|(pid, warden)| (pid, Some(warden))),
                None => spawn().map(|pid| (pid, None)),
            };
            match spawned {
                Ok((pid, warden)) => {
                    drop(stdio);
                    self.watch(pid, began, warden.as_ref())?;
                }
                Err(cause) => {
                    let [_, _, stderr] = stdio;
                    let ending = explain(&start.program, &cause, stderr.into());
                    self.report(Report { ending, lingers: false }, began)?;
                }
            }
        }
    }

    fn spawn(&self, start: &Start, stdio: &[OwnedFd; 3]) -> io::Result<Pid> {
        let mut long_script = None;
        let mut command = || -> io::Result<Command> {
            let mut command = Command::new(self.shell);
            match &start.program {
                Program::Shell => {}
                Program::Argv(words) => {
                    let (program, arguments) =
                        words.split_first().ok_or(io::ErrorKind::NotFound)?;
                    command = Command::new(&program.0);
                    command.args(arguments.iter().map(|word| &word.0));
                }
                Program::Script(script) if script.len() <= MAX_SCRIPT_ARGUMENT => {
                    command.args(["-c", "--", script]);
                }
                Program::Script(script) => {
                    let mut file =
                        File::from(rustix::fs::memfd_create("script", MemfdFlags::empty())?);
                    file.write_all(script.as_bytes())?;
                    command.arg(format!("/proc/self/fd/{}", long_script.insert(file).as_raw_fd()));
                }
            }
            let [stdin, stdout, stderr] = stdio;
            command
                .stdin(stdin.try_clone()?)
                .stdout(stdout.try_clone()?)
                .stderr(stderr.try_clone()?);
            command.current_dir(&start.cwd.0).env("PWD", &start.cwd.0);
            command.envs(start.env.iter().map(|(name, value)| (&name.0, &value.0)));
            Ok(command)
        };
        let child = self.signals.unblocked(|| {
            if !start.terminal {
                // This is `posix_spawn`, which is quicker than a fork but runs no script that
                // lacks a `#!` line.
                match command()?.process_group(0).spawn() {
                    Err(cause) if Errno::from_io_error(&cause) == Some(Errno::NOEXEC) => {}
                    spawned => return spawned,
                }
            }
            let mut command = command()?;
            sys::lead_session(&mut command, start.terminal);
            command.spawn()
        })?;
        Ok(Pid::from_child(&child))
    }

    /// Buries the tree's dead until there is no tree.
    fn watch(&self, command: Pid, began: SystemTime, warden: Option<&Warden>) -> io::Result<()> {
        let (mut ending, mut reported, mut kill_at) = (None, false, None);
        loop {
            let lingers = loop {
                match process::wait(WaitOptions::NOHANG) {
                    Ok(Some((pid, status))) if pid == command && ending.is_none() => {
                        let signal =
                            status.terminating_signal().map(|signal| Ending::Signal(signal as u8));
                        ending =
                            signal.or(status.exit_status().map(|code| Ending::Code(code as u8)));
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => break true,
                    Err(_) => break false,
                }
            };
            // A command that is being ended has not ended until all of its tree has.
            if let Some(ending) = ending.filter(|_| !lingers || (!reported && kill_at.is_none())) {
                self.report(Report { ending, lingers }, began)?;
                reported = true;
            }
            if !lingers {
                return Ok(());
            }
            if kill_at.is_some_and(|time| Instant::now() >= time) {
                tree::signal(Signal::KILL, &[]);
            }
            if self.hears_from_guest(kill_at.is_some(), warden)? {
                let first =
                    if receive(&self.socket)?.0 == INTERRUPT { Signal::INT } else { Signal::TERM };
                // Asking twice means now.
                kill_at =
                    Some(Instant::now() + if kill_at.is_none() { GRACE } else { Duration::ZERO });
                tree::signal(first, &[]);
                tree::signal(Signal::CONT, &[]);
            }
        }
    }

    /// Waits for a signal, the guest or a call for the warden, but only for a moment if there is a
    /// deadline to watch.
    fn hears_from_guest(&self, briefly: bool, warden: Option<&Warden>) -> io::Result<bool> {
        let lines = [self.socket.as_fd(), self.signals.0.as_fd()].into_iter();
        let lines = lines.chain(warden.map(|warden| warden.line().as_fd()));
        let mut fds: Vec<_> = lines.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let moment = briefly.then_some(Timespec { tv_sec: 0, tv_nsec: 20_000_000 });
        rustix::io::retry_on_intr(|| poll(&mut fds, moment.as_ref()))?;
        self.signals.clear();
        if let Some(warden) = warden.filter(|_| fds[2].revents().contains(PollFlags::IN)) {
            warden.answer();
        }
        Ok(!fds[0].revents().is_empty())
    }

    fn report(&self, report: Report, began: SystemTime) -> io::Result<()> {
        if let Some(belongings) = self.belongings {
            belongings.give_back(began);
        }
        (&self.socket).write_all((serde_json::to_string(&report)? + "\n").as_bytes())
    }
}

/// Says on the command's stderr why it could not be started, as a shell would.
fn explain(program: &Program, cause: &io::Error, mut stderr: File) -> Ending {
    let name = match program {
        Program::Argv(words) => words.first().cloned().unwrap_or_default(),
        Program::Script(_) | Program::Shell => "sh".into(),
    };
    let (code, why) = match cause.kind() {
        io::ErrorKind::NotFound => (127, "not found in the sandbox".to_owned()),
        _ => (126, format!("cannot be run: {cause}")),
    };
    let _ = stderr.write_all(format!("sandbar: {name:.500}: {why}\n").as_bytes());
    Ending::Code(code)
}

fn find_shell() -> &'static str {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&path).any(|dir| dir.join("bash").is_file()) { "bash" } else { "sh" }
}

/// Reads one byte, and the descriptors that came with it.
fn receive(socket: &UnixStream) -> io::Result<(u8, Vec<OwnedFd>)> {
    let (mut byte, mut room) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))]);
    let mut attached = RecvAncillaryBuffer::new(&mut room);
    let into = &mut [IoSliceMut::new(&mut byte)];
    if recvmsg(socket, into, &mut attached, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let fds = attached.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(fds) => fds.collect(),
        _ => Vec::new(),
    });
    Ok((byte[0], fds.collect()))
}

/// Reads a length and that much JSON, and no further, since an order to end may follow at once.
fn read_start(mut socket: &UnixStream) -> io::Result<Start> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut json = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
