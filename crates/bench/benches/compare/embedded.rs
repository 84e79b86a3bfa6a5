//! A sandbox that the benchmark itself keeps, as any program that uses the library would.

use std::path::Path;

use anyhow::{Context, Result};
use sandbar::{Action, Command, Handle, Home, Sandbar, SandboxSpec, Upkeep};

use crate::lab::Lab;

/// It is removed when this is dropped.
pub struct Embedded<'a> {
    lab: &'a Lab,
    handle: Handle,
}

impl<'a> Embedded<'a> {
    pub fn start(lab: &'a Lab, tree: &Path, driver: &str) -> Result<Self> {
        let sandbar = Sandbar::new(Home::at(&lab.home)?, lab.binary.clone());
        let spec = SandboxSpec { driver: Some(driver.into()), ..SandboxSpec::default() };
        let start = sandbar.start(
            sandbar.workspace(tree)?,
            spec,
            Upkeep::default(),
            None,
            std::future::pending(),
        );
        Ok(Self { lab, handle: lab.runtime.block_on(start)? })
    }

    /// Runs a program with no shell, and returns its status.
    pub fn execute(&self, program: &str) -> Result<i64> {
        let (action, command) = (Action::new(program), Command::argv([program]));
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
