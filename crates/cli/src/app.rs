//! What every subcommand starts from.

use std::{env, path::PathBuf, sync::Arc};

use sandbar::{Context, ErrorKind, History, Home, OsText, Record, Result, Sandbar, Workspace};

use crate::{args::Global, ui};

pub struct App {
    pub sandbar: Sandbar,
    /// `--cwd`: absolute, with links resolved.
    pub cwd: PathBuf,
    /// `--home`, as it was given.
    pub home_flag: Option<PathBuf>,
    pub json: bool,
    pub skip: Vec<String>,
}

impl App {
    pub fn new(global: &Global) -> Result<Self> {
        let cwd = global.cwd.canonicalize().and_then(|cwd| match cwd.is_dir() {
            true => Ok(cwd),
            false => Err(std::io::ErrorKind::NotADirectory.into()),
        });
        let cwd = (cwd.context(|| format!("cannot work in {}", OsText::from(&global.cwd))))
            .map_err(|error| error.with_kind(ErrorKind::Usage))?;
        let home = global.home.as_deref().map_or_else(Home::xdg, Home::at)?;
        let program = env::current_exe().context(|| "cannot find this program")?;
        let sandbar = Sandbar::new(home, program).with_reporter(ui::reporter());
        Ok(Self {
            sandbar,
            cwd,
            home_flag: global.home.clone(),
            json: global.json,
            skip: global.skip.clone(),
        })
    }

    /// The workspace at `--cwd`.
    pub fn workspace(&self) -> Result<Workspace> {
        self.sandbar.workspace(&self.cwd)
    }

    /// Finds a sandbox. If its workspace has moved to `--cwd`, this is how Sandbar learns of it.
    pub fn find(&self, sandbox: &str) -> Result<Record> {
        let record = self.sandbar.find(sandbox)?;
        if !record.workspace.root.exists() {
            drop(self.workspace());
        }
        Ok(record)
    }

    /// The history of a sandbox's workspace, or else of the one at `--cwd`.
    pub async fn history(&self, sandbox: Option<&str>) -> Result<(Workspace, Arc<dyn History>)> {
        let (workspace, skip) = match sandbox.map(|sandbox| self.find(sandbox)).transpose()? {
            Some(record) => (self.sandbar.workspace_of(&record)?, record.upkeep.skip),
            None => (self.workspace()?, self.skip.clone()),
        };
        let history = self.sandbar.history(&workspace, &skip).await?;
        Ok((workspace, history))
    }
}
