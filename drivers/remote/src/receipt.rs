//! What is kept here of a sandbox on a server: where it is, and never the token.

use std::{fs, io, path::Path};

use sandbar_api::lease::Afterwards;
use sandbar_core::{Context, ErrorKind, Result, SandboxId};
use serde::{Deserialize, Serialize};

use crate::server::Server;

const FILE: &str = "remote.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    format: u32,
    pub url: String,
    /// The server's id or name for it.
    pub sandbox: SandboxId,
    pub afterwards: Afterwards,
    /// Enough to tell the token from another, and too little to find it by.
    token_mark: String,
}

impl Receipt {
    pub fn new(server: &Server, sandbox: SandboxId, afterwards: Afterwards) -> Self {
        let (url, token_mark) = (server.address.to_string(), mark(&sandbox, &server.token));
        Self { format: FORMAT, url, sandbox, afterwards, token_mark }
    }

    pub fn was_given(&self, token: &str) -> bool {
        self.token_mark == mark(&self.sandbox, token)
    }

    pub fn load(state_dir: &Path) -> Result<Option<Self>> {
        let json = match fs::read(state_dir.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => json.context(|| "cannot read where the sandbox is")?,
        };
        match serde_json::from_slice::<Self>(&json) {
            Ok(receipt) if receipt.format != FORMAT => Err(ErrorKind::Unsupported
                .error("another version of Sandbar made the sandbox")
                .hint("use that version")),
            // If a crash cut it short, the sandbox is made anew from its checkpoints.
            receipt => Ok(receipt.ok()),
        }
    }

    pub fn save(&self, state_dir: &Path) -> Result<()> {
        let new = state_dir.join(FILE).with_extension("new");
        let save = || {
            fs::write(&new, serde_json::to_vec(self)?)?;
            fs::rename(&new, state_dir.join(FILE))
        };
        save().context(|| "cannot record where the sandbox is")
    }

    pub fn remove(state_dir: &Path) {
        let _ = fs::remove_file(state_dir.join(FILE));
    }
}

fn mark(sandbox: &SandboxId, token: &str) -> String {
    format!("{:.8}", blake3::hash(format!("{sandbox} {token}").as_bytes()).to_hex())
}
