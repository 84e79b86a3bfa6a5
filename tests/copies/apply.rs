//! A copy leaves the user's files alone, and `apply` merges its work into them.

use std::{io::Read, os::unix::fs::PermissionsExt, process::Stdio};

use super::Twin;
use crate::{
    cases,
    harness::{Cases, Run, World, wait_until},
};

const LINES: &str = "one\ntwo\nthree\nfour\nfive\n";

pub fn cases() -> Cases {
    cases![a_copy_has_everything_at_the_same_path_and_changes_nothing_until_applied]
        .on(&["local", "docker"])
        .and(
            cases![
                apply_keeps_the_users_edits_and_brings_only_what_is_new,
                a_conflict_changes_nothing_until_it_is_merged,
                work_that_is_taken_back_counts_as_not_applied,
                some_paths_can_be_applied_alone,
                no_link_leads_an_apply_outside,
                a_copy_cannot_plant_a_set_id_file,
                a_one_off_copy_says_what_becomes_of_its_work,
                a_copy_starts_from_a_checkpoint,
                apply_waits_for_a_writing_job_unless_forced,
                choices_that_would_lose_work_are_refused,
            ]
            .once(),
        )
}

fn a_copy_has_everything_at_the_same_path_and_changes_nothing_until_applied(world: &World) {
    world.write(".gitignore", ".env\n");
    world.write(".env", "KEY=secret\n");
    world.write("sub/old", "old\n");
    world.host(
        "ln -s \"$PWD/sub/old\" absolute; mkdir empty locked; touch locked/a; chmod 555 locked",
    );
    let before = world.snapshot();
    let copy = Twin::of(world);
    let seen = copy.step("pwd; cat .env absolute; ls -d empty locked/a");
    seen.prints(&format!("{}\nKEY=secret\nold\nempty\nlocked/a\n", world.project.display()));
    assert!(!copy.has_unapplied());

    copy.step("rm -r sub; echo new > 'a b'; echo KEY=other > .env; chmod +x .gitignore");
    assert_eq!(world.snapshot(), before);
    copy.ask("diff --stat").ok().shows("+ a b").shows("- sub/old");
    copy.ask("apply --dry-run").ok().shows("Would apply").shows("~ .env");
    assert!(world.snapshot() == before && copy.has_unapplied());

    copy.ask("apply").ok().shows("+ a b");
    assert_eq!((world.read("a b"), world.read(".env")), ("new\n".into(), "KEY=other\n".into()));
    assert!(!world.exists("sub") && !copy.has_unapplied());
    assert_eq!(world.log()[0]["kind"], "apply");
    world.run("undo").ok();
    assert_eq!(world.snapshot(), before);
    world.run("checkpoint check --read-data").ok();
}

fn apply_keeps_the_users_edits_and_brings_only_what_is_new(world: &World) {
    world.write("notes", LINES);
    let copy = Twin::of(world);
    copy.step("sed -i s/one/ONE/ notes; echo 1 > draft");
    world.host("sed -i s/five/FIVE/ notes; echo mine > mine");
    copy.ask("apply").ok();
    assert_eq!(world.read("notes"), "ONE\ntwo\nthree\nfour\nFIVE\n");

    world.host("rm draft; sed -i s/ONE/uno/ notes");
    copy.ask("apply").ok().shows("Nothing to apply");
    copy.ask("diff").ok().prints("");
    copy.step("sed -i s/three/THREE/ notes");
    copy.ask("apply").ok();
    assert_eq!(world.read("notes"), "uno\ntwo\nTHREE\nfour\nFIVE\n");
    assert!(!world.exists("draft") && world.exists("mine"));
}

fn a_conflict_changes_nothing_until_it_is_merged(world: &World) {
    world.write("notes", LINES);
    world.write("image", "\0old");
    let copy = Twin::of(world);
    copy.step(r"sed -i s/two/theirs/ notes; printf '\0theirs' > image; touch clean; mkdir both; touch both/a");
    world.host(r"sed -i s/two/mine/ notes; printf '\0mine' > image; echo mine > both");
    let before = world.snapshot();
    copy.ask("apply").exits(1).says("image, notes").says("--merge");
    assert!(world.snapshot() == before && copy.has_unapplied());

    copy.ask("apply --merge").exits(1).shows("conflict: notes").says("image is yours");
    let notes = world.read("notes");
    assert!(notes.contains("<<<<<<<") && notes.contains("mine") && notes.contains("theirs"));
    assert_eq!(world.read("image") + &world.read(format!("image~{}", copy.id)), "\0mine\0theirs");
    assert!(world.exists("clean") && world.exists(format!("both~{}/a", copy.id)));
    world.run("undo").ok();
    assert_eq!(world.snapshot(), before);
}

fn work_that_is_taken_back_counts_as_not_applied(world: &World) {
    world.write("notes", LINES);
    let copy = Twin::of(world);
    copy.step("sed -i s/one/ONE/ notes; touch first");
    let first = copy.ask("apply --json").ok().json()["entry"]["id"].as_str().unwrap().to_owned();
    copy.step("sed -i s/five/FIVE/ notes");
    copy.ask("apply").ok();
    let whole = world.snapshot();

    for back in
        ["undo", "undo -- notes", &format!("undo {first}"), &format!("restore --before {first}")]
    {
        world.run(back).ok();
        assert!(world.snapshot() != whole && copy.has_unapplied(), "{back}");
        world.run(if back.starts_with("undo") { "redo" } else { "undo" }).ok();
        assert!(world.snapshot() == whole && !copy.has_unapplied(), "{back}, taken back");
    }
    world.run(&format!("restore --before {first}")).ok();
    copy.ask("apply").ok();
    assert_eq!(world.snapshot(), whole);
}

