//! Real builds, by a one-off `sandbar exec` and on the bare host in turn.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::{
    lab::{Lab, REPOSITORY},
    measure::{middle, run, time},
    table::{Goal, Row},
};

const ROUNDS: usize = 5;

const MANIFEST: &str = r#"
[package]
name = "sample"
edition = "2024"

[dependencies]
tar = "0.4"

[workspace]
"#;

pub fn make_and_cargo(lab: &Lab) -> Result<Vec<Row>> {
    let work = "`make -j2` of Linux's libtraceevent";
    let make = match lab.linux() {
        Some(linux) => {
            let project = lab.directory("make")?;
            let parts = ["tools/build", "tools/include", "tools/lib/traceevent", "tools/scripts"];
            run(lab
                .command("cp", &linux)
                .args(["--archive", "--parents"])
                .args(parts)
                .arg(&project))?;
            let make = ["make", "-j2", "-C", "tools/lib/traceevent"];
            let product = "tools/lib/traceevent/libtraceevent.a";
            compare(lab, work, &project, &make, &[&make[..], &["clean"]].concat(), product)?
        }
        None => Row::new(work, None),
    };

    // Sandbar's own lock file picks versions that are in cargo's cache.
    let project = lab.directory("cargo")?;
    fs::create_dir(project.join("src"))?;
    fs::write(project.join("src/main.rs"), "fn main() { tar::Header::new_gnu(); }\n")?;
    fs::write(project.join("Cargo.toml"), MANIFEST)?;
    fs::copy(format!("{REPOSITORY}/Cargo.lock"), project.join("Cargo.lock"))?;
    let cargo =
        ["cargo", "build", "--offline", "--target-dir=target", "--config=build.rustc-wrapper=''"];
    let work = "`cargo build` of the tar crate";
    Ok(vec![
        make,
        compare(lab, work, &project, &cargo, &["rm", "-rf", "target"], "target/debug/sample")?,
    ])
}

fn compare(
    lab: &Lab,
    work: &str,
    project: &Path,
    build: &[&str],
    clean: &[&str],
    product: &str,
) -> Result<Row> {
    let timed = |command: &mut Command| {
        run(lab.command(clean[0], project).args(&clean[1..]))?;
        ensure!(!project.join(product).exists(), "{product} was not cleaned away");
        let took = time(|| run(command))?;
        ensure!(project.join(product).exists(), "{product} was not built");
        Ok(took)
    };
    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    // The first round warms up, and takes the first checkpoint.
    for _ in 0..=ROUNDS {
        inside.push(timed(
            lab.sandbar(project).args(["exec", "--sandbox-driver=local", "--"]).args(build),
        )?);
        outside.push(timed(lab.command(build[0], project).args(&build[1..]))?);
    }
    let (inside, outside) = (middle(inside.split_off(1)), middle(outside.split_off(1)));
    Ok(Row::new(work, Some(inside)).beside("the bare host", Some(outside), Goal::Within(1.05)))
}
