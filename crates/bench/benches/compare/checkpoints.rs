//! Checkpoints of the large tree, and the ways back. Each round checks that the work was done.

use std::{fs, io::Write, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    embedded::Embedded,
    lab::{Lab, settle},
    measure::{if_there, median, middle, run, time},
    snapshots::{Jujutsu, ShadowGit, restic_backup, size},
    table::{Amount, Goal, Row},
};

pub const EDITED: &str = "kernel/fork.c";
const DELETED: &str = "fs";

pub fn first(lab: &Lab) -> Result<Vec<Row>> {
    let Some(tree) = lab.large()? else { return missing("First checkpoint") };
    let (mut times, mut stored) = (Vec::new(), None);
    for _ in 0..3 {
        let home = lab.directory("home")?;
        let sandbar = || {
            let mut sandbar = lab.sandbar(tree);
            sandbar.env("SANDBAR_HOME", &home);
            sandbar
        };
        times.push(time(|| run(sandbar().args(["checkpoint", "create"])))?);
        ensure!(newest(sandbar(), 9)?.contains(&(count(tree)?, 0, 0)), "files were left out");
        stored = Some(size(&home)?);
        settle(tree)?;
    }
    let (restic_time, restic_size) = restic_backup(lab, tree)?.unzip();
    Ok(vec![
        Row::new("First checkpoint", Some(middle(times))).beside(
            "restic",
            restic_time,
            Goal::Faster(4.0),
        ),
        Row::new("Its size", stored).beside("restic", restic_size, Goal::Within(1.05)),
    ])
}

pub fn edit(lab: &Lab) -> Result<Vec<Row>> {
    let Some(tree) = lab.large()? else { return missing("Checkpoint of one edit") };
    let captured = |took| {
        ensure!(newest(lab.sandbar(tree), 2)?.contains(&(0, 1, 0)), "the edit was not captured");
        Ok(took)
    };
    let create = || run(lab.sandbar(tree).args(["checkpoint", "create"]));
    let idle = create().and_then(|_| captured(after_edits(tree, 11, create)?))?;
    let running = lab.create(tree, "local").and_then(|_sandbox| after_edits(tree, 51, create));
    let running = captured(running?)?;
    let embedded = Embedded::start(lab, tree, "local").and_then(|embedded| {
        // Like any sandbox in use, it has run a few commands.
        (0..3).try_for_each(|_| embedded.execute(&["true"]).map(drop))?;
        after_edits(tree, 101, || embedded.checkpoint())
    });
    let embedded = captured(embedded?)?;

    let git = if_there(ShadowGit::of(lab, tree)?, |git| after_edits(tree, 7, || git.commit(lab)))?;
    let time_jj = |jj: &Jujutsu| {
        let took = after_edits(tree, 11, || jj.snapshot())?;
        let content = fs::read_to_string(tree.join(EDITED))?;
        ensure!(jj.show(EDITED)? == content.trim(), "Jujutsu missed the edit");
        Ok(took)
    };
    let both = if_there(Jujutsu::of(lab, tree)?, |mut jj| {
        Ok((time_jj(&jj)?, if_there(jj.watch()?, time_jj)?))
    })?;
    let (jj, watched) = both.unzip();
    Ok(vec![
        Row::new("Checkpoint of one edit, sandbox running: library", Some(embedded)).beside(
            "jj with watchman",
            watched.flatten(),
            Goal::Faster(25.0),
        ),
        Row::new("The same by `checkpoint create`", Some(running)).beside(
            "jj with watchman",
            watched.flatten(),
            Goal::None,
        ),
        Row::new("The same with nothing running", Some(idle))
            .beside("jj", jj, Goal::Faster(2.0))
            .beside("shadow git", git, Goal::Faster(2.0)),
    ])
}

pub fn undo(lab: &Lab) -> Result<Vec<Row>> {
    let Some(tree) = lab.large()? else { return missing("Undo of one edit") };
    let before = fs::read(tree.join(EDITED))?;
    let undone = |took: Duration| {
        ensure!(fs::read(tree.join(EDITED))? == before, "the edit was not undone");
        Ok(took)
    };
    let ours = lab.create(tree, "local").and_then(|sandbox| {
        median(31, || {
            run(lab.exec(tree, &sandbox).args(["sh", "-c", &format!("echo >>{EDITED}")]))?;
            undone(time(|| run(lab.sandbar(tree).arg("undo")))?)
        })
    })?;
    let git = if_there(ShadowGit::of(lab, tree)?, |git| {
        median(5, || {
            append(tree)?;
            git.commit(lab)?;
            undone(time(|| git.back(lab))?)
        })
    })?;
    let row = Row::new("`undo` of one edit, sandbox running", Some(ours));
    Ok(vec![row.beside("shadow git", git, Goal::Faster(50.0))])
}

pub fn restore(lab: &Lab) -> Result<Vec<Row>> {
    let Some(tree) = lab.large()? else { return missing("Restore of deleted files") };
    let deleted = tree.join(DELETED);
    let files = count(&deleted)?;
    let sums = || run(lab.command("sh", &deleted).args(["-c", "cat */*.c | cksum"]));
    let before = sums()?;
    let restored = |took: Duration| {
        ensure!(sums()? == before, "the files did not come back");
        settle(tree).map(|()| took)
    };
    let ours = lab.create(tree, "local").and_then(|sandbox| {
        let whole = run(lab.sandbar(tree).args(["checkpoint", "create"]))?;
        median(3, || {
            run(lab.exec(tree, &sandbox).args(["rm", "-r", DELETED]))?;
            restored(time(|| run(lab.sandbar(tree).args(["restore", &whole])))?)
        })
    })?;
    ensure!(count(&deleted)? == files, "some files did not come back");
    let git = if_there(ShadowGit::of(lab, tree)?, |git| {
        median(3, || {
            fs::remove_dir_all(&deleted)?;
            git.commit(lab)?;
            restored(time(|| git.back(lab))?)
        })
    })?;
    let row = Row::new(format!("`restore` of {files} deleted files, sandbox running"), Some(ours));
    Ok(vec![row.beside("shadow git", git, Goal::Faster(3.0))])
}

fn missing(work: &str) -> Result<Vec<Row>> {
    Ok(vec![Row::new(work, None)])
}

fn append(tree: &Path) -> Result<()> {
    Ok(fs::File::options().append(true).open(tree.join(EDITED))?.write_all(b"// An edit.\n")?)
}

fn after_edits<T>(tree: &Path, rounds: usize, capture: impl Fn() -> Result<T>) -> Result<Amount> {
    median(rounds, || append(tree).and_then(|()| time(&capture)))
}

/// The files and links in a directory.
fn count(directory: &Path) -> Result<u64> {
    let dots = run(Command::new("find").arg(directory).args(["!", "-type", "d", "-printf", "."]))?;
    Ok(dots.len() as u64)
}

/// How many files each of the newest entries added, modified and deleted.
fn newest(mut sandbar: Command, entries: usize) -> Result<Vec<(u64, u64, u64)>> {
    let log = run(sandbar.args(["log", "--json", "-n", &entries.to_string()]))?;
    let counts = serde_json::from_str::<Vec<Value>>(&log)?.into_iter().map(|entry| {
        let count = |kind: &str| entry["changes"][kind].as_u64().unwrap_or_default();
        (count("added"), count("modified"), count("deleted"))
    });
    Ok(counts.collect())
}
