//! Takes the terminal over, and puts it right again however the program ends.

use std::{
    cell::RefCell,
    io::{self, Write},
    rc::Rc,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering},
    },
};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
};

/// The other screen, marked pastes, the mouse's buttons but not its motion, and keys such as
/// Shift-Enter where the terminal can tell them apart. Nothing here waits for an answer.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?2004h\x1b[?1000h\x1b[?1006h\x1b[>1u";
const LEAVE: &[u8] = b"\x1b[<u\x1b[?1006l\x1b[?1000l\x1b[?2004l\x1b[0m\x1b[?1049l\x1b[?25h";

/// It changes only while stdout is locked.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub fn take() -> io::Result<()> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            // The other threads would go on with no screen. A sandbox outlives any client's end.
            std::process::exit(101);
        }));
    });
    let mut stdout = io::stdout().lock();
    enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::Relaxed);
    stdout.write_all(ENTER).and_then(|()| stdout.flush())
}

/// Says whether it had been taken.
pub fn give_back() -> bool {
    let mut stdout = io::stdout().lock();
    let was_taken = IS_TAKEN.swap(false, Ordering::Relaxed);
    if was_taken {
        // A terminal that has hung up needs no putting right.
        drop(stdout.write_all(LEAVE).and_then(|()| stdout.flush()));
        drop(disable_raw_mode());
    }
    was_taken
}

/// Only a session's leader is sure to get SIGHUP, and the reader of keys would spin and never end.
pub fn wait_for_hang_up() -> io::Result<()> {
    let stdin = io::stdin();
    retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::empty())], None))?;
    Ok(())
}

/// Sends each frame in one piece, and none while the terminal is given back.
#[derive(Clone, Default)]
pub struct Frames(Rc<RefCell<Vec<u8>>>);

impl Write for Frames {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    /// The library flushes several times a frame.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Frames {
    pub fn send(&self) -> io::Result<()> {
        let (frame, mut stdout) = (self.0.take(), io::stdout().lock());
        if !IS_TAKEN.load(Ordering::Relaxed) {
            return Ok(());
        }
        // Between these marks a terminal shows nothing half drawn.
        stdout.write_all(&[b"\x1b[?2026h", &frame[..], b"\x1b[?2026l"].concat())?;
        stdout.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs::File, io::Read, process::Command};

    use rustix::{
        pty::{self, OpenptFlags},
        termios::{LocalModes, tcgetattr},
    };

    use super::*;

    /// The test runs itself again on a pseudo-terminal, and there it panics.
    #[test]
    fn a_panic_on_any_thread_gives_the_terminal_back_before_it_is_reported() {
        const INSIDE: &str = "PANICS_ON_A_TERMINAL";
        if env::var_os(INSIDE).is_some() {
            take().unwrap();
            drop(std::thread::spawn(|| panic!("on purpose")).join());
            return;
        }
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let mut ours = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&ours).unwrap();
        let theirs = || pty::ioctl_tiocgptpeer(&ours, flags).unwrap();
        let status = Command::new(env::current_exe().unwrap())
            .args(["a_panic_on_any_thread", "--nocapture"])
            .env(INSIDE, "1")
            .env("RUST_BACKTRACE", "0")
            .stdin(theirs())
            .stdout(theirs())
            .stderr(theirs())
            .status();
        assert_eq!(status.unwrap().code(), Some(101));
        assert!(tcgetattr(&ours).unwrap().local_modes.contains(LocalModes::ICANON));
        let mut shown = Vec::new();
        // It ends in an error, as a terminal with nobody on it does.
        drop(ours.read_to_end(&mut shown));
        let shown = String::from_utf8_lossy(&shown);
        let (_, after) = shown.split_once(str::from_utf8(LEAVE).unwrap()).unwrap();
        assert!(after.contains("on purpose"), "{shown}");
    }
}
