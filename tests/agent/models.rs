//! What the agent does when a model or its server fails.

use serde_json::{Value, json};

use super::{assert_has, calls, run, sandboxes, say, serve, shell, told};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

/// The flags for each format.
const FORMATS: [&str; 3] = ["", "--provider anthropic", "--provider openai"];

pub fn cases() -> Cases {
    cases![
        a_bad_or_cut_off_call_is_answered_and_not_run,
        calls_with_one_index_and_no_id_each_run_once,
        a_failed_attempt_is_retried_and_leaves_no_trace,
        retries_are_bounded_and_the_work_so_far_is_kept,
        a_missing_model_or_bad_replay_is_wrong_usage,
        the_way_to_costs_is_mentioned_once,
    ]
    .once()
    .and(cases![a_model_that_cannot_be_used_leaves_no_sandbox].caller_only())
}

fn with_fault(mut line: Value, fault: Value) -> Value {
    line["fault"] = fault;
    line
}

fn a_bad_or_cut_off_call_is_answered_and_not_run(world: &World) {
    for format in FORMATS {
        let touch = ("shell", json!({"command": "touch ran"}));
        let model = serve([
            calls([
                ("shell", json!(r#"{"command": "touch ran""#)),
                ("shell", json!(["touch ran", 5])),
                ("write_file", json!({"path": "ran"})),
                ("teleport", json!({})),
            ]),
            with_fault(calls([touch.clone(), touch]), json!("cut_off")),
            with_fault(say("Half an ans"), json!("cut_off")),
        ]);
        run(world, &model, &format!("{format} go")).run().exits(1).says("--max-tokens");
        let reasons = [
            "are wrong",
            "are wrong",
            "missing field `content`",
            "no such tool",
            "cut off",
            "cut off",
        ];
        assert_eq!(told(&model).len(), reasons.len());
        told(&model).iter().zip(reasons).for_each(|(result, reason)| assert_has(result, reason));
        assert!(!world.exists("ran"), "{format}");
    }
}

fn calls_with_one_index_and_no_id_each_run_once(world: &World) {
    let append = |word| ("shell", json!({"command": format!("echo {word} >> ran")}));
    let model =
        serve([with_fault(calls([append("a"), append("b")]), json!("sloppy")), say("Done.")]);
    run(world, &model, "go").run().ok();
    assert_eq!(world.read("ran"), "a\nb\n");
}

fn a_failed_attempt_is_retried_and_leaves_no_trace(world: &World) {
    let runs = FORMATS.map(|format| {
        let mut step = shell("echo once >> ~/ran; cat ~/ran");
        step["text"] = "Working.".into();
        let failing = |fault| [with_fault(step.clone(), fault), step.clone()];
        let faults = [
            json!({"status": [529, 0.01]}),
            json!("overloaded"),
            json!("break_off"),
            json!("stall"),
        ];
        let model = serve(faults.into_iter().flat_map(failing).chain([say("Done.")]));
        (run(world, &model, &format!("{format} --stall-timeout 2 go")).start(), model)
    });
    for (running, model) in runs {
        let ran = running.finish().ok().prints(&("Working.\n".repeat(4) + "Done.\n"));
        ran.says("status 529")
            .says("Overloaded; trying again")
            .says("broke off")
            .says("stopped answering");
        assert_eq!(told(&model).last().unwrap(), &("once\n".repeat(4) + "[exit 0]"));
    }
}

fn retries_are_bounded_and_the_work_so_far_is_kept(world: &World) {
    let busy = json!({"fault": {"status": [429, 0.01]}});
    let model = serve([vec![shell("touch work")], vec![busy; 9]].concat());
    run(world, &model, "go").run().exits(1).says("failed 5 times").says("undo --turn");
    assert_eq!((model.heard().len(), sandboxes(world).len()), (6, 1));

    let model = serve([json!({"fault": {"status": [429, 86400]}})]);
    run(world, &model, "go").run().exits(1).says("try again in 86400 s");
    assert_eq!(model.heard().len(), 1);
}

fn a_model_that_cannot_be_used_leaves_no_sandbox(world: &World) {
    // Bound, so that no other test gets the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", closed.local_addr().unwrap());
    world
        .run(&format!("run --base-url {url} go"))
        .exits(1)
        .prints("")
        .says(&format!("cannot reach the model at {url}"));

    let model = serve([say("Hello.")]);
    let refused =
        run(world, &model, "--provider openai go").env("OPENAI_API_KEY", "a-wrong-secret").run();
    assert!(
        !refused.exits(1).says("check the key in OPENAI_API_KEY").stderr.contains("a-wrong-secret")
    );
    world
        .run(&format!("run --base-url {} go", model.url.trim_end_matches("/v1")))
        .exits(1)
        .says("ends in /v1");
    assert!(sandboxes(world).is_empty());
}

fn a_missing_model_or_bad_replay_is_wrong_usage(world: &World) {
    world.write("../bad.jsonl", format!("{}\n{{oops\n", shell("touch ran")));
    world.write("../good.jsonl", say("Hello.").to_string());
    for (flags, reason) in [
        ("go", "ANTHROPIC_API_KEY or OPENAI_API_KEY"),
        ("--provider openai go", "set OPENAI_API_KEY"),
        ("--provider nobody go", "no provider"),
        ("--base-url localhost:1 go", "not an http"),
        ("--base-url http://localhost:1", "no task"),
        ("--replay ../absent go", "cannot read the replay"),
        ("--replay ../bad.jsonl go", "line 2"),
        ("--replay ../good.jsonl --prompt-file absent", "cannot read the task"),
        ("--replay ../good.jsonl --sandbox-driver nothing go", "nothing"),
        ("--replay ../good.jsonl --sandbox-id sbx_1 --image x go", "cannot be used with"),
    ] {
        world.run(&format!("run {flags}")).exits(2).prints("").says(reason);
    }
    world.run("run --replay ../good.jsonl --sandbox-id sbx_1 go").exits(1).says("sbx_1");
    assert!(sandboxes(world).is_empty() && !world.exists("ran"));
}

fn the_way_to_costs_is_mentioned_once(world: &World) {
    let model = serve([say("Done.")]);
    let mentions = |flags| run(world, &model, flags).run().ok().stderr.contains("models refresh");
    assert_eq!(
        ["go", "--provider openai go", "--provider openai go"].map(mentions),
        [false, true, false]
    );
}
