//! What can be asked of a keeper, beyond its sandbox and its history.

use async_trait::async_trait;
use sandbar_core::{Host, PortMap, Result};
use serde::{Deserialize, Serialize};

/// The user's word on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Refuse it, and do not ask again during this command.
    No,
    /// Allow it until the command that asked has ended.
    Once,
    /// Allow it in this sandbox from now on.
    InSandbox,
    /// Allow it in every sandbox of this workspace from now on.
    Always,
}

/// A running sandbox's switches.
#[async_trait]
pub trait Controls: Send + Sync {
    /// Allows or refuses a host, whether or not a command is asking about it.
    async fn answer(&self, host: &Host, answer: Answer) -> Result<()>;

    /// Publishes a port from now on, and returns the one that it got on the host's loopback.
    async fn forward(&self, ports: PortMap) -> Result<u16>;

    /// Ends every process, records what they changed, and lets go of the sandbox.
    async fn stop(&self) -> Result<()>;
}
