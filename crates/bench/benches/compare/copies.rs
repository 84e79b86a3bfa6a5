//! Copies of the large tree: making one on each driver, and applying an edit from it.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

use crate::{
    checkpoints::EDITED,
    lab::{Lab, settle},
    measure::{Cleanup, median, run, time},
    served::{Server, TOKEN},
    table::{Amount, Goal, Row},
};

pub fn make_and_apply(lab: &Lab) -> Result<Vec<Row>> {
    let Some(tree) = lab.large()? else {
        return Ok(vec![Row::new("A copy of the large tree", None)]);
    };
    run(lab.sandbar(tree).args(["checkpoint", "create"]))?;
    let target = lab.directory("cp")?;
    let cp =
        Amount::Time(time(|| run(lab.command("cp", tree).args(["--archive", "."]).arg(&target)))?);
    fs::remove_dir_all(target)?;
    let server = Server::start(lab, None)?;
    let mut rows = Vec::new();
    for driver in ["local", "memory", "remote"] {
        settle(tree)?;
        let (made, applied) = copy(lab, tree, driver, &server.url())?;
        let row = Row::new(format!("A sandbox on a copy of the large tree: {driver}"), Some(made));
        rows.extend([
            row.beside("`cp -a`", Some(cp), Goal::None),
            Row::new("`apply` of one edit from it", Some(applied)),
        ]);
    }
    Ok(rows)
}

fn copy(lab: &Lab, tree: &Path, driver: &str, url: &str) -> Result<(Amount, Amount)> {
    let sandbar = |words: &[&str]| {
        let mut command = lab.sandbar(tree);
        command.args(words).env("SANDBAR_TOKEN", TOKEN);
        command.envs((driver == "remote").then_some(("SANDBAR_REMOTE", url)));
        command
    };
    let mut create =
        sandbar(&["sandbox", "create", "--copy", "--name=copy", "--sandbox-driver", driver]);
    let made = time(|| run(&mut create))?;
    let _remove = Cleanup(sandbar(&["sandbox", "rm", "--force", "copy"]));
    let applied = median(5, || {
        let before = fs::metadata(tree.join(EDITED))?.len();
        run(&mut sandbar(&[
            "exec",
            "--sandbox-id=copy",
            "sh",
            "-c",
            &format!("echo >> {EDITED}"),
        ]))?;
        let took = time(|| run(&mut sandbar(&["apply", "--sandbox-id=copy"])))?;
        ensure!(fs::metadata(tree.join(EDITED))?.len() == before + 1, "the edit did not arrive");
        Ok(took)
    })?;
    Ok((Amount::Time(made), applied))
}
