//! Real `kill -9`s at any moment, and many processes at once.

use std::{process::Command, thread, time::Instant};

use rustix::process::{Signal, kill_process};

use super::{Stage, assert_same, both_ways};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

/// How many moments of each kind of work are tried. `SANDBAR_TEST_KILLS` asks for more.
fn kills() -> u32 {
    std::env::var("SANDBAR_TEST_KILLS").map_or(8, |count| count.parse().unwrap())
}

pub fn cases() -> Cases {
    cases![
        a_killed_capture_loses_nothing,
        a_killed_restore_is_finished_or_never_began,
        a_killed_gc_loses_nothing
    ]
    .and(both_ways![eight_processes_share_one_workspace])
    .once()
}

/// Fills a directory with files whose content no other `seed` gives.
fn fill(world: &World, directory: &str, seed: u32) {
    let mut random = fastrand::Rng::with_seed(seed.into());
    for file in 0..120 {
        let mut content = vec![0; random.usize(..8000)];
        random.fill(&mut content);
        world.write(format!("{directory}/{}/{file}", (file + seed) % 7), content);
    }
}

/// Times the work once, then kills it at moments that are spread over that time.
fn kill_throughout(mut prepare: impl FnMut(u32) -> Command, mut check: impl FnMut()) {
    let (mut whole, start) = (prepare(0), Instant::now());
    whole.run().ok();
    let (mut duration, mut killed, mut round) = (start.elapsed(), 0, 0);
    check();
    while killed < kills() {
        round += 1;
        let running = prepare(round).start();
        thread::sleep(duration * (killed + 1) / (kills() + 1));
        let _ = kill_process(running.pid(), Signal::KILL);
        match running.finish() {
            ran if ran.code == -9 => killed += 1,
            // It was quicker this time, so the kill missed.
            ran => duration = (ran.ok(), duration * 9 / 10).1,
        }
        check();
    }
}

fn a_killed_capture_loses_nothing(world: &World) {
    fill(world, ".", 1000);
    let first = world.snapshot();
    world.run("checkpoint create first").ok();
    let prepare = |round| {
        fill(world, "new", round);
        world.sandbar(["checkpoint", "create"])
    };
    kill_throughout(prepare, || {
        let (files, id) = (world.snapshot(), world.run("checkpoint create").ok().line());
        world.run("restore first").ok();
        assert_same(&world.snapshot(), &first);
        world.run(&format!("restore {id}")).ok();
        assert_same(&world.snapshot(), &files);
    });
    world.run("checkpoint check --read-data").ok();
}

fn a_killed_restore_is_finished_or_never_began(world: &World) {
    fill(world, ".", 1);
    let old = world.snapshot();
    world.run("checkpoint create old").ok();
    world.host("rm -r 0 1 2");
    fill(world, ".", 2);
    let present = std::cell::RefCell::default();
    let prepare = |round: u32| {
        world.write("unsaved", round.to_string());
        present.replace(world.snapshot());
        world.sandbar(["restore", "old"])
    };
    kill_throughout(prepare, || {
        if world.log()[0]["kind"] == "restore" {
            assert_same(&world.snapshot(), &old);
            world.run("undo").ok();
        }
        assert_same(&world.snapshot(), &present.borrow());
    });
    world.run("checkpoint check --read-data").ok();
}

fn a_killed_gc_loses_nothing(world: &World) {
    // What the project shares with a workspace that is forgotten has to be moved to a new pack.
    let prepare = |round| {
        fill(world, "../other/own", round + 1000);
        fill(world, "../other/shared", round);
        world.run("-C ../other checkpoint create").ok();
        fill(world, "shared", round);
        world.run(&format!("checkpoint create round-{round}")).ok();
        world.sandbar(["-C", "../other", "checkpoint", "forget"])
    };
    kill_throughout(prepare, || {
        world.run("checkpoint check").ok();
        let (files, id) = (world.snapshot(), super::id(world, 0));
        world.run("checkpoint gc").ok();
        world.host("rm -r shared");
        world.run(&format!("restore {id}")).ok();
        assert_same(&world.snapshot(), &files);
    });
    world.run("checkpoint check --read-data").ok();
}

fn eight_processes_share_one_workspace(stage: &Stage) {
    stage.step("touch start");
    let (world, start) = (stage.world, stage.snapshot());
    let flags = &stage.sandbox.get().map(|id| format!("--sandbox-id {id}")).unwrap_or_default();
    thread::scope(|scope| {
        for worker in 0..8 {
            scope.spawn(move || {
                for (round, words) in ["checkpoint create", "checkpoint gc", "log -p"]
                    .iter()
                    .cycle()
                    .skip(worker)
                    .take(3)
                    .enumerate()
                {
                    world.script(flags, &format!("echo {round} >> {worker}")).run().ok();
                    world.run(words).ok();
                }
            });
        }
    });
    (0..8).for_each(|worker| assert_eq!(world.read(worker.to_string()), "0\n1\n2\n"));
    world.run("checkpoint check --read-data").ok();
    // Every write is in some step, whichever action it was put down to.
    while world.snapshot() != start {
        world.run("undo").ok();
    }
}
