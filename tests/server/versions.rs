//! A keeper that another version of Sandbar started.

use std::{fs, path::PathBuf};

use crate::{
    cases,
    harness::{Cases, Run, World, process_exists, wait_until},
};

pub fn cases() -> Cases {
    cases![a_keeper_of_an_older_version_is_replaced_once_it_is_idle].once()
}

/// The real program, with every digit of the version that its keeper tells made 0.
fn older_program(world: &World) -> PathBuf {
    let release = concat!("Sandbar ", env!("CARGO_PKG_VERSION"));
    let (older, zeros) =
        (world.top.join("older"), release.replace(|c: char| c.is_ascii_digit(), "0"));
    let (from, to) = (world.binary.display(), older.display());
    world.host(&format!(
        "LC_ALL=C sed 's/{}/{zeros}/g' {from} > {to}; chmod +x {to}",
        release.replace('.', r"\.")
    ));
    assert_eq!(fs::metadata(&older).unwrap().len(), fs::metadata(&world.binary).unwrap().len());
    older
}

fn a_keeper_of_an_older_version_is_replaced_once_it_is_idle(world: &World) {
    let (older, sleep) = (older_program(world), world.long_sleep());
    let old = |words: &str| world.command(&older).args(words.split(' ')).run().ok().line();
    let old_keeper = format!("{} __keeper", older.display());
    let id = old("sandbox create");
    old(&format!("exec --sandbox-id {id} -- touch kept"));
    let job = old(&format!("exec --sandbox-id {id} --detach -- {sleep}"));

    world.sh_in(&id, "true").exits(125).says("Sandbar 0.0.0").says(&format!("sandbox stop {id}"));
    assert!(process_exists(&sleep) && process_exists(&old_keeper));

    old(&format!("job kill {job}"));
    world.sh_in(&id, "ls").ok().prints("kept\n").quietly();
    wait_until("the old keeper has gone", || !process_exists(&old_keeper));

    // A stop works from either side, whatever runs.
    world.sh_in(&id, &format!("{sleep} &")).ok();
    old(&format!("sandbox stop {id}"));
    assert!(!process_exists(&sleep));
}
