//! What goes back to a provider: its own reasoning, another's calls, and nothing blank.

use sandbar_model::{Message, ModelSpec, Reply, ToolCall, ToolResult};
use serde_json::json;

use super::{
    FORMATS, PROVIDERS, Talk, assert_none_refused, commands, run, say, serve, shell, spec,
};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        every_provider_takes_the_agents_own_tools_and_prompt,
        every_provider_carries_text_calls_reasoning_and_usage_streamed_or_not,
        a_conversation_goes_from_any_provider_to_any_other,
        odd_ids_broken_calls_and_blanks_are_sent_in_a_form_that_is_taken,
        reasoning_that_no_longer_holds_is_left_out_and_later_reasoning_is_not,
        any_schema_fits_every_provider,
    ]
}

fn every_provider_takes_the_agents_own_tools_and_prompt(world: &World) {
    let runs = PROVIDERS.map(|place| {
        let server = serve([shell(&["echo 語"]), say("Done.")]);
        (run(world, &server, place, "").start(), server, place)
    });
    for (running, server, place) in runs {
        running.finish().ok().prints("Done.\n");
        assert!(server.heard()[1].results[0].starts_with("語\n"), "{place:?}");
        assert_none_refused(&server, place);
    }
}

fn every_provider_carries_text_calls_reasoning_and_usage_streamed_or_not(world: &World) {
    for (place, no_stream) in PROVIDERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut both = shell(&["a \"語\"", "b"]);
        both["text"] = "Looking… ".into();
        let server = serve([both, say("Ça va."), say("")]);
        let mut talk = Talk::new(world, &ModelSpec { no_stream, ..spec(world, &server, place) });
        let [first, second, _] = [(); 3].map(|()| talk.step().unwrap());
        assert_eq!(commands(&first), ["a \"語\"", "b"], "{place:?}");
        assert_eq!((&*talk.shown, &*second.text), ("Looking… Ça va.", "Ça va."), "{place:?}");
        assert_eq!(server.heard()[1].results, commands(&first));
        assert_none_refused(&server, place);

        let usage = first.usage;
        let cached = if place.0 == "ollama" { 0 } else { 80 };
        assert_eq!(
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens],
            [100, cached, 10]
        );
        let is_gateway = ["openrouter", "vercel"].contains(&place.0);
        assert_eq!(usage.cost, is_gateway.then_some(0.00125.into()), "{place:?}");

        let sent = server.heard()[2].body.to_string();
        let returned = sent
            .matches("c2lnbmVk")
            .count()
            .max(sent.matches("Let me think.").count() / (1 + usize::from(is_gateway)));
        assert_eq!(returned, if place.0 == "openai-chat" { 0 } else { 2 }, "{sent}");
        assert_eq!(sent.contains(r#""stream":true"#), !no_stream && place.0 != "gemini");
    }
}

fn a_conversation_goes_from_any_provider_to_any_other(world: &World) {
    for from in FORMATS {
        for to in PROVIDERS.iter().filter(|to| *to != from) {
            let servers = [serve([shell(&["a", "b"])]), serve([shell(&["c"])])];
            let specs = [spec(world, &servers[0], *from), spec(world, &servers[1], *to)];
            let mut talk = Talk::new(world, &specs[0]);
            for next in [1, 0, 1, 0] {
                talk.step().unwrap();
                talk.switch(&specs[next]);
            }
            let first = &servers[1].heard()[0];
            assert_eq!(first.results, ["a", "b"], "{from:?} {to:?}");
            assert!(
                !["c2lnbmVk", "Let me think."].iter().any(|it| first.body.to_string().contains(it))
            );
            servers.iter().for_each(|server| assert_none_refused(server, (from, to)));
        }
    }
}

fn odd_ids_broken_calls_and_blanks_are_sent_in_a_form_that_is_taken(world: &World) {
    let step = |text: &str, id: &str, name: &str, arguments: &str, result: &str| {
        let calls =
            vec![ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }];
        let results = vec![ToolResult { id: id.into(), text: result.into(), is_error: true }];
        [
            Message::Reply(Reply { text: text.into(), calls, ..Reply::default() }),
            Message::Results(results),
        ]
    };
    let strict = [("compatible", "mistral"), ("compatible", "deepseek")];
    for place in PROVIDERS.into_iter().chain(strict) {
        let server = serve([say("Fine.")]);
        let mut talk = Talk::new(world, &spec(world, &server, place));
        talk.messages.extend([Message::Reply(Reply::default()), Message::User(" ".into())]);
        talk.messages.extend(step("\n", "functions.shell:0", "functions.shell", r#"{"cut"#, ""));
        talk.messages.extend(step("", "functions.shell:0", "", "[1]", "same id"));
        talk.messages.extend([Message::User("wait".into()), Message::User("go".into())]);
        talk.messages.extend(step("So.", &"x".repeat(200), "shell", "", " \n"));
        assert_eq!(talk.step().unwrap().text, "Fine.");
        assert_eq!(server.heard()[0].results, ["(no output)"], "{place:?}");
        // What these two refuse can be known only by asking, and is asked only once.
        talk.step().unwrap();
        assert_eq!(
            server.refused().len(),
            usize::from(strict.contains(&place)),
            "{:?}",
            server.refused()
        );
        assert!(talk.notices.is_empty());
    }
}

fn reasoning_that_no_longer_holds_is_left_out_and_later_reasoning_is_not(world: &World) {
    let edits: [fn(&mut Talk); 2] =
        [|talk| talk.system = "Plan.", |talk| drop(talk.messages.drain(1..3))];
    for edit in edits {
        let server = serve([shell(&["a"])]);
        let mut talk = Talk::new(world, &spec(world, &server, PROVIDERS[0]));
        for step in 0..5 {
            if step == 2 {
                edit(&mut talk);
            }
            talk.step().unwrap();
        }
        let signed =
            server.heard().into_iter().map(|it| it.body.to_string().matches("c2lnbmVk").count());
        assert_eq!(signed.collect::<Vec<_>>(), [0, 1, 0, 1, 2]);
        assert_eq!((server.refused().len(), talk.notices.len()), (1, 0));
    }
}

fn any_schema_fits_every_provider(world: &World) {
    for place in PROVIDERS {
        let server = serve([say("Fine.")]);
        let mut talk = Talk::new(world, &spec(world, &server, place));
        let choice =
            json!({"properties": {"paths": {"type": "array"}}, "additionalProperties": false});
        for schema in [json!({}), json!({"$schema": "x", "oneOf": [choice]})] {
            talk.tools[0].parameters = schema;
            talk.step().unwrap();
        }
        assert!(server.heard()[1].body["tools"].to_string().contains("paths"));
        talk.tools.clear();
        talk.step().unwrap();
    }
}
