//! One command as its callers see it: its output, its stdin, and a way to give it orders.

use std::{io, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use sandbar_core::{
    Action, ByteStream, Command, Control, ErrorKind, Output, OutputStream, Process, Result,
};
use tokio::sync::{mpsc, watch};

use super::Log;

/// Where a command's input goes. Dropping it closes the command's stdin.
#[async_trait]
pub trait Input: Send + Sync {
    /// Hands over these bytes, or fails if nothing reads them any more.
    async fn write(&self, bytes: Bytes) -> io::Result<()>;
}

/// What callers want done to a command, for whoever runs it.
pub type Orders = mpsc::UnboundedReceiver<Control>;

/// A command, running or finished.
pub struct Running {
    /// The action that started it.
    pub action: Action,
    /// Whether it is a job.
    pub detached: bool,
    /// Its output and its end, which whoever runs it writes.
    pub log: watch::Sender<Log>,
    started: Timestamp,
    pub(super) input: Mutex<Option<Box<dyn Input>>>,
    orders: mpsc::UnboundedSender<Control>,
}

impl Running {
    /// A command that has just started.
    pub fn new(
        action: &Action,
        command: &Command,
        input: Option<Box<dyn Input>>,
    ) -> (Arc<Self>, Orders) {
        let (orders, received) = mpsc::unbounded_channel();
        let running = Self {
            action: action.clone(),
            detached: command.detach,
            log: watch::Sender::default(),
            started: Timestamp::now(),
            input: Mutex::new(input),
            orders,
        };
        (Arc::new(running), received)
    }

    /// Its output from an offset: to its end with `follow`, else what there is.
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

    /// Feeds its stdin, and closes that when the stream ends.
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
                && sink.write(bytes).await.is_ok()
            {}
            Ok(())
        };
        tokio::select! {
            fed = feed => fed,
            _ = self.wait() => Ok(()),
        }
    }

    /// Passes on an order.
    pub fn control(&self, control: Control) {
        // If nothing listens, the command has ended already.
        let _ = self.orders.send(control);
    }

    /// Waits until it and all that it started have ended.
    pub async fn wait(&self) -> Process {
        drop(self.log.subscribe().wait_for(|log| log.gone).await);
        self.describe()
    }

    pub(super) fn describe(&self) -> Process {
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
                    self.process.control(Control::Terminate);
                }
            });
        }
    }
}
