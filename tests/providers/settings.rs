//! Thinking, caching and versions as each provider takes them, and where a key goes.

use sandbar::ErrorKind;
use sandbar_model::{ModelSpec, Thinking};
use serde_json::{Value, json};

use super::{PROVIDERS, Talk, assert_none_refused, providers, run, say, serve, shell, spec};
use crate::{
    cases,
    harness::{Cases, Run, World},
    scripted_model::KEY,
};

pub fn cases() -> Cases {
    cases![
        each_flag_reaches_the_field_that_its_provider_has_for_it,
        a_level_that_a_model_lacks_becomes_the_nearest_and_the_user_is_told,
        caching_is_asked_for_where_it_must_be,
        azure_is_reached_by_version_or_by_deployment,
        a_key_can_be_tried,
        a_key_goes_only_to_its_own_provider_and_is_never_shown,
    ]
}

fn place(provider: &str) -> (&'static str, &'static str) {
    PROVIDERS.into_iter().find(|place| place.0 == provider).unwrap()
}

fn each_flag_reaches_the_field_that_its_provider_has_for_it(world: &World) {
    let config = |name| format!("/generationConfig/{name}");
    let gemini = ["thinkingConfig/thinkingLevel", "temperature", "maxOutputTokens"].map(config);
    let fields = [
        ("anthropic", ["/output_config/effort", "/temperature", "/max_tokens"]),
        ("openai", ["/reasoning/effort", "/temperature", "/max_output_tokens"]),
        ("openai-chat", ["/reasoning_effort", "/temperature", "/max_completion_tokens"]),
        ("compatible", ["/reasoning_effort", "/temperature", "/max_tokens"]),
        ("openrouter", ["/reasoning/effort", "/temperature", "/max_tokens"]),
        ("vercel", ["/reasoning/effort", "/temperature", "/max_tokens"]),
        ("ollama", ["/think", "/options/temperature", "/options/num_predict"]),
        ("gemini", gemini.each_ref().map(String::as_str)),
    ];
    let runs = fields.map(|(provider, fields)| {
        let server = serve([say("Done.")]);
        let flags = "--thinking Medium --temperature 0.5 --max-tokens 777 --no-stream";
        (run(world, &server, place(provider), flags).start(), server, fields)
    });
    for (running, server, fields) in runs {
        running.finish().ok().prints("Done.\n");
        let body = &server.heard()[0].body;
        let sent = fields.map(|field| body.pointer(field).unwrap().to_string().to_lowercase());
        assert_eq!(
            (sent, body["stream"] == true),
            (["\"medium\"", "0.5", "777"].map(Into::into), false)
        );
    }
}

fn a_level_that_a_model_lacks_becomes_the_nearest_and_the_user_is_told(world: &World) {
    use Thinking::{High, Max, Off};
    let (level, budget) = (
        "/generationConfig/thinkingConfig/thinkingLevel",
        "/generationConfig/thinkingConfig/thinkingBudget",
    );
    for (provider, model, thinking, field, sent, told) in [
        (
            "anthropic",
            "claude-haiku-4-5-20251001",
            High,
            "/thinking/budget_tokens",
            json!(16_384),
            None,
        ),
        ("anthropic", "claude-haiku-4-5", Off, "/thinking/type", json!("disabled"), None),
        ("anthropic", "claude-opus-5-6", Max, "/output_config/effort", json!("max"), None),
        (
            "anthropic",
            "claude-opus-5-6",
            Off,
            "/output_config/effort",
            json!("low"),
            Some("refuses --thinking off"),
        ),
        ("openai", "gpt-6.2-sol", Off, "/reasoning/effort", json!("low"), Some("that is low")),
        ("openai", "gpt-4.1", Max, "/reasoning", Value::Null, Some("is left out")),
        ("gemini", "gemini-2.5-flash", Off, budget, json!(0), None),
        ("gemini", "models/gemini-4-hydrogen", Off, level, json!("LOW"), Some("that is low")),
        ("ollama", "qwen3", Off, "/think", json!(false), None),
    ] {
        let server = serve([say("Done.")]);
        let (model, thinking) = (Some(model.into()), Some(thinking));
        let spec = ModelSpec { model, thinking, ..spec(world, &server, place(provider)) };
        let mut talk = Talk::new(world, &spec);
        talk.step().unwrap();
        let refused = server.refused().len();
        talk.step().unwrap();
        assert_eq!(server.refused().len(), refused, "it is found out only once");
        assert_eq!(
            server.heard()[1].body.pointer(field).unwrap_or(&Value::Null),
            &sent,
            "{spec:?}"
        );
        assert_eq!(talk.notices.len(), usize::from(told.is_some()));
        assert!(talk.notices.concat().contains(told.unwrap_or("")), "{:?}", talk.notices);
    }
    let server = serve([say("Done.")]);
    let mut run = run(world, &server, place("anthropic"), "-m claude-opus-5-6 --temperature 0");
    run.run().ok().says("refuses --temperature 0, so that is left out");
}

