//! Nothing but `--force` removes work that is not applied, and stored sandboxes keep opening.

use std::fs;

use super::Twin;
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![
        a_copy_with_work_to_apply_is_removed_only_by_force,
        a_copy_follows_its_project_and_outlives_it,
        stored_records_keep_opening,
    ]
    .once()
}

fn a_copy_with_work_to_apply_is_removed_only_by_force(world: &World) {
    let (busy, idle) = (Twin::of(world), Twin::of(world));
    busy.step("echo work > a");
    world.run("sandbox list").ok().shows("copy, unapplied");
    world.run(&format!("sandbox rm {}", busy.id)).exits(1).says("not yet applied");
    world.run(&format!("checkpoint forget --sandbox-id {}", busy.id)).exits(2);
    [&busy, &idle].into_iter().for_each(Twin::stop);
    world.run("sandbox prune").ok().prints(&format!("{}\n", idle.id));

    let record = world.state.join("sandboxes").join(&busy.id).join("sandbox.json");
    let mut aged: serde_json::Value = serde_json::from_str(&world.read(&record)).unwrap();
    aged["last_used"] = "2020-01-01T00:00:00Z".into();
    world.write(&record, aged.to_string());
    world.run("sandbox list").ok().shows(&busy.id);
    world.run("checkpoint forget").ok();
    busy.ask("diff").ok().shows("+work");

    world.run(&format!("sandbox rm --force {}", busy.id)).ok();
    for directory in ["sandboxes", "store/timelines"] {
        let left = fs::read_dir(world.state.join(directory)).unwrap().flatten();
        assert!(!left.into_iter().any(|it| it.file_name().to_string_lossy().starts_with("sbx_")));
    }
}

fn a_copy_follows_its_project_and_outlives_it(world: &World) {
    world.write("inner/.sandbar/keep", "");
    let copy = Twin { world, id: world.create("--copy -C inner") };
    copy.step("echo 1 > a");
    world.host("mv inner moved");
    copy.ask("apply").ok();
    assert_eq!(world.read("moved/a"), "1\n");
    copy.step("mkdir sub; touch sub/here");
    copy.ask("apply").ok();
    copy.ask("exec -C moved/sub -- ls").ok().prints("here\n");
    world.run("sandbox list").ok().shows("/moved");

    copy.step("echo 2 > a");
    copy.stop();
    world.host("rm -r moved");
    copy.ask("apply").exits(1).says("is gone");
    copy.step("cat a").prints("2\n");
    copy.ask("diff").ok().shows("+2");
}

/// The files in `records` have the layouts that users have stored, and must never be edited.
fn stored_records_keep_opening(world: &World) {
    world.write("a", "mine\n");
    let id = world.create("");
    world.run(&format!("sandbox stop {id}")).ok();
    let file = world.state.join("sandboxes").join(&id).join("sandbox.json");
    let made: serde_json::Value = serde_json::from_str(&world.read(&file)).unwrap();
    let stored = include_str!("records/format-1.json")
        .replace("sbx_0123456789ab", &id)
        .replace("wks_0123456789abcdef", made["workspace"]["id"].as_str().unwrap())
        .replace("/project", world.project.to_str().unwrap());
    world.write(&file, stored);
    let shown = world.run("sandbox show --json dev").ok().json();
    assert_eq!(
        (&shown["allow_host"][0], &shown["copy"]),
        (&"example.com:443".into(), &false.into())
    );
    world.sh_in("dev", "echo $WORD >> a").ok();
    assert_eq!(world.read("a"), "mine\nkept\n");
}
