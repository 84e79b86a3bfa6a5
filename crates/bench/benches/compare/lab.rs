//! What the cases share: the binary, the peers, and the trees to work on.

use std::{
    cell::OnceCell,
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{
    checkpoints::EDITED,
    measure::{Cleanup, run},
    snapshots::Jujutsu,
};

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub struct Lab {
    /// A copy of the release binary, so that its processes can be told from any others.
    pub binary: PathBuf,
    /// Sandbar's own directory.
    pub home: PathBuf,
    /// A workspace of 1,000 files.
    pub small: PathBuf,
    pub runtime: Runtime,
    /// Where `install-peers.sh` puts things.
    installed: PathBuf,
    path: OsString,
    alone: bool,
    has_docker: bool,
    large: OnceCell<(PathBuf, File)>,
    image: OnceCell<(String, Cleanup)>,
    scratch: TempDir,
}

/// A sandbox that runs until this is dropped.
pub struct Kept {
    pub id: String,
    _remove: Cleanup,
}

impl Lab {
    pub fn new(binary: Option<PathBuf>, alone: bool) -> Result<Self> {
        let built = binary.map_or_else(build_release, Ok)?;
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("no home")?;
        let installed =
            env::var_os("SANDBAR_BENCH_DIR").map_or(cache.join("sandbar-bench"), Into::into);
        fs::create_dir_all(&installed)?;
        let installed = installed.canonicalize()?;
        // Not in /tmp, which may be in memory, where a sync costs nothing.
        let scratch = tempfile::Builder::new().prefix("run-").tempdir_in(&installed)?;
        let path = env::var_os("PATH").unwrap_or_default();
        let lab = Self {
            binary: scratch.path().join("sandbar"),
            home: scratch.path().join("home"),
            small: scratch.path().join("small"),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            path: env::join_paths(
                [installed.join("bin")].into_iter().chain(env::split_paths(&path)),
            )?,
            has_docker: run(Command::new("docker").arg("version")).is_ok(),
            large: OnceCell::new(),
            image: OnceCell::new(),
            installed,
            alone,
            scratch,
        };
        fs::copy(&built, &lab.binary).with_context(|| format!("{}", built.display()))?;
        for number in 0..1000 {
            let directory = lab.small.join(format!("src/part{}", number / 20));
            fs::create_dir_all(&directory)?;
            let lines = (0..100).map(|line| format!("value_{number}_{line} = {}\n", number * line));
            fs::write(directory.join(format!("file{number}.py")), lines.collect::<String>())?;
        }
        run(lab.command("git", &lab.small).args(["init", "--quiet"]))?;
        Ok(lab)
    }

    /// A new directory that goes when the run ends.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        Ok(tempfile::Builder::new().prefix(name).tempdir_in(&self.scratch)?.keep())
    }

    /// A program to run in `directory`, without the search path that slows what cargo runs.
    pub fn command(&self, program: impl AsRef<OsStr>, directory: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(directory).env_remove("LD_LIBRARY_PATH");
        command
    }

    /// A peer's program, if it is installed.
    pub fn peer(&self, name: &str, directory: &Path) -> Option<Command> {
        let program = which::which_in(name, Some(&self.path), "/").ok().filter(|_| !self.alone)?;
        Some(self.command(program, directory))
    }

    pub fn sandbar(&self, workspace: &Path) -> Command {
        let mut command = self.command(&self.binary, workspace);
        command.env("SANDBAR_HOME", &self.home);
        command
    }

    /// The driver's name, if it can run here.
    pub fn driver(&self, name: &'static str) -> Option<&'static str> {
        (name != "docker" || self.has_docker).then_some(name)
    }

    pub fn create(&self, workspace: &Path, driver: &str) -> Result<Kept> {
        let id =
            run(self.sandbar(workspace).args(["sandbox", "create", "--sandbox-driver", driver]))?;
        let mut remove = self.sandbar(workspace);
        remove.args(["sandbox", "rm", "--force", &id]);
        Ok(Kept { id, _remove: Cleanup(remove) })
    }

    /// `sandbar exec` in a running sandbox, up to the command.
    pub fn exec(&self, workspace: &Path, sandbox: &Kept) -> Command {
        let mut command = self.sandbar(workspace);
        command.args(["exec", "--sandbox-id", &sandbox.id, "--"]);
        command
    }

    /// The Linux sources as they were unpacked, which no case may change.
    pub fn linux(&self) -> Option<PathBuf> {
        Some(self.lasting("linux")).filter(|tree| tree.is_dir())
    }

    /// A copy of them to work on. Like the peers' repositories it stays between runs, since on some
    /// disks it takes minutes to delete. Here it is mended, in case a run was interrupted.
    pub fn large(&self) -> Result<Option<&Path>> {
        if let (None, Some(linux)) = (self.large.get(), self.linux()) {
            let (copy, lock) = (self.lasting("linux-copy"), File::create(self.lasting("lock"))?);
            lock.try_lock().context("another run is using the large tree")?;
            let mut cp = Command::new("cp");
            run(cp.args(["--archive", "--update", "--no-target-directory"]).args([&linux, &copy]))?;
            fs::copy(linux.join(EDITED), copy.join(EDITED))?;
            Jujutsu::put_away(self, &copy);
            settle(&copy)?;
            self.large.get_or_init(|| (copy, lock));
        }
        Ok(self.large.get().map(|(copy, _)| copy.as_path()))
    }

    /// A path that stays between runs.
    pub fn lasting(&self, name: &str) -> PathBuf {
        self.installed.join(name)
    }

    /// The image that Docker runs as a peer: a static busybox, the quickest there is.
    pub fn peer_image(&self) -> Result<Option<&str>> {
        if self.image.get().is_none()
            && self.has_docker
            && self.peer("busybox", &self.small).is_some()
        {
            let name = format!("sandbar-bench:{}", std::process::id());
            run(Command::new(format!("{REPOSITORY}/images/import.sh")).args(["busybox", &name]))?;
            let mut remove = Command::new("docker");
            remove.args(["rmi", &name]);
            self.image.get_or_init(|| (name, Cleanup(remove)));
        }
        Ok(self.image.get().map(|(name, _)| name.as_str()))
    }

    /// The machine, and the versions of the peers.
    pub fn describe(&self) -> Result<String> {
        let kernel = run(Command::new("uname").arg("-srm"))?;
        let disk =
            run(Command::new("findmnt").args(["-no", "FSTYPE", "-T"]).arg(self.scratch.path()))?;
        let questions: [(&str, &[&str]); 8] = [
            ("docker", &["version", "--format", "{{.Server.Version}}"]),
            ("bwrap", &["--version"]),
            ("swerex-remote", &["--version"]),
            ("codex", &["--version"]),
            ("git", &["--version"]),
            ("jj", &["--version"]),
            ("watchman", &["--version"]),
            ("restic", &["version"]),
        ];
        let versions = questions.iter().filter_map(|(name, question)| {
            let answer = run(self.peer(name, &self.small)?.args(*question)).ok()?;
            let number =
                answer.split([' ', '-', '+']).find(|word| word.starts_with(char::is_numeric))?;
            Some(format!("; {name} {number}"))
        });
        let cores = std::thread::available_parallelism()?;
        Ok(format!("{cores} cores, {kernel}, {disk}{}.", versions.collect::<String>()))
    }
}

/// Writes out what is pending, so that the next sync does not pay for it.
pub fn settle(path: &Path) -> Result<()> {
    run(Command::new("sync").arg("--file-system").arg(path)).map(drop)
}

fn build_release() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--release",
        "--package=sandbar-cli",
        "--message-format=json-render-diagnostics",
    ]);
    let messages = run(cargo.current_dir(REPOSITORY).stderr(Stdio::inherit()))?;
    let executable = messages.lines().find_map(|line| {
        Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into())
    });
    executable.context("cargo built no binary")
}
