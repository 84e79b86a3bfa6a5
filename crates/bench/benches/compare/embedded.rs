//! A sandbox that the benchmark itself keeps, as any program that uses the library would.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use sandbar::{Action, Command, Handle, Home, Remote, Sandbar, SandboxSpec};

use crate::{lab::Lab, served::TOKEN};

/// It is removed when this is dropped.
pub struct Embedded<'a> {
    lab: &'a Lab,
    handle: Handle,
}

impl<'a> Embedded<'a> {
    pub fn start(lab: &'a Lab, tree: &Path, driver: &str) -> Result<Self> {
        Self::start_with(
            lab,
            tree,
            SandboxSpec { driver: Some(driver.into()), ..Default::default() },
        )
    }

    pub fn start_with(lab: &'a Lab, tree: &Path, spec: SandboxSpec) -> Result<Self> {
        let sandbar = Sandbar::new(Home::at(&lab.home)?, lab.binary.clone())
            .with_driver(Arc::new(Remote::with_token(TOKEN.into())));
        Ok(Self { lab, handle: lab.runtime.block_on(sandbar.sandbox(tree, spec))? })
    }

    /// Runs a program with no shell, and returns its status.
    pub fn execute(&self, words: &[&str]) -> Result<i64> {
        let (action, command) =
            (Action::new(words.join(" ")), Command::argv(words.iter().copied()));
        let finished = self.lab.runtime.block_on(self.handle.run(&action, &command))?;
        Ok(finished.exit.ending.exit_code().into())
    }

    pub fn checkpoint(&self) -> Result<()> {
        let history = self.handle.history.as_ref().context("checkpoints are off")?;
        Ok(self.lab.runtime.block_on(history.checkpoint(None)).map(drop)?)
    }
}

impl Drop for Embedded<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.lab.runtime.block_on(self.handle.stop()) {
            eprintln!("cannot stop a sandbox: {error}");
        }
    }
}
