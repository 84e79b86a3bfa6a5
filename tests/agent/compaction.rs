//! A long session stays inside the model's window.

use serde_json::{Value, json};

use super::{
    assert_has, assert_has_all, conversation, run, say, serve, shell, system_prompt, text, turn,
};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        a_known_window_is_never_overrun_in_any_format,
        a_refusal_brings_a_summary_and_a_rewind_goes_back_across_it,
        with_compaction_off_a_refusal_ends_the_turn,
    ]
    .once()
}

/// A step with about 2,000 tokens of output.
fn long_step(number: usize) -> Value {
    shell(&format!("touch f{number}; seq {number}000 {number}999 | sed s/$/-abc/"))
}

fn a_known_window_is_never_overrun_in_any_format(world: &World) {
    world.write("AGENTS.md", "Never touch vendor/.");
    for provider in ["", "--provider anthropic", "--provider openai"] {
        let model = serve((1..=12).map(long_step).chain([say("Done.")]));
        model.limit_context(16_000);
        let flags =
            format!("{provider} --context-window 16000 --max-tokens 1000 --compaction trim");
        run(world, &model, &flags).arg("count, and keep it short").run().ok().says("compacted");
        // A provider that signs its reasoning over the conversation refuses once after each change.
        assert!(
            model.refused().iter().all(|why| why.contains("thinking")),
            "{:?}",
            model.refused()
        );
        let last = model.heard().pop().unwrap().body.to_string();
        for kept in ["count, and keep it short", "Never touch vendor/.", "touch f1;", "12999-abc"] {
            assert_has(&last, kept);
        }
        assert!(!last.contains("n1500-abc"));
    }
}

fn a_refusal_brings_a_summary_and_a_rewind_goes_back_across_it(world: &World) {
    let (first, _) =
        turn(world, "first-task", [long_step(1), long_step(2), long_step(3), say("One.")]);
    let lines = [long_step(4), json!({"fault": "too_long"}), say("THE SUMMARY"), say("Two.")];
    let model = serve(lines);
    run(world, &model, "--continue second-task").run().ok().prints("Two.\n");
    let heard = model.heard();
    let [.., summing_up, after] = heard.as_slice() else { panic!() };
    assert_has(system_prompt(summing_up), "summary");
    assert_has(&conversation(summing_up), "touch f2");
    let (_, resumed) = turn(world, "--continue third-task", [say("Three.")]);
    for request in [after, &resumed[0]] {
        let said = conversation(request);
        assert_has_all(&said, &["first-task", "second-task", "THE SUMMARY", "4999-abc"]);
        assert!(!said.contains("1500-abc"));
    }

    world.run(&format!("session rewind {} 2", text(&first["session"]))).ok();
    assert!(world.exists("f3") && !world.exists("f4"));
    let said = conversation(&turn(world, "--continue again", [say("Again.")]).1[0]);
    assert!(
        said.contains("1500-abc") && !said.contains("SUMMARY") && !said.contains("second-task")
    );
}

fn with_compaction_off_a_refusal_ends_the_turn(world: &World) {
    let model = serve((1..=9).map(long_step));
    model.limit_context(12_000);
    run(world, &model, "--compaction off go").run().exits(1).says("--compaction summary");
    let model = serve([say("Done.")]);
    model.limit_context(12_000);
    run(world, &model, "--continue --compaction trim more").run().ok().says("compacted");
}
