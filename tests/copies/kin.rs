//! Forks share work, which is applied once, and is never taken for applied when it is not.

use super::{Twin, repository};
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![
        two_forks_and_their_source_are_applied_without_conflict,
        a_fork_goes_on_from_a_source_that_is_applied_later,
        work_that_the_applied_copy_gave_up_stays_unapplied,
        undoing_the_sources_apply_gives_its_forks_that_work_again,
        a_fork_from_an_earlier_checkpoint_removes_no_applied_work,
    ]
    .once()
    .and(cases![a_fork_brings_its_sources_commits].once().needing(&["git"]))
}

fn two_forks_and_their_source_are_applied_without_conflict(world: &World) {
    let source = Twin::of(world);
    source.step("seq 9 > new; echo draft > text");
    let (left, right) = (source.fork(""), source.fork(""));
    left.step("sed -i s/1/one/ new; echo final > text");
    right.step("sed -i s/9/nine/ new");
    left.ask("apply").ok();
    assert!(!source.has_unapplied());
    world.run("undo").ok();
    assert!(source.has_unapplied());
    world.run("redo").ok();

    world.run(&format!("sandbox rm {}", source.id)).ok();
    world.run("checkpoint gc").ok();
    right.ask("apply").ok();
    assert_eq!(world.read("new") + &world.read("text"), "one\n2\n3\n4\n5\n6\n7\n8\nnine\nfinal\n");
    world.run("checkpoint check --read-data").ok();
}

fn a_fork_goes_on_from_a_source_that_is_applied_later(world: &World) {
    let source = Twin::of(world);
    source.step("echo 1 > list");
    let fork = source.fork("");
    fork.step("touch own");
    source.step("echo 2 >> list");
    source.ask("apply").ok();
    fork.ask("apply").ok();
    assert!(world.read("list") == "1\n2\n" && world.exists("own"));
}

fn work_that_the_applied_copy_gave_up_stays_unapplied(world: &World) {
    world.write("plan", "none\n");
    let source = Twin::of(world);
    source.step("echo first > plan; touch helper");
    let kept = source.fork("");
    source.ask("undo").ok();
    source.step("echo second > plan");
    source.ask("apply").ok();
    kept.ask("diff").ok().shows("+first").shows("helper");
    kept.ask("apply").exits(1).says("plan");
}

fn undoing_the_sources_apply_gives_its_forks_that_work_again(world: &World) {
    let source = Twin::of(world);
    source.step("touch first");
    source.ask("apply").ok();
    let fork = source.fork("").fork("--sandbox-driver memory");
    world.run(&format!("sandbox rm {}", source.id)).ok();
    world.run("checkpoint gc").ok();
    assert!(!fork.has_unapplied());
    fork.step("touch second");
    world.run("undo").ok();
    fork.ask("apply").ok();
    assert!(world.exists("first") && world.exists("second"));
    world.run("checkpoint check --read-data").ok();
}

fn a_fork_from_an_earlier_checkpoint_removes_no_applied_work(world: &World) {
    let source = Twin::of(world);
    source.step("touch first");
    world.run(&format!("checkpoint create --sandbox-id {} early", source.id)).ok();
    source.step("touch second");
    source.ask("apply").ok();
    let fork = source.fork("--from early");
    fork.step("touch third");
    fork.ask("apply").ok();
    world.host("ls").prints("first\nsecond\nthird\n");
}

fn a_fork_brings_its_sources_commits(world: &World) {
    repository(world);
    let source = Twin::of(world);
    source.step("echo six >> notes; git commit -qam second");
    let fork = source.fork("");
    fork.step("echo seven >> notes; git commit -qam third");
    fork.ask("apply").ok();
    assert!(!source.has_unapplied());
    source.step("touch late");
    source.ask("apply").ok();
    world.host("git log --format=%s; git status -s").prints("third\nsecond\nfirst\n?? late\n");
}
