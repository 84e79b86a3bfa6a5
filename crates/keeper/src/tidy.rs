//! Upkeep that nobody should wait for: collecting garbage, and removing expired sandboxes.

use std::process::Stdio;

use sandbar_checkpoint::Budget;
use sandbar_core::{Context, Result};

use crate::{Site, blocking, workspace};

/// The first argument that makes the `sandbar` program tidy. The second is a `Home` as JSON.
pub const ARGUMENT: &str = "__tidy";

impl Site {
    /// Starts a process that tidies, if that is due. Only one caller finds that it is.
    pub fn tidy_if_due(&self) {
        let start = || -> Result<()> {
            if workspace::store(&self.home.data)?.claim_gc() {
                let home = serde_json::to_string(&self.home).context(|| "cannot write the home")?;
                let mut command = tokio::process::Command::new(&self.program);
                command.args([ARGUMENT, &home]).current_dir("/").process_group(0);
                command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            }
            Ok(())
        };
        if let Err(error) = start() {
            tracing::debug!(%error, "cannot start to tidy");
        }
    }

    /// Tidies now.
    pub async fn tidy(&self) -> Result<()> {
        let (data, pruned) = (self.home.data.clone(), self.prune(true).await);
        blocking(move || workspace::store(&data)?.gc(&Budget::default())).await?;
        pruned.map(drop)
    }
}
