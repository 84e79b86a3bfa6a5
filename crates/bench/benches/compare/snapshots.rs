//! The peers that take snapshots of the large tree: a shadow git repository, Jujutsu and restic.
//!
//! Their first snapshot takes long, so their repositories stay between runs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    lab::{Lab, settle},
    measure::{Background, if_there, run, time, until},
    table::Amount,
};

/// A git directory outside the tree, which is how most agents take checkpoints.
pub struct ShadowGit {
    directory: PathBuf,
    tree: PathBuf,
}

impl ShadowGit {
    /// The repository, with the tree's present state committed.
    pub fn of(lab: &Lab, tree: &Path) -> Result<Option<Self>> {
        if_there(lab.peer("git", tree), |_| {
            let git = Self { directory: lab.lasting("shadow-git"), tree: tree.to_owned() };
            let _ = fs::remove_file(git.directory.join("index.lock"));
            git.run(lab, &["init", "--quiet"])?;
            for [name, value] in [
                ["feature.manyFiles", "true"],
                ["core.looseCompression", "1"],
                ["gc.auto", "0"],
                ["maintenance.auto", "false"],
                ["user.name", "bench"],
                ["user.email", "bench@example.com"],
            ] {
                git.run(lab, &["config", name, value])?;
            }
            git.run(lab, &["add", "--all"])?;
            git.run(lab, &["commit", "--quiet", "--allow-empty", "--message=start"])?;
            settle(tree).map(|()| git)
        })
    }

    /// Fails if nothing has changed.
    pub fn commit(&self, lab: &Lab) -> Result<()> {
        self.run(lab, &["add", "--all"])?;
        self.run(lab, &["commit", "--quiet", "--message=step"])
    }

    /// Goes back one commit. Like Sandbar, it first saves what it would otherwise overwrite.
    pub fn back(&self, lab: &Lab) -> Result<()> {
        self.run(lab, &["add", "--all"])?;
        self.run(lab, &["reset", "--quiet", "--hard", "HEAD~"])
    }

    fn run(&self, lab: &Lab, words: &[&str]) -> Result<()> {
        let mut git = lab.command("git", &self.tree);
        git.env("GIT_DIR", &self.directory).env("GIT_WORK_TREE", &self.tree);
        run(git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(words)).map(drop)
    }
}

/// A Jujutsu repository. It lives in the tree, and so is moved out before anything else looks there.
pub struct Jujutsu<'a> {
    lab: &'a Lab,
    tree: &'a Path,
    watchman: Option<(PathBuf, Background)>,
}

impl<'a> Jujutsu<'a> {
    pub fn of(lab: &'a Lab, tree: &'a Path) -> Result<Option<Self>> {
        if_there(lab.peer("jj", tree), |_| {
            let jj = Self { lab, tree, watchman: None };
            if fs::rename(lab.lasting("jujutsu"), tree.join(".jj")).is_err() {
                run(jj.command()?.args(["git", "init", "--no-colocate"]))?;
            }
            jj.snapshot()?;
            settle(tree).map(|()| jj)
        })
    }

    pub fn put_away(lab: &Lab, tree: &Path) {
        let _ = fs::rename(tree.join(".jj"), lab.lasting("jujutsu"));
    }

    /// Starts a watchman of its own, if that is installed.
    pub fn watch(&mut self) -> Result<Option<&Self>> {
        if_there(self.lab.peer("watchman", self.tree), |mut watchman| {
            let directory = self.lab.directory("watchman")?;
            let socket = directory.join("socket");
            watchman.args(["--foreground", "--no-save-state", "--sockname"]).arg(&socket);
            watchman.arg("--logfile").arg(directory.join("log"));
            let server = Background::start(watchman.arg("--pidfile").arg(directory.join("pid")))?;
            until("watchman to listen", || socket.exists().then_some(()))?;
            self.watchman = Some((socket, server));
            self.snapshot()?;
            // Jujutsu falls back to a scan if watchman fails.
            let clock = run(self.command()?.args(["debug", "watchman", "query-clock"]))?;
            ensure!(clock.contains("Clock"), "watchman does not answer Jujutsu: {clock}");
            Ok(&*self)
        })
    }

    pub fn snapshot(&self) -> Result<()> {
        run(self.command()?.args(["util", "snapshot"])).map(drop)
    }

    /// A file's content in the last snapshot.
    pub fn show(&self, file: &str) -> Result<String> {
        run(self.command()?.args(["--ignore-working-copy", "file", "show", file]))
    }

    fn command(&self) -> Result<Command> {
        let mut jj = self.lab.peer("jj", self.tree).context("jj has gone")?;
        jj.envs([("JJ_CONFIG", ""), ("JJ_USER", "bench"), ("JJ_EMAIL", "bench@example.com")]);
        jj.arg("--config=snapshot.max-new-file-size=0");
        if let Some((socket, _)) = &self.watchman {
            jj.env("WATCHMAN_SOCK", socket).arg("--config=fsmonitor.backend=watchman");
        }
        Ok(jj)
    }
}

impl Drop for Jujutsu<'_> {
    fn drop(&mut self) {
        self.watchman = None;
        Self::put_away(self.lab, self.tree);
    }
}

/// The time and the size of restic's first backup, without the making of its repository.
pub fn restic_backup(lab: &Lab, tree: &Path) -> Result<Option<(Amount, Amount)>> {
    if_there(lab.peer("restic", tree), |_| {
        let repository = lab.directory("restic")?;
        let restic = |words: &[&str]| {
            let mut restic = lab.peer("restic", tree).context("restic has gone")?;
            restic.env("RESTIC_PASSWORD", "bench").env("RESTIC_REPOSITORY", &repository);
            run(restic.args(["--no-cache", "--quiet"]).args(words))
        };
        restic(&["init"])?;
        let took = time(|| restic(&["backup", "."]))?;
        Ok((Amount::Time(took), size(&repository)?))
    })
}

/// The bytes in a directory's files.
pub fn size(directory: &Path) -> Result<Amount> {
    let listing = run(Command::new("du").args(["--summarize", "--bytes"]).arg(directory))?;
    Ok(Amount::Bytes(listing.split('\t').next().unwrap_or_default().parse()?))
}
