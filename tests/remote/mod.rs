//! What is particular to the remote driver: its link, and what it does not trust.

mod cuts;
mod distrust;
mod lifecycle;
mod mock;
pub mod proxy;
mod traffic;

use std::process::Command;

use self::proxy::Proxy;
use crate::harness::{Case, Ran, Run, Server, World};

pub fn cases() -> Vec<Case> {
    let all = cuts::cases().and(distrust::cases()).and(lifecycle::cases()).and(traffic::cases());
    all.once().0
}

/// A world with a server, which its client reaches through a proxy.
struct Linked<'a> {
    world: &'a World,
    server: Server,
    proxy: Proxy,
    lease: &'static str,
}

impl<'a> Linked<'a> {
    fn new(world: &'a World) -> Self {
        Self::with(world, "")
    }

    fn with(world: &'a World, flags: &str) -> Self {
        let server = Server::start(world, flags);
        let proxy = Proxy::to_port(server.url.trim_start_matches("http://"));
        Self { world, server, proxy, lease: "60" }
    }

    fn url(&self) -> String {
        format!("http://{}", self.proxy.address)
    }

    /// Points a command at the server.
    fn aim(&self, mut command: Command) -> Command {
        command.env("SANDBAR_SANDBOX_DRIVER", "remote").env("SANDBAR_REMOTE", self.url());
        command.env("SANDBAR_TOKEN", &self.server.token).env("SANDBAR_REMOTE_LEASE", self.lease);
        command
    }

    #[track_caller]
    fn run(&self, words: &str) -> Ran {
        self.aim(self.world.sandbar(words.split_whitespace())).run()
    }

    fn script(&self, flags: &str, script: &str) -> Command {
        self.aim(self.world.script(flags, script))
    }

    fn script_in(&self, sandbox: &str, script: &str) -> Command {
        self.script(&format!("--sandbox-id {sandbox}"), script)
    }

    #[track_caller]
    fn create(&self) -> String {
        self.run("sandbox create").ok().line()
    }

    /// The server's ids for the sandboxes that it has.
    fn hosted(&self) -> Vec<String> {
        let listed = self.ask("GET", "/v1/sandboxes", "").json();
        let listed = listed.as_array().unwrap().iter();
        listed.map(|sandbox| sandbox["id"].as_str().unwrap().to_owned()).collect()
    }

    /// Calls one of the server's public routes, past the proxy.
    #[track_caller]
    fn ask(&self, method: &str, route: &str, json: &str) -> Ran {
        let mut curl = self.world.command("curl");
        curl.args(["-sS", "--fail-with-body", "-X", method, "--oauth2-bearer", &self.server.token]);
        if !json.is_empty() {
            curl.args(["--json", json]);
        }
        curl.arg(format!("{}{route}", self.server.url)).run().ok()
    }
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

/// A directory with `ca.pem`, and with the `cert.pem` and `key.pem` that it issued for 127.0.0.1.
pub fn certificates(world: &World) -> std::path::PathBuf {
    world.host(
        "mkdir ../keys; cd ../keys
         new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc'
         $new -subj /CN=issuer -keyout ca.key -out ca.pem
         $new -subj /CN=holder -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    world.top.join("keys")
}
