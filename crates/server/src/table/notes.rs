//! Keeps what Sandbar notes while no command runs, as at a sandbox's start, for the next command.

use std::sync::Arc;

use parking_lot::Mutex;
use sandbar::{Notice, Reporter, Sandbar};

/// More reach only the server's log.
const MAX_WAITING: usize = 32;

/// The notes of one sandbox that no client has had.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    /// The same library, whose notes come here too.
    pub fn hear(&self, sandbar: &Sandbar) -> Sandbar {
        let (this, log) = (self.clone(), sandbar.reporter().clone());
        sandbar.clone().with_reporter(Reporter::new(move |notice| {
            if let Notice::Note(note) = &notice {
                let mut waiting = this.0.lock();
                if waiting.len() < MAX_WAITING {
                    waiting.push(note.clone());
                }
            }
            log.report(notice);
        }))
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}
