//! The `shell` tool.

use std::{sync::atomic::Ordering, time::Duration};

use async_trait::async_trait;
use sandbar_core::{
    Action, Command, Control, Ending, Error, ErrorKind, OsText, OutputStream, Program, Result,
    no_exit,
};
use serde::Deserialize;

use super::{
    Answer, Context, Preview, Tool, Toolbox,
    command::{Heard, Next},
};

/// Nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 5] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// The kernel takes no argument over 128 KiB.
const MAX_ARGUMENT: usize = 100 << 10;

#[derive(Deserialize)]
pub(super) struct Shell {
    command: String,
    timeout: Option<u64>,
    #[serde(default)]
    background: bool,
}

#[async_trait]
impl Tool for Shell {
    fn changes(&self) -> bool {
        true
    }

    fn command(&self) -> Option<&str> {
        Some(&self.command)
    }

    async fn preview(&self, tools: &Toolbox, _: &Context<'_>) -> Result<Preview> {
        let (command, cwd) = (self.command.clone(), OsText::from(tools.cwd()).to_string());
        Ok(Preview::Command { command, cwd, background: self.background })
    }

    async fn run(&self, tools: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        let action = tools.action(context, &self.command);
        if self.background {
            if !tools.offers("job") {
                return Err(ErrorKind::Usage.error("not run: the user has turned jobs off"));
            }
            let timeout = self.timeout.filter(|&seconds| seconds > 0).map(Duration::from_secs);
            let job = Command { detach: true, timeout, ..Command::default() };
            drop(tools.start(&action, &self.command, job).await?);
            return Ok(tools.started_job(context));
        }
        let timeout = tools.timeout(self.timeout);
        let mut answer = tools.run_script(context, &action, &self.command, timeout).await?;
        tools.remember(|state| state.own(&answer.steps));
        if answer.ending == Some(Ending::TimedOut) {
            let seconds = timeout.as_secs();
            answer
                .advice
                .push(format!("it had {seconds} s: give a longer `timeout`, or set `background`"));
        }
        if action.read_only && ["Read-only", "denied"].iter().any(|it| answer.output.contains(it)) {
            answer
                .advice
                .push("in this mode only /tmp and ~ are writable, not the workspace".into());
        }
        Ok(answer)
    }
}

impl Toolbox {
    /// Runs a script of the user's, even if the model has no shell or may not write. Its steps are
    /// not the model's to undo.
    pub async fn shell(&self, script: &str, context: &Context<'_>) -> Result<Answer> {
        let action = Action { read_only: false, ..self.action(context, script) };
        let answer =
            self.run_script(context, &action, script, self.options.command_timeout).await?;
        Ok(self.mark(answer))
    }

    /// The time to allow, if the model asked for these seconds.
    pub(super) fn timeout(&self, seconds: Option<u64>) -> Duration {
        let usual = self.options.command_timeout;
        let asked = seconds.filter(|&seconds| seconds > 0).map(Duration::from_secs);
        asked.map_or(usual, |asked| asked.min(MAX_TIMEOUT.max(usual)))
    }

    async fn run_script(
        &self,
        context: &Context<'_>,
        action: &Action,
        script: &str,
        timeout: Duration,
    ) -> Result<Answer> {
        let (timeout, ask_about_hosts) = (Some(timeout), self.options.ask_about_hosts);
        let command = Command { timeout, ask_about_hosts, ..Command::default() };
        self.follow(context, self.start(action, script, command).await?).await
    }

    async fn start(&self, action: &Action, script: &str, command: Command) -> Result<OutputStream> {
        let program = match self.options.shell.as_deref() {
            None => Program::Script(script.into()),
            Some(shell) if script.len() <= MAX_ARGUMENT => {
                Program::Argv(vec![shell.into(), "-c".into(), script.into()])
            }
            Some(shell) => Program::Argv(vec![shell.into(), self.save(script.into()).await?]),
        };
        let command = Command {
            program,
            cwd: Some(self.cwd().into()),
            env: UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            merge_output: true,
            ..command
        };
        let spawned = self.sandbox.spawn(action, &command).await;
        spawned.map_err(|error| self.not_started(error))
    }

    /// Only the script itself and its directory are the model's to put right, and it can do without
    /// a sandbox that runs no read-only command. Anything else, such as a checkpoint that fails,
    /// would stop the next call too.
    fn not_started(&self, error: Error) -> Error {
        match error.kind {
            ErrorKind::Usage | ErrorKind::Unsupported => error,
            // A script that was written for one directory is not run in another.
            ErrorKind::NotFound if !self.is_cwd_gone.swap(true, Ordering::Relaxed) => error.hint(
                "nothing was run; from now on commands and paths start at the workspace's root",
            ),
            _ => error.with_kind(ErrorKind::Sandbox),
        }
    }

    /// Sees the call's command to its end.
    pub(super) async fn follow(
        &self,
        context: &Context<'_>,
        mut output: OutputStream,
    ) -> Result<Answer> {
        let (mut heard, mut interrupted) = (Heard::new(context.front), false);
        let exit = loop {
            tokio::select! {
                next = heard.next(&mut output) => match next? {
                    Next::Bytes(_) => {}
                    Next::Exit(exit) => break exit,
                    Next::End => return Err(no_exit()),
                },
                () = context.stop.cancelled(), if !interrupted => {
                    interrupted = true;
                    // It may have just ended. Any real trouble shows in its output.
                    let _ = self.sandbox.control(&context.action, Control::Interrupt).await;
                }
            }
        };
        let job = exit.lingers.then(|| self.add_job(context, heard.length, &exit.steps));
        let mut answer = heard.into_answer(self).await;
        answer
            .advice
            .extend(job.map(|job| format!("processes that it started run on as job {job}")));
        let is_error = matches!(exit.ending, Ending::TimedOut | Ending::Interrupted);
        Ok(Answer { is_error, ending: Some(exit.ending), steps: exit.steps, ..answer })
    }
}
