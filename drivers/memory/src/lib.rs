//! A sandbox with a virtual file system and a shell interpreter, and no host process.
//!
//! The interpreter and most of its text tools are [`bashkit`]'s. Each command gets a new one, on a
//! thread of its own, over the sandbox's one file system.

mod fs;
mod home;
mod instance;
mod programs;
mod quota;
mod sandbox;
mod shell;

use std::path::Path;

use async_trait::async_trait;
use sandbar_core::{Capabilities, Driver, ErrorKind, Instance, Launch, Result, SandboxId};

use crate::{instance::Started, quota::DEFAULT_LIMIT};

/// Below this, the interpreter's own needs would be most of the limit.
const MIN_LIMIT: u64 = 4 << 20;

/// The `memory` driver.
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory;

#[async_trait]
impl Driver for Memory {
    fn name(&self) -> &str {
        "memory"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            in_place: false,
            programs: false,
            network: false,
            images: false,
            attach: false,
            unconfined: false,
        }
    }

    async fn probe(&self, _: &Path) -> Result<String> {
        Ok("a built-in shell and text tools, and no other programs".into())
    }

    async fn start(&self, launch: &Launch) -> Result<Box<dyn Instance>> {
        let limit = launch.spec.limits.memory.unwrap_or(DEFAULT_LIMIT);
        if limit < MIN_LIMIT {
            let least = MIN_LIMIT >> 20;
            return Err(ErrorKind::Usage.error(format!("--memory must be at least {least}M")));
        }
        Ok(Box::new(Started::new(launch, limit).await?))
    }

    async fn destroy(&self, _: &SandboxId, _: &Path) -> Result<()> {
        Ok(())
    }
}

/// Does what may wait for the store, off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
