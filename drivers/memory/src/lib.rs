//! A sandbox with a virtual file system and a shell interpreter, and no host process.

use std::path::Path;

use async_trait::async_trait;
use sandbar_core::{Capabilities, Driver, Instance, Launch, Result, SandboxId};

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
        Err(sandbar_core::ErrorKind::Unsupported.error("this is not built yet"))
    }

    async fn start(&self, _: &Launch) -> Result<Box<dyn Instance>> {
        Err(sandbar_core::ErrorKind::Unsupported.error("this is not built yet"))
    }

    async fn destroy(&self, _: &SandboxId, _: &Path) -> Result<()> {
        Ok(())
    }
}
