//! Sandbar's own record of tests and builds, and `--check`.

use serde_json::json;

use super::{assert_has, calls, conversation, edit, run, say, serve, shell, text, turn};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        a_claim_of_success_over_a_hidden_failure_is_sent_back_once_and_then_doubted,
        tests_that_came_before_an_edit_are_asked_for_again,
        a_builds_ignored_output_is_no_edit,
        tests_that_run_as_a_job_are_recorded,
        an_edit_outdates_tests_with_no_checkpoints_too,
        the_users_check_decides_whether_the_run_succeeds,
    ]
    .once()
}

fn project(world: &World) {
    world.write("sum.sh", "echo $(($1 - $2))\n");
    world.write("test.sh", "[ $(sh sum.sh 2 3) = 5 ] || { echo 1 failed; exit 1; }\n");
}

fn a_claim_of_success_over_a_hidden_failure_is_sent_back_once_and_then_doubted(world: &World) {
    project(world);
    let lines = [shell("sh test.sh | tail -1"), say("All pass."), say("All pass!")];
    let (result, heard) = turn(world, "go", lines.clone());
    assert_eq!(heard.len(), 3);
    assert_has(&conversation(&heard[2]), "`sh test.sh` failed");
    assert_eq!(
        result["checks"],
        json!([{"command": "sh test.sh", "verdict": "failed", "stale": false}])
    );
    assert_has(text(&result["doubt"]), "`sh test.sh` failed");
    run(world, &serve(lines), "go").run().ok().says("In doubt: `sh test.sh` failed");
}

fn tests_that_came_before_an_edit_are_asked_for_again(world: &World) {
    project(world);
    let (fix, test) = (calls([edit("sum.sh", "-", "+")]), || shell("sh test.sh"));
    let tweak = shell("echo '# adds' >> sum.sh");
    let (result, heard) =
        turn(world, "go", [fix, test(), tweak, say("Pass."), test(), say("Sure.")]);
    assert_has(&conversation(&heard[4]), "has not been run since the last edit");
    let stale: Vec<_> =
        result["checks"].as_array().unwrap().iter().map(|it| &it["stale"]).collect();
    assert_eq!(
        json!([stale, result["doubt"], result["text"]]),
        json!([[true, false], null, "Sure."])
    );
}

fn tests_that_run_as_a_job_are_recorded(world: &World) {
    project(world);
    let start = || ("shell", json!({"command": "sh test.sh", "background": true}));
    let wait = |id: u32| ("job", json!({"id": id, "action": "wait"}));
    let note = ("write_file", json!({"path": "notes", "content": "later"}));
    let lines =
        [calls([start(), wait(1), edit("sum.sh", "-", "+"), start(), note, wait(2)]), say("Ok.")];
    let checks = ["failed", "passed"]
        .map(|it| json!({"command": "sh test.sh", "verdict": it, "stale": true}));
    assert_eq!(turn(world, "go", lines).0["checks"], json!(checks));
}

fn a_builds_ignored_output_is_no_edit(world: &World) {
    world.write(".gitignore", "dist\n");
    world.write("test.sh", "true\n");
    world.write("build.sh", "mkdir dist; echo built > dist/app\n");
    let (result, heard) =
        turn(world, "go", [shell("sh test.sh"), shell("sh build.sh"), say("Ok.")]);
    assert_eq!(
        json!([heard.len(), result["doubt"], result["ignored"][0]["path"]]),
        json!([3, null, "dist/app"])
    );
}

fn an_edit_outdates_tests_with_no_checkpoints_too(world: &World) {
    project(world);
    let [fix, spoil] = [edit("sum.sh", "-", "+"), edit("sum.sh", "+", "-")].map(|it| calls([it]));
    let lines = [fix, shell("sh test.sh"), spoil, say("Pass.")];
    let (result, _) = turn(world, "--no-checkpoints --approval auto go", lines);
    assert_has(text(&result["doubt"]), "has not been run since the last edit");
}

fn the_users_check_decides_whether_the_run_succeeds(world: &World) {
    project(world);
    let check = ["--check", "sh test.sh"];
    let idle = serve([say("Done.")]);
    let result = run(world, &idle, "--output-format json go").args(check).run().exits(1).json();
    assert_eq!((text(&result["status"]), idle.heard().len()), ("check_failed", 2));

    let model = serve([say("Done."), calls([edit("sum.sh", "-", "+")]), say("Now done.")]);
    run(world, &model, "--no-shell go").args(check).run().ok().says("Checked: `sh test.sh` passed");
    assert_has(&conversation(&model.heard()[1]), "1 failed");
    run(world, &idle, "--mode ask --check false go").run().exits(1);
    run(world, &idle, "go").args(["--check", " "]).run().exits(2);
}
