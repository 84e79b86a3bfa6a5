//! Runs a [`Screen`] on the terminal. One thread reads keys and one paints, so neither waits for
//! the agent. An update changes the state at once and is never queued: a flood costs one frame in
//! each interval, however large it is.

use std::{
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use crossterm::event::{self, Event, KeyModifiers};
use futures::future::OptionFuture;
use parking_lot::{Condvar, Mutex};
use ratatui::{Terminal, backend::CrosstermBackend, style::Color};
use rustix::process::{Signal, kill_current_process_group};
use sandbar_core::History;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{
    Screen,
    dialog::Dialog,
    terminal::{self, Frames},
    timeline::{Move, Timeline},
};
use crate::{
    front::{Act, Front, Input, Question, Reply, Step, Steps, Update},
    text::{self, diff},
};

/// The least time between frames, unless a key is pressed.
const INTERVAL: Duration = Duration::from_millis(25);

#[derive(Clone, Default)]
pub struct FullScreen(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    screen: Screen,
    owed: Owed,
}

/// The frame that is owed.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Owed {
    #[default]
    Nothing,
    Soon,
    Now,
    /// The terminal no longer shows what was last drawn.
    Afresh,
}

impl FullScreen {
    fn change<T>(&self, owed: Owed, change: impl FnOnce(&mut Screen) -> T) -> T {
        let mut state = self.0.0.lock();
        if owed > state.owed {
            state.owed = owed;
            self.0.1.notify_one();
        }
        change(&mut state.screen)
    }

    fn read_keys(&self, inputs: &UnboundedSender<Input>) -> io::Result<()> {
        loop {
            let event = event::read()?;
            let control =
                event.as_key_press_event().filter(|key| key.modifiers == KeyModifiers::CONTROL);
            let owed = match (control.and_then(|key| key.code.as_char()), &event) {
                // As the terminal would, were it not raw. The signal leads to `suspend`.
                (Some('z'), _) => {
                    kill_current_process_group(Signal::TSTP)?;
                    continue;
                }
                (Some('l'), _) | (_, Event::Resize(..)) => Owed::Afresh,
                _ => Owed::Now,
            };
            if let Some(input) = self.change(owed, |screen| screen.take(event, Instant::now())) {
                drop(inputs.send(input));
            }
        }
    }

    fn paint(&self) -> io::Result<()> {
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let frames = Frames::default();
        let mut terminal = Terminal::new(CrosstermBackend::new(frames.clone()))?;
        let (mut painted, mut next_change) = (Instant::now(), None);
        loop {
            if self.wait_for_frame(painted, next_change) == Owed::Afresh {
                terminal.resize(terminal.size()?.into())?;
            }
            painted = Instant::now();
            terminal.draw(|frame| {
                let screen = &mut self.0.0.lock().screen;
                screen.draw(frame, painted);
                next_change = screen.next_change(painted);
                if !has_colour {
                    frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
                }
            })?;
            frames.send()?;
        }
    }

    fn wait_for_frame(&self, painted: Instant, next_change: Option<Instant>) -> Owed {
        let (mut state, wake) = (self.0.0.lock(), &self.0.1);
        loop {
            let due = match state.owed {
                Owed::Nothing => next_change,
                Owed::Soon => Some(painted + INTERVAL),
                Owed::Now | Owed::Afresh => Some(painted),
            };
            match due {
                Some(due) if due <= Instant::now() => return std::mem::take(&mut state.owed),
                Some(due) => _ = wake.wait_until(&mut state, due),
                None => wake.wait(&mut state),
            }
        }
    }
}

/// Repaints when it is dropped, which is when a question is answered or taken away.
struct Asking<'a>(&'a FullScreen);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.change(Owed::Soon, |screen| screen.drop_abandoned(Instant::now()));
    }
}

#[async_trait]
impl Front for FullScreen {
    fn open(&self, inputs: UnboundedSender<Input>) -> io::Result<()> {
        terminal::take()?;
        self.change(Owed::Now, |_| {});
        // The chat cannot go on without any of these.
        let spawn = |name: &str, work: fn(&Self, &UnboundedSender<Input>) -> io::Result<()>| {
            let (this, inputs) = (self.clone(), inputs.clone());
            thread::Builder::new().name(name.into()).spawn(move || {
                drop(work(&this, &inputs));
                inputs.send(Input::Leave)
            })
        };
        spawn("paint", |this, _| this.paint())?;
        spawn("keys", Self::read_keys)?;
        spawn("hang-up", |_, _| terminal::wait_for_hang_up())?;
        Ok(())
    }

    fn show(&self, update: Update) {
        self.change(Owed::Soon, |screen| screen.update(update, Instant::now()));
    }

    async fn ask(&self, question: Question) -> Option<Reply> {
        let _asking = Asking(self);
        let (dialog, reply) = Dialog::new(question, Instant::now());
        self.change(Owed::Now, |screen| screen.ask(dialog));
        reply.await.ok()
    }

    async fn browse(&self, steps: &Steps, at: usize, history: &dyn History) -> Option<(Step, Act)> {
        let (sender, mut moves) = unbounded_channel();
        let language = self.change(Owed::Now, |screen| {
            screen.timeline =
                Some(Timeline::new(steps.clone(), at, screen.status.language, sender));
            screen.status.language
        });
        let mut wanted: Option<Step> = None;
        loop {
            // A diff that the user has moved on from is dropped unfinished.
            let load = wanted.take().map(|step| async move {
                (diff::load(history, step.range(), language).await, step)
            });
            tokio::select! {
                biased;
                moved = moves.recv() => match moved? {
                    Move::Selected(step) => wanted = Some(step),
                    Move::Picked(step, act) => return Some((step, act)),
                    Move::Left => return None,
                },
                Some((rows, step)) = OptionFuture::from(load) => {
                    let rows = rows.unwrap_or_else(|error| text::error(&error));
                    self.change(Owed::Now, |screen| screen.timeline.as_mut().map(|it| it.show_diff(&step, rows)));
                }
            }
        }
    }

    fn has_keys(&self) -> bool {
        true
    }

    fn interrupt(&self) -> Option<Input> {
        Some(Input::Leave)
    }

    fn suspend(&self, stop: &dyn Fn()) {
        let was_taken = terminal::give_back();
        stop();
        if was_taken && terminal::take().is_ok() {
            self.change(Owed::Afresh, |_| {});
        }
    }

    fn close(&self) {
        terminal::give_back();
    }
}
