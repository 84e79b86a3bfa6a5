//! The commands that a sandbox knows of, running and lately finished, whatever runs them.

mod log;
mod running;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use sandbar_core::{ActionId, ErrorKind, OutputStream, Process, Result};

pub use self::{
    log::{Channel, Log},
    running::{Input, Orders, Running},
};

/// How many finished commands are remembered, so that a repeated id does not run again.
const REMEMBERED: usize = 1024;
/// How many of those keep their output. Of the older ones, only a job keeps some.
const WITH_OUTPUT: usize = 4;
const OLD_JOB_OUTPUT: usize = 256 << 10;

/// A sandbox's commands, by the ids of their actions.
#[derive(Default)]
pub struct Commands {
    known: Mutex<HashMap<ActionId, Arc<Running>>>,
    finished: Mutex<VecDeque<Arc<Running>>>,
}

impl Commands {
    /// Makes a new command known, and returns its output from the beginning.
    pub fn add(&self, process: &Arc<Running>) -> OutputStream {
        self.known.lock().insert(process.action.id.clone(), process.clone());
        process.clone().output(0, true)
    }

    /// The command that this action started.
    pub fn get(&self, id: &ActionId) -> Result<Arc<Running>> {
        let process = self.known.lock().get(id).cloned();
        process.ok_or_else(|| {
            ErrorKind::NotFound.error(format!("the sandbox knows of no command {id}"))
        })
    }

    /// The jobs, and the commands that still run, oldest first.
    pub fn list(&self) -> Vec<Process> {
        let known = self.known.lock();
        let listed =
            known.values().filter(|process| process.detached || !process.log.borrow().gone);
        let mut listed: Vec<Process> = listed.map(|process| process.describe()).collect();
        listed.sort_by_key(|process| process.started);
        listed
    }

    /// Takes a command that has gone, and forgets what older ones no longer need.
    pub fn retire(&self, process: Arc<Running>) {
        *process.input.lock() = None;
        let mut finished = self.finished.lock();
        finished.push_front(process);
        if let Some(old) = finished.get(WITH_OUTPUT) {
            old.log.send_modify(|log| log.trim(if old.detached { OLD_JOB_OUTPUT } else { 0 }));
        }
        if finished.len() > REMEMBERED
            && let Some(oldest) = finished.pop_back()
        {
            self.known.lock().remove(&oldest.action.id);
        }
    }
}
