//! The chat as plain lines, for a screen reader, a dumb terminal, or a taste for scrollback.

mod asking;
mod printer;

use std::{io, sync::Arc, thread};

use async_trait::async_trait;
use parking_lot::Mutex;
use sandbar_core::History;
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use self::printer::Printer;
use crate::front::{Act, Front, Input, Question, Reply, Step, Steps, Update};

type Listener = (oneshot::Sender<String>, bool);

#[derive(Default)]
pub struct Plain {
    printer: Mutex<Printer>,
    /// Where the next line goes while a question is open, and whether that came unasked.
    listener: Arc<Mutex<Option<Listener>>>,
    /// One question is open at a time.
    turn: tokio::sync::Mutex<()>,
}

#[async_trait]
impl Front for Plain {
    fn open(&self, inputs: UnboundedSender<Input>) -> io::Result<()> {
        let listener = self.listener.clone();
        let read = move || {
            let mut message = String::new();
            for line in io::BufRead::split(io::stdin().lock(), b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line).into_owned();
                let unheard = match listener.lock().take() {
                    Some((question, _)) => question.send(line).err(),
                    None => Some(line),
                };
                message += unheard.as_deref().unwrap_or_default();
                if message.ends_with('\\') {
                    message.replace_range(message.len() - 1.., "\n");
                } else if unheard.is_some() {
                    drop(inputs.send(Input::Line(std::mem::take(&mut message))));
                }
            }
            inputs.send(Input::Leave)
        };
        thread::Builder::new().name("lines".into()).spawn(read).map(drop)
    }

    fn show(&self, update: Update) {
        self.printer.lock().show(update);
    }

    async fn ask(&self, question: Question) -> Option<Reply> {
        self.put(question).await
    }

    async fn browse(&self, steps: &Steps, at: usize, history: &dyn History) -> Option<(Step, Act)> {
        self.pick_step(steps, at, history).await
    }

    fn has_keys(&self) -> bool {
        false
    }

    fn interrupt(&self) -> Option<Input> {
        let mut printer = self.printer.lock();
        printer.write("\n");
        match self.listener.lock().take().filter(|(question, _)| !question.is_closed()) {
            Some((_, is_sudden)) => is_sudden.then_some(Input::Interrupt),
            None => Some(if printer.is_busy { Input::Interrupt } else { Input::Leave }),
        }
    }

    fn close(&self) {
        self.printer.lock().end_line();
    }
}
