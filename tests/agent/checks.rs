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
