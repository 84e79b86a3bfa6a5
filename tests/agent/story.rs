//! The main job from end to end, and the ways in which a run stops.

use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use super::{assert_has, calls, edit, run, sandboxes, say, serve, shell, told};
use crate::{
    cases,
    harness::{Cases, Run, World, process_exists, wait_until},
};

pub fn cases() -> Cases {
    cases![a_fix_is_kept_and_a_later_disaster_is_taken_back]
        .needing(&["git"])
        .and(
            cases![
                ctrl_c_ends_the_command_and_checkpoints_what_it_did,
                a_sandbox_with_a_server_runs_on_and_one_that_was_given_is_left_running,
                a_lost_sandbox_ends_the_run,
            ]
            .caller_only(),
        )
        .and(
            cases![a_run_stops_at_its_limits, the_demo_runs_and_leaves_the_examples_as_they_were]
                .once(),
        )
}

fn a_fix_is_kept_and_a_later_disaster_is_taken_back(world: &World) {
    world.write("sum.sh", "echo $(($1 - $2))\n");
    world.write(
        "test.sh",
        "[ \"$(sh sum.sh 2 3)\" = 5 ] && echo passed || { echo failed; exit 1; }\n",
    );
    world.host(
        "echo .env > .gitignore; echo KEY=1 > .env; git init -q; git add -A; git commit -qm first",
    );
    let start = world.snapshot();

    let test = "sh test.sh && echo noted > ~/note";
    let model = serve([shell(test), calls([edit("sum.sh", "-", "+")]), shell(test), say("Fixed.")]);
    let first = run(world, &model, "fix")
        .run()
        .ok()
        .prints("Fixed.\n")
        .says("~ sum.sh")
        .says("sandbar undo --turn");
    let results = told(&model);
    assert_eq!([&results[0], &results[2]], ["failed\n[exit 1]", "passed\n[exit 0]"]);
    assert_has(&results[1], "changed in the workspace: modified sum.sh]");
    let id = first.stderr.lines().find_map(|line| line.strip_prefix("sandbox-id: ")).unwrap();
    assert_has(&first.stderr, "Checked: `sh test.sh` passed.");
    let kept = &sandboxes(world)[0];
    assert_eq!(
        json!([kept["id"], kept["state"], kept["driver"]]),
        json!([id, "stopped", world.driver])
    );
    let fixed = world.snapshot();

    let wipe = "rm -rf ./* ./.[!.]*";
    let model =
        serve([shell("cat ~/note"), calls([edit("sum.sh", "+", "*")]), shell(wipe), say("Oops.")]);
    run(world, &model, &format!("--sandbox-id {id} tidy"))
        .run()
        .ok()
        .says("Ignored files changed: - .env\nGit's history");
    assert_eq!(told(&model)[0], "noted\n[exit 0]");
    assert_has(
        &told(&model)[2],
        "deleted .env, deleted .gitignore, deleted sum.sh, deleted test.sh, git's own files",
    );
    assert!(world.snapshot().is_empty());

    let log = world.log();
    let labels: Vec<_> = log[..3].iter().map(|entry| &entry["label"]).collect();
    assert_eq!(labels, [wipe, "edit_file sum.sh", "edit_file sum.sh"]);
    assert!(log[0]["session"] == log[1]["session"] && log[1]["session"] != log[2]["session"]);
    world.run("undo --turn").ok();
    assert_eq!(world.snapshot(), fixed);
    world.run(&format!("restore {}", log[3]["id"].as_str().unwrap())).ok();
    assert_eq!(world.snapshot(), start);
    world.host("git fsck --strict; git status --short").prints("");
}

fn ctrl_c_ends_the_command_and_checkpoints_what_it_did(world: &World) {
    let sleep = world.long_sleep();
    let long = ("shell", json!({"command": format!("echo half > work; {sleep}")}));
    let model = serve([calls([long, ("shell", json!({"command": "touch next"}))])]);
    let running = run(world, &model, "go").start();
    wait_until("the command has written", || world.exists("work"));
    running.signal(Signal::INT);
    running.finish().exits(130).says("+ work").says("undo --turn");
    assert!(!process_exists(&sleep) && !world.exists("next"));
    assert_eq!(sandboxes(world)[0]["state"], "stopped");
    world.run("undo").ok();
    assert!(world.snapshot().is_empty());
}

fn a_sandbox_with_a_server_runs_on_and_one_that_was_given_is_left_running(world: &World) {
    let sleep = world.long_sleep();
    let model = serve([shell(&format!("{sleep} &")), say("Started.")]);
    run(world, &model, "serve").run().ok().says("sandbar sandbox stop");
    assert_has(&told(&model)[0], "run on as job 1");
    assert!(process_exists(&sleep));

    let id = sandboxes(world)[0]["id"].as_str().unwrap().to_owned();
    world.run(&format!("sandbox stop {id}")).ok();
    world.sh_in(&id, "true").ok();
    run(world, &serve([say("Idle.")]), &format!("--sandbox-id {id} rest")).run().ok();
    assert_eq!(sandboxes(world)[0]["state"], "running");
}

fn a_lost_sandbox_ends_the_run(world: &World) {
    let id = world.create("");
    let model =
        serve([shell(&format!("touch begun; {}", world.long_sleep())), shell("touch next")]);
    let running = run(world, &model, &format!("--sandbox-id {id} go")).start();
    wait_until("the command has begun", || world.exists("begun"));
    world.run(&format!("sandbox stop {id}")).ok();
    running.finish().exits(1).says("error:");
    assert!(!world.exists("next") && model.heard().len() <= 2);
    world.run("undo").ok().shows("- begun");
}

fn a_run_stops_at_its_limits(world: &World) {
    let endless = serve([shell("echo again >> count")]);
    let result =
        run(world, &endless, "--max-steps 3 --output-format json go").run().exits(1).json();
    assert_eq!((&result["status"], world.read("count").lines().count()), (&json!("max_steps"), 3));

    let slow = serve([shell(&world.long_sleep())]);
    run(world, &slow, "--timeout 0.3 go").run().exits(124).says("--timeout");
    assert!(!process_exists(&world.long_sleep()));
    run(world, &serve([json!({"fault": "stall"})]), "--timeout 0.3 go").run().exits(124);
}

fn the_demo_runs_and_leaves_the_examples_as_they_were(world: &World) {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    let listing = || world.command("ls").arg("-lAR").arg(&examples).run().ok().stdout;
    let before = listing();
    // With the caller's own environment, since that is where cargo is.
    let mut demo = std::process::Command::new(examples.join("demo.sh"));
    let ran = demo.env("SANDBAR", &world.binary).env("TMPDIR", &world.top).run().ok();
    ran.shows("replies are scripted")
        .says("1 failed")
        .shows("+    Some((lower + upper)")
        .shows("3 passed");
    assert_eq!(listing(), before);
}
