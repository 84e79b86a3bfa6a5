//! The agent in a terminal: full screen, or line by line.
//!
//! `chat` holds all that the user can do, written once. It reaches sandboxes, sessions and settings
//! through a [`Backend`], and the user through a front: `screen` or `plain`. Both fronts show the
//! rows that `text` and `transcript` make.

mod backend;
mod chat;
mod commands;
mod front;
mod language;
mod plain;
mod screen;
mod text;
mod transcript;

use std::sync::Arc;

use rustix::process::{Signal, getpgrp, getpid, getsid, kill_process};
use sandbar_core::{Context, ErrorKind, Notice, Reporter, Result};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

pub use self::{backend::*, language::Language};
use self::{
    chat::Chat,
    front::{Front, Input, Update},
    plain::Plain,
    screen::FullScreen,
};

/// The user's terminal. Making one does not touch it yet.
pub struct Interface(Arc<dyn Front>);

impl Interface {
    /// One that takes the whole screen.
    pub fn full_screen() -> Self {
        Self(Arc::new(FullScreen::default()))
    }

    /// One that prints a line after another.
    pub fn plain() -> Self {
        Self(Arc::new(Plain::default()))
    }

    /// Where notes and progress must go, since nothing else may write to the terminal.
    pub fn reporter(&self) -> Reporter {
        let front = self.0.clone();
        Reporter::new(move |notice| {
            front.show(match notice {
                Notice::Note(note) => Update::Say(text::note(&note)),
                Notice::Progress { task, done, total } => Update::Progress(Some(format!(
                    "{task} {}%",
                    done * 100 / total.max(done).max(1)
                ))),
                Notice::ProgressDone => Update::Progress(None),
            });
        })
    }

    /// Chats until the user leaves. Returns the exit status, and the backend's last words.
    pub async fn run(self, backend: &dyn Backend, start: Start) -> Result<(u8, Vec<String>)> {
        let catch = |it: Signal| {
            signal(SignalKind::from_raw(it.as_raw())).context(|| "cannot catch signals")
        };
        let (mut interrupt, mut suspend) = (catch(Signal::INT)?, catch(Signal::TSTP)?);
        let (mut terminate, mut hang_up) = (catch(Signal::TERM)?, catch(Signal::HUP)?);
        let mut quit = catch(Signal::QUIT)?;
        let mut next_signal = async || {
            tokio::select! {
                _ = interrupt.recv() => Signal::INT,
                _ = suspend.recv() => Signal::TSTP,
                _ = terminate.recv() => Signal::TERM,
                _ = quit.recv() => Signal::QUIT,
                _ = hang_up.recv() => Signal::HUP,
            }
        };

        let (front, (sender, inputs)) = (self.0, mpsc::unbounded_channel());
        let chat = Chat::new(backend, front.clone(), start.language);
        let _open = Open(&*front);
        front.open(sender.clone()).context(|| "cannot use the terminal")?;
        let mut status = 0;
        let signals = async {
            loop {
                match next_signal().await {
                    // With no shell above it, nothing would ever wake it.
                    Signal::TSTP if getsid(None) == Ok(getpgrp()) => {}
                    Signal::TSTP => front.suspend(&|| _ = kill_process(getpid(), Signal::STOP)),
                    // The user does not want to wait for the sandbox to stop.
                    Signal::INT if chat.is_leaving() => break,
                    Signal::INT => {
                        front.interrupt().into_iter().for_each(|it| drop(sender.send(it)))
                    }
                    other => {
                        status = 128 + other.as_raw() as u8;
                        drop(sender.send(Input::Leave));
                    }
                }
            }
        };
        let last_words = tokio::select! {
            last_words = chat.run(start, inputs) => last_words?,
            () = signals => return Err(ErrorKind::Interrupted.error("interrupted")),
        };
        Ok((status, last_words))
    }
}

/// Gives the terminal back on any way out.
struct Open<'a>(&'a dyn Front);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}