fn caching_is_asked_for_where_it_must_be(world: &World) {
    for (provider, fields) in [
        ("anthropic", &["/system/0/cache_control", "/messages/12/content/0/cache_control"][..]),
        ("openai", &["/prompt_cache_key"]),
        ("openai-chat", &["/prompt_cache_key"]),
        ("openrouter", &["/cache_control"]),
        ("vercel", &["/providerOptions/gateway/caching"]),
    ] {
        let server = serve([shell(&["a"])]);
        let model = Some("anthropic/claude".into());
        let mut talk =
            Talk::new(world, &ModelSpec { model, ..spec(world, &server, place(provider)) });
        (0..7).for_each(|_| drop(talk.step().unwrap()));
        let body = &server.heard()[6].body;
        assert!(fields.iter().all(|field| body.pointer(field).is_some()), "{body}");
        assert_none_refused(&server, provider);
    }
}

fn azure_is_reached_by_version_or_by_deployment(world: &World) {
    let server = serve([say("Done.")]);
    let (resource, version) = (server.url_as("azure"), "--api-version 2025-04-01-preview");
    for flags in [
        format!("--provider azure --base-url {resource} {version} -m mine"),
        format!("--base-url {resource}/openai/deployments/mine {version} --max-tokens 50"),
    ] {
        let mut run = world.sandbar(format!("run {flags} go").split_whitespace());
        run.envs([("AZURE_OPENAI_API_KEY", KEY), ("SANDBAR_API_KEY", KEY)])
            .run()
            .ok()
            .prints("Done.\n");
    }
    assert_eq!(server.heard()[1].body["max_completion_tokens"], 50);
    world.run("run --provider azure go").exits(2).says("--base-url");
}

fn a_key_can_be_tried(world: &World) {
    let server = serve([say("Unused.")]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for place in PROVIDERS {
        let (providers, spec) = (providers(world), spec(world, &server, place));
        let try_key = |key: &str| runtime.block_on(providers.try_key(&spec, &key.parse().unwrap()));
        try_key(KEY).unwrap();
        let error = try_key("a-wrong-secret").unwrap_err();
        assert!(
            error.kind == ErrorKind::Denied && !error.message.contains("a-wrong-secret"),
            "{error}"
        );
    }
    assert!(server.heard().is_empty());
}

fn a_key_goes_only_to_its_own_provider_and_is_never_shown(world: &World) {
    let (own, other) = (serve([say("Done.")]), serve([say("Done.")]));
    let mut stored = run(world, &own, place("openai"), "--debug");
    assert!(!stored.run().ok().stderr.contains(KEY));
    let refused = stored.env("OPENAI_API_KEY", "a-wrong-secret").run().exits(1);
    assert!(!refused.says("[key]").stderr.contains("a-wrong-secret"));

    for flags in [
        format!("--provider openai --base-url {}", other.url),
        format!("--provider openrouter --base-url {}", own.url_as("openrouter")),
        format!("--base-url {}", own.url_as("openai")),
    ] {
        let mut run = world.sandbar(format!("run {flags} go").split_whitespace());
        run.env("ANTHROPIC_API_KEY", KEY).run().exits(1).says("incorrect API key: none");
    }
    // With nothing named, the key chooses the provider, and that provider's variable its server.
    world.sandbar(["run", "go"]).env("OPENAI_BASE_URL", &own.url).run().ok();
}
