//! Turns the signals that this process gets into orders for its command.

use std::convert::Infallible;

use sandbar::{ActionId, Context, Control, Handle, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::terminal;

const SIGHUP: u8 = 1;
const SIGTERM: u8 = 15;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// There is none under `nohup`.
    hangup: Option<Signal>,
    resize: Signal,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).context(|| "cannot catch signals");
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            hangup: (!is_ignored(SIGHUP)).then(|| catch(SignalKind::hangup())).transpose()?,
            resize: catch(SignalKind::window_change())?,
        })
    }

    pub async fn until_asked_to_end(&mut self) {
        while let (Control::Resize(_), _) = self.next().await {}
    }

    /// Passes signals on for ever, and notes one that this process's own status should report.
    pub async fn pass_on(
        &mut self,
        sandbox: &Handle,
        id: &ActionId,
        killed_by: &mut Option<u8>,
    ) -> Infallible {
        loop {
            let (control, signal) = self.next().await;
            *killed_by = killed_by.or(signal);
            // If the sandbox has gone, the command's output will say so.
            drop(sandbox.control(id, control).await);
        }
    }

    async fn next(&mut self) -> (Control, Option<u8>) {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => return (Control::Interrupt, None),
                _ = self.terminate.recv() => return (Control::Terminate, Some(SIGTERM)),
                Some(()) = async { self.hangup.as_mut()?.recv().await } => return (Control::Terminate, Some(SIGHUP)),
                _ = self.resize.recv() => {
                    if let Some(size) = terminal::size() {
                        return (Control::Resize(size), None);
                    }
                }
            }
        }
    }
}

fn is_ignored(signal: u8) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
