//! One command, from its start until the last of its processes has gone.

use std::{
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use sandbar_api::commands::{Channel, Orders, Running};
use sandbar_core::{Control, Ending};
use tokio::time::{Instant, sleep_until};

use crate::{
    reaper::{self, Report},
    reapers::{Reaper, Reapers},
    stdio::{self, Source},
};

const SIGKILL: u8 = 9;

/// What it takes to see a command through.
pub struct Watch {
    pub stdout: Source,
    pub stderr: Source,
    pub terminal: Option<OwnedFd>,
    pub orders: Orders,
    pub timeout: Option<Duration>,
}

impl Watch {
    /// Logs the command's output and passes on orders, until its tree is empty.
    pub async fn run(mut self, process: &Running, mut reaper: Reaper, reapers: &Reapers) {
        let mut log = process.log.subscribe();
        let mut deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // Why it is being ended, which says more than the signal that does it.
        let mut cause: Option<Ending> = None;
        let mut ordered = false;
        let last = loop {
            let has_room = log.borrow_and_update().has_room();
            let order = tokio::select! {
                bytes = self.stdout.next(), if has_room => {
                    process.log.send_modify(|log| log.push(Channel::Stdout, bytes));
                    continue;
                }
                bytes = self.stderr.next(), if has_room => {
                    process.log.send_modify(|log| log.push(Channel::Stderr, bytes));
                    continue;
                }
                _ = log.changed(), if !has_room => continue,
                report = reaper.report() => match report {
                    Some(report) if report.lingers => {
                        self.record(process, report);
                        deadline = deadline.filter(|_| process.detached || ordered);
                        continue;
                    }
                    last => break last,
                },
                Some(order) = self.orders.recv() => match order {
                    Control::Interrupt => {
                        cause = cause.or(Some(Ending::Interrupted));
                        reaper::INTERRUPT
                    }
                    Control::Terminate => reaper::TERMINATE,
                    Control::Resize(size) => {
                        let _ = self.terminal.as_ref().map(|fd| stdio::resize(fd.as_fd(), size));
                        continue;
                    }
                },
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    if ordered {
                        break None;
                    }
                    cause = Some(Ending::TimedOut);
                    reaper::TERMINATE
                }
            };
            reaper.end(order).await;
            (ordered, deadline) = (true, Some(Instant::now() + reaper::GRACE * 3));
        };
        match last {
            Some(_) => reapers.release(reaper),
            None => reapers.discard(reaper),
        }
        let ending = cause.or(last.map(|report| report.ending)).unwrap_or(Ending::Signal(SIGKILL));
        self.record(process, Report { ending, lingers: false });
    }

    fn record(&self, process: &Running, report: Report) {
        process.log.send_modify(|log| {
            self.stdout.drain().for_each(|bytes| log.push(Channel::Stdout, bytes));
            self.stderr.drain().for_each(|bytes| log.push(Channel::Stderr, bytes));
            log.finish(report.ending, report.lingers);
        });
    }
}
