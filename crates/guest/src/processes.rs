//! Starts commands, each exactly once.

use std::{os::fd::AsFd, path::Path, sync::Arc};

use sandbar_api::commands::{Commands, Running};
use sandbar_core::{Action, Command, Context, ErrorKind, OsText, OutputStream, Result};

use crate::{process::Watch, read_only, reaper::Start, reapers::Reapers, stdio::Stdio};

pub struct Processes {
    reapers: Reapers,
    pub known: Commands,
    /// Held from the look-up of an id until its command is known.
    starting: tokio::sync::Mutex<()>,
}

impl Processes {
    pub fn new(reapers: Reapers) -> Self {
        Self { reapers, known: Commands::default(), starting: Default::default() }
    }

    pub async fn spawn(
        self: &Arc<Self>,
        action: &Action,
        command: &Command,
        workspace: &Path,
    ) -> Result<OutputStream> {
        let _starting = self.starting.lock().await;
        if let Ok(process) = self.known.get(&action.id) {
            return Ok(process.output(0, true));
        }
        let cwd = workspace.join(command.cwd.as_deref().unwrap_or_default());
        let cwd = cwd.components().as_path();
        if !cwd.is_dir() {
            let cwd = OsText::from(cwd);
            return Err(
                ErrorKind::NotFound.error(format!("{cwd} is not a directory in the sandbox"))
            );
        }
        let fence = action.read_only.then(|| read_only::fence(workspace, command)).transpose()?;
        let Stdio { theirs, input, stdout, stderr, terminal } =
            Stdio::open(command).context(|| "cannot make the command's streams")?;
        let root_home = command.root.then(|| ("HOME".into(), "/root".into()));
        let start = Start {
            program: command.program.clone(),
            cwd: cwd.into(),
            env: root_home.into_iter().chain(command.env.iter().cloned()).collect(),
            terminal: terminal.is_some(),
            fence,
        };
        let reaper =
            self.reapers.start(&start, theirs.each_ref().map(AsFd::as_fd), command.root).await?;

        let (process, orders) =
            Running::new(action, command, input.map(|sink| Box::new(sink) as _));
        let output = self.known.add(&process);
        let watch = Watch { stdout, stderr, terminal, orders, timeout: command.timeout };
        let this = self.clone();
        tokio::spawn(async move {
            watch.run(&process, reaper, &this.reapers).await;
            this.known.retire(process);
        });
        Ok(output)
    }
}
