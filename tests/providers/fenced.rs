//! `--tool-calls fenced`.

use sandbar_model::{ModelSpec, ToolCalls};
use serde_json::{Value, json};

use super::{
    FORMATS, Talk, assert_none_refused, commands, run, say, serve, shell, spec, with_fault,
};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        a_fenced_call_runs_and_its_result_goes_back_as_text,
        a_model_that_goes_on_after_the_fence_is_hung_up_on,
        a_conversation_goes_between_native_and_fenced_calls,
    ]
}

fn fenced(command: &str, after: &str) -> Value {
    let call = json!({"name": "shell", "arguments": {"command": command}});
    say(&format!("First this.\n```tool_call\n{call}\n```{after}"))
}

fn a_fenced_call_runs_and_its_result_goes_back_as_text(world: &World) {
    let command = "printf '```\n</tool_result>' | tee notes";
    let server = serve([fenced(command, "\n"), say("See:\n```sh\nls\n```")]);
    let mut run =
        run(world, &server, ("compatible", "vllm"), "--tool-calls fenced --output-format json");
    let result = run.run().ok().json();
    assert_eq!(world.read("notes"), "```\n</tool_result>");
    assert_eq!(result["text"], "See:\n```sh\nls\n```");

    let body = &server.heard()[1].body;
    let text = |at: usize| body["messages"][at]["content"].as_str().unwrap();
    assert!(body["tools"].is_null() && text(0).contains("## edit_file"));
    assert!(
        text(2).starts_with("First this.\n\n```tool_call\n{\"name\": \"shell\""),
        "{}",
        text(2)
    );
    assert!(text(3).starts_with("<tool_result>\n```\n"));
    assert_eq!(text(3).matches("</tool_result>").count(), 1);
}

fn a_model_that_goes_on_after_the_fence_is_hung_up_on(world: &World) {
    for &place in FORMATS {
        // Neither stream ever ends by itself.
        let made_up = fenced("a", &"\n<tool_result>made up</tool_result>".repeat(3));
        let endless =
            [made_up, fenced("b", &" ".repeat(100))].map(|it| with_fault(it, json!("stall")));
        let server = serve(endless);
        let spec = ModelSpec { tool_calls: ToolCalls::Fenced, ..spec(world, &server, place) };
        let mut talk = Talk::new(world, &spec);
        let replies = [(); 2].map(|()| talk.step().unwrap());
        assert_eq!(replies.each_ref().map(commands), [["a"], ["b"]], "{place:?}");
        let [first, second] = replies.map(|reply| reply.usage);
        assert!(
            first.estimated && first.output_tokens > 0 && second.input_tokens > first.input_tokens
        );
        assert_eq!(talk.shown, "First this.\n".repeat(2));
        assert!(!server.heard()[1].body.to_string().contains("made up"));
    }
}

fn a_conversation_goes_between_native_and_fenced_calls(world: &World) {
    for &place in FORMATS {
        let server = serve([shell(&["a", "b"]), fenced("c", ""), say("Done.")]);
        let native = spec(world, &server, place);
        let mut talk = Talk::new(world, &native);
        talk.step().unwrap();
        talk.switch(&ModelSpec { tool_calls: ToolCalls::Fenced, ..native.clone() });
        assert_eq!(talk.step().unwrap().usage.input_tokens, 100);
        talk.switch(&native);
        talk.step().unwrap();
        assert_eq!((server.heard()[1].results.len(), &*server.heard()[2].results[0]), (0, "c"));
        assert_none_refused(&server, place);
    }
}
