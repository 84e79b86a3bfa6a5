//! A sandbox on another machine's `sandbar serve`.

use std::path::Path;

use async_trait::async_trait;
use sandbar_core::{Capabilities, Driver, Instance, Launch, Result, SandboxId};

/// The `remote` driver.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remote;

#[async_trait]
impl Driver for Remote {
    fn name(&self) -> &str {
        "remote"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            in_place: false,
            programs: true,
            network: true,
            images: true,
            attach: true,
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
