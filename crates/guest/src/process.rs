//! One command, from its start until the last of its processes has gone.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use sandbar_core::{
    Action, ByteStream, Command, Control, Ending, ErrorKind, Output, OutputStream, Process, Result,
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use crate::{
    output::{Channel, Log},
    reaper::{self, Report},
    reapers::{Reaper, Reapers},
    stdio::{self, Sink, Source},
};

const SIGKILL: u8 = 9;

pub struct Running {
    pub action: Action,
    pub detached: bool,
    pub log: watch::Sender<Log>,
    started: Timestamp,
    input: Mutex<Option<Sink>>,
    terminal: Mutex<Option<OwnedFd>>,
    orders: mpsc::UnboundedSender<u8>,
}

/// What it takes to see a command through.
pub struct Watch {
    pub stdout: Source,
    pub stderr: Source,
    pub orders: mpsc::UnboundedReceiver<u8>,
    pub timeout: Option<Duration>,
}

impl Running {
    pub fn new(
        action: &Action,
        command: &Command,
        input: Option<Sink>,
        terminal: Option<OwnedFd>,
        orders: mpsc::UnboundedSender<u8>,
    ) -> Self {
        Self {
            action: action.clone(),
            detached: command.detach,
            log: watch::Sender::default(),
            started: Timestamp::now(),
            input: Mutex::new(input),
            terminal: Mutex::new(terminal),
            orders,
        }
    }

    /// Logs the command's output and passes on orders, until its tree is empty.
    pub async fn watch(&self, mut reaper: Reaper, reapers: &Reapers, mut watch: Watch) {
        let mut log = self.log.subscribe();
        let mut deadline = watch.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // Why it is being ended, which says more than the signal that does it.
        let mut cause: Option<Ending> = None;
        let mut ordered = false;
        let last = loop {
            let has_room = log.borrow_and_update().has_room();
            let order = tokio::select! {
                bytes = watch.stdout.next(), if has_room => {
                    self.log.send_modify(|log| log.push(Channel::Stdout, bytes));
                    continue;
                }
                bytes = watch.stderr.next(), if has_room => {
                    self.log.send_modify(|log| log.push(Channel::Stderr, bytes));
                    continue;
                }
                _ = log.changed(), if !has_room => continue,
                report = reaper.report() => match report {
                    Some(report) if report.lingers => {
                        self.record(&watch, report);
                        deadline = deadline.filter(|_| self.detached || ordered);
                        continue;
                    }
                    last => break last,
                },
                Some(order) = watch.orders.recv() => {
                    cause = cause.or((order == reaper::INTERRUPT).then_some(Ending::Interrupted));
                    order
                }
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
        self.record(&watch, Report { ending, lingers: false });
        *self.input.lock() = None;
        *self.terminal.lock() = None;
    }

    fn record(&self, watch: &Watch, report: Report) {
        self.log.send_modify(|log| {
            watch.stdout.drain().for_each(|bytes| log.push(Channel::Stdout, bytes));
            watch.stderr.drain().for_each(|bytes| log.push(Channel::Stderr, bytes));
            log.ended.get_or_insert((report.ending, log.end));
            log.gone = !report.lingers;
        });
    }

    pub fn output(self: Arc<Self>, offset: u64, follow: bool) -> OutputStream {
        let until = (!follow).then(|| self.log.borrow().end);
        let reader = Reader::new(self, offset, until);
        let pieces = futures::stream::unfold(Some(reader), async |reader| {
            let mut reader = reader?;
            let output = reader.next().await?;
            let more = !matches!(output, Output::Exit(_));
            Some((Ok(output), more.then_some(reader)))
        });
        pieces.boxed()
    }

    pub async fn input(&self, mut bytes: ByteStream) -> Result<()> {
        let Some(sink) = self.input.lock().take() else {
            let gone = self.log.borrow().gone;
            return if gone {
                Ok(())
            } else {
                Err(ErrorKind::Usage.error("the command's stdin is closed"))
            };
        };
        let feed = async {
            // A command is free to stop reading.
            while let Some(bytes) = bytes.try_next().await?
                && sink.write_all(&bytes).await.is_ok()
            {}
            Ok(())
        };
        tokio::select! {
            fed = feed => fed,
            _ = self.wait() => Ok(()),
        }
    }

    pub fn control(&self, control: Control) -> Result<()> {
        let order = match control {
            Control::Interrupt => reaper::INTERRUPT,
            Control::Terminate => reaper::TERMINATE,
            Control::Resize(size) => {
                let terminal = self.terminal.lock();
                return Ok(terminal
                    .as_ref()
                    .map_or(Ok(()), |fd| stdio::resize(fd.as_fd(), size))?);
            }
        };
        // If nothing listens, the command has ended already.
        let _ = self.orders.send(order);
        Ok(())
    }

    pub async fn wait(&self) -> Process {
        drop(self.log.subscribe().wait_for(|log| log.gone).await);
        self.describe()
    }

    pub fn describe(&self) -> Process {
        let log = self.log.borrow();
        Process {
            id: self.action.id.clone(),
            label: self.action.label.clone(),
            started: self.started,
            detached: self.detached,
            ending: log.ended.map(|(ending, _)| ending),
            running: !log.gone,
        }
    }
}

struct Reader {
    process: Arc<Running>,
    log: watch::Receiver<Log>,
    offset: u64,
    until: Option<u64>,
    /// Whether the command waits for this reader, and ends with it.
    is_owner: bool,
}

impl Reader {
    fn new(process: Arc<Running>, offset: u64, until: Option<u64>) -> Self {
        let is_owner = !process.detached && process.log.borrow().ended.is_none() && until.is_none();
        process.log.send_modify(|log| log.readers += usize::from(is_owner));
        Self { log: process.log.subscribe(), process, offset, until, is_owner }
    }

    async fn next(&mut self) -> Option<Output> {
        loop {
            let found = {
                let log = self.log.borrow_and_update();
                if let Some(exit) = log.exit_at(self.offset, self.process.detached) {
                    return Some(Output::Exit(exit));
                }
                if self.until.is_some_and(|until| self.offset >= until) {
                    return None;
                }
                log.at(self.offset)
            };
            if let Some((output, offset)) = found {
                self.offset = offset;
                if self.is_owner {
                    self.process.log.send_modify(|log| log.read = log.read.max(offset));
                }
                return Some(output);
            }
            self.log.changed().await.ok()?;
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.is_owner {
            self.process.log.send_modify(|log| {
                log.readers -= 1;
                if log.readers == 0 && log.ended.is_none() {
                    let _ = self.process.orders.send(reaper::TERMINATE);
                }
            });
        }
    }
}
