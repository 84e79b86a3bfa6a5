//! The commands that the guest knows of, running and lately finished.

use std::{
    collections::{HashMap, VecDeque},
    os::fd::AsFd,
    path::Path,
    sync::Arc,
};

use parking_lot::Mutex;
use sandbar_core::{
    Action, ActionId, Command, Context, ErrorKind, OsText, OutputStream, Process, Result,
};
use tokio::sync::mpsc;

use crate::{
    process::{Running, Watch},
    reaper::Start,
    reapers::Reapers,
    stdio::Stdio,
};

/// How many finished commands are remembered, so that a repeated id does not run again.
const REMEMBERED: usize = 1024;
/// How many of those keep their output. Of the older ones, only a job keeps some.
const WITH_OUTPUT: usize = 4;
const OLD_JOB_OUTPUT: usize = 256 << 10;

pub struct Processes {
    reapers: Reapers,
    known: Mutex<HashMap<ActionId, Arc<Running>>>,
    finished: Mutex<VecDeque<Arc<Running>>>,
    /// Held from the look-up of an id until its command is known.
    starting: tokio::sync::Mutex<()>,
}

impl Processes {
    pub fn new(reapers: Reapers) -> Self {
        Self {
            reapers,
            known: Mutex::default(),
            finished: Mutex::default(),
            starting: Default::default(),
        }
    }

    pub async fn spawn(
        self: &Arc<Self>,
        action: &Action,
        command: &Command,
        cwd: &Path,
    ) -> Result<OutputStream> {
        let _starting = self.starting.lock().await;
        if let Ok(process) = self.get(&action.id) {
            return Ok(process.output(0, true));
        }
        if !cwd.is_dir() {
            let cwd = OsText::from(cwd);
            return Err(
                ErrorKind::NotFound.error(format!("{cwd} is not a directory in the sandbox"))
            );
        }
        let Stdio { theirs, input, stdout, stderr, terminal } =
            Stdio::open(command).context(|| "cannot make the command's streams")?;
        let root_home = command.root.then(|| ("HOME".into(), "/root".into()));
        let start = Start {
            program: command.program.clone(),
            cwd: cwd.into(),
            env: root_home.into_iter().chain(command.env.iter().cloned()).collect(),
            terminal: terminal.is_some(),
        };
        let reaper =
            self.reapers.start(&start, theirs.each_ref().map(AsFd::as_fd), command.root).await?;

        let (order, orders) = mpsc::unbounded_channel();
        let process = Arc::new(Running::new(action, command, input, terminal, order));
        self.known.lock().insert(action.id.clone(), process.clone());
        let output = process.clone().output(0, true);
        let (this, watch) =
            (self.clone(), Watch { stdout, stderr, orders, timeout: command.timeout });
        tokio::spawn(async move {
            process.watch(reaper, &this.reapers, watch).await;
            this.retire(process);
        });
        Ok(output)
    }

    pub fn get(&self, id: &ActionId) -> Result<Arc<Running>> {
        let process = self.known.lock().get(id).cloned();
        process.ok_or_else(|| {
            ErrorKind::NotFound.error(format!("the sandbox knows of no command {id}"))
        })
    }

    pub fn list(&self) -> Vec<Process> {
        let known = self.known.lock();
        let listed =
            known.values().filter(|process| process.detached || !process.log.borrow().gone);
        let mut listed: Vec<Process> = listed.map(|process| process.describe()).collect();
        listed.sort_by_key(|process| process.started);
        listed
    }

    fn retire(&self, process: Arc<Running>) {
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
