//! Forks, and the history of a copy that is stopped or was killed.

use rustix::process::{Pid, Signal, kill_process};

use super::Twin;
use crate::{
    cases,
    harness::{Cases, Run, World, wait_until},
};

pub fn cases() -> Cases {
    cases![
        a_stopped_copy_is_undone_and_starts_from_there,
        a_command_starts_in_a_directory_that_the_copy_lacks
    ]
    .caller_only()
    .and(
        cases![
            a_fork_has_all_that_is_not_applied_and_outlives_its_source,
            a_fork_of_a_sandbox_in_place_has_only_its_own_work,
            hints_about_a_copys_history_name_the_copy,
            a_killed_copy_goes_on_from_its_last_finished_action,
        ]
        .once(),
    )
}

fn a_stopped_copy_is_undone_and_starts_from_there(world: &World) {
    world.write("old", "old\n");
    let copy = Twin::of(world);
    copy.step("echo 1 > a");
    copy.step("rm old; echo 2 > a");
    copy.stop();
    copy.ask("undo").ok().shows("+ old");
    copy.ask("diff").ok().shows("+1");
    assert_eq!(world.run("sandbox list --json").json()[0]["state"], "stopped");
    copy.step("cat old a").prints("old\n1\n").quietly();
    copy.ask("redo").ok();
    copy.step("cat a; ls").prints("2\na\n");
    assert_eq!(copy.ask("log --json").json().as_array().unwrap().len(), 5);
    assert!(world.exists("old") && world.log().len() == 1);
}

fn a_fork_has_all_that_is_not_applied_and_outlives_its_source(world: &World) {
    let source = Twin::of(world);
    source.step("touch applied");
    source.ask("apply").ok();
    world.host("rm applied");
    source.step("touch early");
    let early = source.ask("log --json").json()[0]["id"].as_str().unwrap().to_owned();
    source.step("touch late");
    source.fork(&format!("--from {early}")).step("ls").prints("applied\nearly\n");

    let fork = source.fork("--name twig");
    source.step("touch only-in-source");
    world.run(&format!("sandbox rm --force {}", source.id)).ok();
    world.run("checkpoint gc").ok();
    fork.step("touch own");
    world.run("apply --sandbox-id twig").ok();
    world.host("ls").prints("early\nlate\nown\n");
}

fn a_fork_of_a_sandbox_in_place_has_only_its_own_work(world: &World) {
    let source = Twin { world, id: world.create("--env WORD=kept") };
    source.step("echo 1 > a");
    source.stop();
    let fork = source.fork("");
    assert!(!fork.has_unapplied());
    fork.step("echo $WORD >> a");
    assert_eq!(world.read("a"), "1\n");
    fork.ask("apply").ok();
    assert_eq!(world.read("a"), "1\nkept\n");
}

fn a_command_starts_in_a_directory_that_the_copy_lacks(world: &World) {
    world.write(".sandbar/keep", "");
    let copy = Twin::of(world);
    world.write("newer/deep/mine", "");
    copy.ask("exec -C newer/deep -- touch a").ok().says("the copy had no newer/deep");
    copy.ask("exec -C newer/deep -- ls").ok().prints("a\n").quietly();
    copy.ask("apply").ok();
    assert!(world.exists("newer/deep/a") && world.exists("newer/deep/mine"));
}

fn hints_about_a_copys_history_name_the_copy(world: &World) {
    let copy = Twin::of(world);
    copy.step("echo 1 > a");
    let first = copy.ask("log --json").json()[0]["id"].as_str().unwrap().to_owned();
    copy.step("echo 2 > a");
    let flag = format!("--sandbox-id {}`", copy.id);
    copy.ask(&format!("undo {first}")).exits(1).says(&format!("{first} {flag}"));
    copy.ask("show never").exits(1).says(&format!("log {flag}"));
}

fn a_killed_copy_goes_on_from_its_last_finished_action(world: &World) {
    let copy = Twin::of(world);
    copy.step("echo finished > a");
    let flags = format!("--sandbox-id {}", copy.id);
    let script = "echo half > a; echo ready; while :; do echo . >> b; sleep 0.05; done";
    let running = world.script(&flags, script).start();
    running.wait_for("ready");
    let keeper = world.read(world.state.join("sandboxes").join(&copy.id).join("lock"));
    kill_process(Pid::from_raw(keeper.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    running.finish().fails();
    wait_until("it has stopped", || {
        world.run("sandbox list --json").json()[0]["state"] == "stopped"
    });

    copy.step("cat a").prints("finished\n").says("last finished action");
    let entry = copy.ask("log --json").json()[0]["id"].as_str().unwrap().to_owned();
    copy.ask(&format!("show --all {entry}")).ok().shows("+half");
}
