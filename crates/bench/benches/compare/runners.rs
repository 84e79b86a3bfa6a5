//! The peers that keep something running to take commands: SWE-ReX's server, and a container.

use std::{net::TcpListener, path::Path, process::Command};

use anyhow::{Result, ensure};
use bollard::{
    Docker,
    exec::{StartExecOptions, StartExecResults},
    models::ExecConfig,
};
use futures::TryStreamExt;

use crate::{
    connection::Connection,
    lab::Lab,
    measure::{Background, Cleanup, if_there, run, until},
};

/// SWE-ReX's server on one open connection, which is quicker than its own client.
pub struct SweRex {
    pub server: Background,
    connection: Connection,
}

impl SweRex {
    pub fn start(lab: &Lab, directory: &Path) -> Result<Option<Self>> {
        if_there(lab.peer("swerex-remote", directory), |mut server| {
            let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
            let token = sandbar::SessionId::random().to_string();
            server.args(["--host=127.0.0.1", &format!("--port={}", address.port())]);
            let server = Background::start(server.args(["--auth-token", &token]))?;
            let open = || Connection::open(address, ("x-api-key", token.clone()));
            let connection = until("SWE-ReX to listen", || lab.runtime.block_on(open()).ok())?;
            Ok(Self { server, connection })
        })
    }

    /// Runs a program with no shell, and returns its status.
    pub async fn execute(&mut self, words: &[&str]) -> Result<i64> {
        self.connection.execute("/execute", words).await
    }
}

/// A container that runs until this is dropped.
pub struct Container {
    id: String,
    engine: Docker,
    _remove: Cleanup,
}

impl Container {
    pub fn start(lab: &Lab) -> Result<Option<Self>> {
        if_there(lab.peer_image()?, |image| {
            let id = run(docker_run(lab).args(["--detach", image, "sleep", "3600"]))?;
            let mut remove = lab.command("docker", &lab.small);
            remove.args(["rm", "--force", &id]);
            Ok(Self { id, _remove: Cleanup(remove), engine: Docker::connect_with_defaults()? })
        })
    }

    /// `docker exec`, up to the command.
    pub fn exec(&self, lab: &Lab) -> Command {
        let mut command = lab.command("docker", &lab.small);
        command.args(["exec", &self.id]);
        command
    }

    /// The three calls of the engine's API that run a program and fetch its status.
    pub async fn execute(&self, program: &str) -> Result<i64> {
        let config = ExecConfig {
            cmd: Some(vec![program.to_owned()]),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let id = self.engine.create_exec(&self.id, config).await?.id;
        let started = self.engine.start_exec(&id, Some(StartExecOptions::default())).await?;
        if let StartExecResults::Attached { output, .. } = started {
            output.try_collect::<Vec<_>>().await?;
        }
        let exec = self.engine.inspect_exec(&id).await?;
        ensure!(exec.running == Some(false), "the exec outlived its output");
        Ok(exec.exit_code.unwrap_or(-1))
    }
}

/// `docker run`, up to the image.
pub fn docker_run(lab: &Lab) -> Command {
    let mut command = lab.command("docker", &lab.small);
    command.args(["run", "--rm", "--network=none"]);
    command
}