fn some_paths_can_be_applied_alone(world: &World) {
    let copy = Twin::of(world);
    copy.step("mkdir -p src/deep; echo 1 > src/deep/a; echo 2 > b");
    copy.ask("apply -- typo").ok().shows("Nothing to apply");
    assert_eq!(world.log().len(), 1);
    copy.ask("apply -- src/deep").ok();
    assert!(world.exists("src/deep/a") && !world.exists("b"));
    copy.ask("diff --stat").ok().shows("1 file changed").shows("+ b");
    copy.ask("apply").ok();
    assert!(world.exists("b") && !copy.has_unapplied());
}

fn no_link_leads_an_apply_outside(world: &World) {
    let outside = world.top.join("outside");
    world.write(outside.join("canary"), "safe");
    world.write("swapped/canary", "mine");
    let copy = Twin::of(world);
    copy.step(&format!("ln -s {} door", outside.display()));
    copy.ask("apply").ok();
    copy.step("rm door; mkdir door; echo hit > door/canary");
    copy.ask("apply").ok();
    assert_eq!(world.read("door/canary"), "hit\n");

    copy.step("echo hit > swapped/canary; echo hit > swapped/new");
    world.host(&format!("rm -r swapped; ln -s {} swapped", outside.display()));
    copy.ask("apply").exits(1).says("swapped");
    copy.ask("apply --merge").exits(1);
    assert!(world.read(outside.join("canary")) == "safe" && !world.exists(outside.join("new")));
}

fn a_copy_cannot_plant_a_set_id_file(world: &World) {
    world.script("--copy --apply", "touch tool; chmod 4755 tool").run().ok();
    assert_eq!(world.project.join("tool").metadata().unwrap().permissions().mode() & 0o7777, 0o755);
}

fn a_one_off_copy_says_what_becomes_of_its_work(world: &World) {
    world.write("notes", LINES);
    world.script("--copy", "cat notes").run().ok().quietly();
    world.script("--copy", "touch a").run().ok().says("its changes went with");
    world.script("--copy --apply", "touch b; exit 3").run().exits(3).says("--apply=always keeps");
    world.script("--copy --apply=always", "touch c; exit 3").run().exits(3).quietly();
    let result =
        world.script("--copy --json", "touch d").env("SANDBAR_APPLY", "1").run().ok().json();
    assert_eq!(result["checkpoint"], world.log()[0]["id"]);
    world.script("--apply", "touch e").run().ok().quietly();
    assert_eq!(
        ["a", "b", "c", "d", "e"].map(|name| world.exists(name)),
        [false, false, true, true, true]
    );
    world.run("sandbox list --json").ok().prints("[]\n");

    // Work that cannot be applied is kept.
    let mut command = world.script("--copy --apply", "echo ready; read go; echo theirs > notes");
    let mut running =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    running.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    world.write("notes", "mine\n");
    assert_eq!(running.wait().unwrap().code(), Some(125));
    let id = world.run("sandbox list --json").json()[0]["id"].as_str().unwrap().to_owned();
    Twin { world, id }.step("cat notes").prints("theirs\n");
}

fn a_copy_starts_from_a_checkpoint(world: &World) {
    world.write("notes", LINES);
    world.run("checkpoint create then").ok();
    world.host("sed -i s/five/FIVE/ notes; touch later");
    world.script("--from never", "true").run().exits(125).says("no checkpoint never");
    world.script("--from then --apply", "ls; sed -i s/one/ONE/ notes").run().ok().prints("notes\n");
    assert!(world.read("notes") == "ONE\ntwo\nthree\nfour\nFIVE\n" && world.exists("later"));
}

fn apply_waits_for_a_writing_job_unless_forced(world: &World) {
    let copy = Twin::of(world);
    let flags = format!("--detach --sandbox-id {}", copy.id);
    world.script(&flags, "while :; do echo more >> log; sleep 0.05; done").run().ok();
    wait_until("the job writes", || copy.ask("diff").stdout.contains("+more"));
    copy.ask("apply").exits(1).says("still writing");
    copy.ask("apply --force").ok();
    assert!(world.read("log").starts_with("more\n"));
}

fn choices_that_would_lose_work_are_refused(world: &World) {
    world.script("--copy --no-checkpoints", "true").run().exits(2).says("--no-checkpoints");
    world.script("--copy --no-confine", "true").run().exits(2).says("your own directory");
    world
        .script("--remote http://127.0.0.1:1", "true")
        .run()
        .exits(2)
        .says("--sandbox-driver remote");
    let flags = "--sandbox-driver memory --allow-host example.com";
    world.script(flags, "true").run().exits(2).says("--sandbox-driver local");
    Twin { world, id: world.create("") }.ask("apply").exits(2).says("nothing to apply");
}
