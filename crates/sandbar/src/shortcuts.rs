//! The short way to a sandbox, a command and an undo, for programs that want the defaults.

use std::{env, path::Path, process::ExitCode};

use sandbar_core::{
    Action, Command, ErrorKind, Finished, Result, Rewind, RewindOptions, Rewound, SandboxSpec,
    Selection, text,
};
use sandbar_keeper::{Home, Upkeep};

use crate::{Handle, Sandbar, play_role};

/// Runs a program's `work` on a runtime, and prints its error if it fails. Call it as the whole of
/// `main`: the program is started again inside each sandbox, and then this plays that role instead.
///
/// Things are stored where the `sandbar` command stores them, so `sandbar log` shows the steps.
pub fn main(work: impl AsyncFnOnce(Sandbar) -> Result<()>) -> ExitCode {
    let run = || {
        let home = env::var_os("SANDBAR_HOME").filter(|home| !home.is_empty());
        let home = home.map_or_else(Home::xdg, |home| Home::at(home.as_ref()))?;
        let sandbar = Sandbar::new(home, env::current_exe()?);
        tokio::runtime::Runtime::new()?.block_on(work(sandbar))
    };
    play_role(|| ()).unwrap_or_else(|| {
        let Err(error) = run() else { return ExitCode::SUCCESS };
        eprintln!("error: {}", text::lines(error.message));
        error.hint.inspect(|hint| eprintln!(" hint: {}", text::lines(hint)));
        ExitCode::FAILURE
    })
}

impl Sandbar {
    /// Starts a sandbox on the project that holds `directory`. It goes when it is stopped, or when
    /// this process does.
    pub async fn sandbox(&self, directory: impl AsRef<Path>, spec: SandboxSpec) -> Result<Handle> {
        let workspace = self.workspace(directory.as_ref())?;
        self.start(workspace, spec, Upkeep::default(), None, std::future::pending()).await
    }
}

impl Handle {
    /// Runs a shell script to its end, as one action.
    pub async fn shell(&self, script: &str) -> Result<Finished> {
        self.run(&Action::new(script), &Command::script(script)).await
    }

    /// Takes back the newest step that is not yet undone, and keeps all that came since.
    pub async fn undo(&self) -> Result<Rewound> {
        let history = self.history.as_ref().ok_or_else(|| {
            ErrorKind::Usage.error("there is nothing to undo, since checkpoints are off")
        })?;
        let undo = Rewind::Undo { selection: Selection::LastStep, merge: false };
        history.rewind(&undo, &RewindOptions::default()).await
    }
}
