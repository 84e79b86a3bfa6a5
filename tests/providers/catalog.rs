//! `sandbar models`, and what a run takes from the catalog.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
};

use sandbar_model::{ModelSpec, Thinking};
use serde_json::{Value, json};

use super::{PROVIDERS, Talk, assert_none_refused, run, say, serve, shell, spec};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        the_catalog_is_fetched_once_and_lists_only_what_is_known,
        a_failed_or_garbled_refresh_keeps_the_old_catalog,
        a_run_takes_its_window_levels_and_prices_from_the_catalog,
        a_server_of_ones_own_is_asked_for_its_models,
    ]
}

/// A list in the form of models.dev's.
fn list() -> String {
    let tier = json!({"input": 8, "output": 40, "cache_read": 1, "tier": {"type": "context", "size": 1000}});
    json!({
        "openai": {"models": {
            "gpt-6.2-sol": {
                "limit": {"context": 400_000, "input": 272_000, "output": 128_000},
                "cost": {"input": 4, "output": 20, "cache_read": 0.5, "tiers": [tier]},
                "reasoning_options": [{"type": "effort", "values": ["low", "high"]}],
            },
            "painter": {"limit": {"context": 1}, "modalities": {"output": ["image"]}},
            "odd": 7,
        }},
        "google": {"models": {"new\u{1b}[2J": {"limit": {"context": 0}, "cost": {"input": "free"}}}},
        "nobody": {"models": {"theirs": {"limit": {"context": 9}}}},
    })
    .to_string()
}

/// `sandbar models WORDS`, with a catalog server that gives this answer, once.
fn models(world: &World, words: &str, status: u16, body: &str) -> Command {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = world.sandbar(["models"].into_iter().chain(words.split_whitespace()));
    command.env("SANDBAR_CATALOG_URL", format!("http://{}/", listener.local_addr().unwrap()));
    let answer = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}");
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        stream.write_all(answer.as_bytes())
    });
    command
}

fn cached(world: &World, words: &str) -> Command {
    models(world, words, 500, "")
}

fn the_catalog_is_fetched_once_and_lists_only_what_is_known(world: &World) {
    cached(world, "").run().exits(1).says("cannot fetch the catalog");
    models(world, "", 200, &list()).run().ok().prints(
        "PROVIDER  MODEL         CONTEXT  REPLY   IN/M  CACHED/M  OUT/M\n\
         openai    gpt-6.2-sol   272000   128000  $4    $0.5      $20\n\
         gemini    new\\u{1b}[2J  -        -       -     -         -\n",
    );
    let price = json!({"input": 4.0, "output": 20.0, "cache_read": 0.5, "cache_write": null});
    let only = json!([{
        "provider": "openai", "id": "gpt-6.2-sol", "context_window": 272_000, "max_output": 128_000, "price": price,
    }]);
    assert_eq!(cached(world, "--json --provider openai").run().ok().json(), only);
    assert_eq!(cached(world, "--json").env("OPENAI_API_KEY", "k").run().ok().json(), only);
    cached(world, "--all").env("OPENAI_API_KEY", "k").run().ok().shows("gemini");
}

fn a_failed_or_garbled_refresh_keeps_the_old_catalog(world: &World) {
    models(world, "refresh", 200, &list()).run().ok().prints("The catalog has 2 models.\n");
    let before = cached(world, "--json").run().ok().json();
    let (cut, endless) = (&list()[..100], " ".repeat(65 << 20));
    for (status, body, why) in [
        (503, "later", "status 503"),
        (200, "<html>Sign in", "not JSON"),
        (200, cut, "not JSON"),
        (200, r#"{"openai": {"models": []}}"#, "no models"),
        (200, &endless, "more than 64 MiB"),
    ] {
        models(world, "refresh", status, body).run().exits(1).says(why);
        assert_eq!(cached(world, "--json").run().ok().json(), before);
    }
    let partial = json!({"google": {"models": {"newer": {"limit": {"context": 9}}}}});
    models(world, "refresh", 200, &partial.to_string()).run().ok();
    let after = cached(world, "--json").run().ok().json();
    assert_eq!(
        (&after[0], &after[1]["id"], &after[2]),
        (&before[0], &json!("newer"), &Value::Null)
    );

    world.write(world.state.join("cache/models.jsonl"), b"\xff damaged");
    run(world, &serve([say("Done.")]), PROVIDERS[1], "").run().ok();
    assert_eq!(models(world, "--json", 200, &list()).run().ok().json(), before);
}

fn a_run_takes_its_window_levels_and_prices_from_the_catalog(world: &World) {
    models(world, "refresh", 200, &list()).run().ok();
    let server = serve([shell(&["true"]), say("Done.")]);
    let usage = |flags| run(world, &server, PROVIDERS[1], flags).run().ok().json()["usage"].take();
    // Twice 20 fresh tokens, 80 cached and 10 written.
    assert_eq!(usage("--output-format json -m gpt-6.2-sol")["cost"], 0.00064);
    assert_eq!(usage("--output-format json -m unlisted")["cost"], Value::Null);

    let (model, thinking) = (Some("gpt-6.2-sol".into()), Some(Thinking::Minimal));
    let mut talk =
        Talk::new(world, &ModelSpec { model, thinking, ..spec(world, &server, PROVIDERS[1]) });
    assert_eq!(talk.model.facts().context_window, Some(272_000));
    server.limit_context(9999);
    talk.system = "Work. ".repeat(1000).leak();
    let long = talk.step().unwrap().usage;
    assert_eq!(long.cost, Some((((long.input_tokens - 80) * 8 + 80 + 400) as f64 / 1e6).into()));
    assert_none_refused(&server, "a level that the catalog lacks");
}

fn a_server_of_ones_own_is_asked_for_its_models(world: &World) {
    let server = serve([say("Unused.")]);
    server.tell_window(4096);
    for place @ (provider, host) in PROVIDERS {
        let url = spec(world, &server, place).base_url.unwrap();
        let listed = cached(world, &format!("--json --provider {provider} --base-url {url}"))
            .run()
            .ok()
            .json();
        assert!(listed[1]["id"].as_str().unwrap().starts_with("scripted-mini"), "{listed}");
        let tells = !["openai", "azure", "ollama"].contains(&host);
        assert_eq!(listed[0]["context_window"], json!(tells.then_some(4096)), "{provider}");
        assert_eq!(listed[0]["price"]["input"] == 3.0, ["openrouter", "vercel"].contains(&host));
        assert_eq!(listed[1]["price"].is_null(), host != "vercel");
    }
    let host = server.url.trim_start_matches("http://").trim_end_matches("/v1");
    cached(world, "--provider ollama").env("OLLAMA_HOST", host).run().ok().shows("scripted:latest");
}
