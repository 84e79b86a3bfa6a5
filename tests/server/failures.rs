//! What a client is told, and what it keeps, when something goes wrong.

use std::fs;

use serde_json::json;

use super::{Api, serve};
use crate::{
    cases,
    harness::{Cases, Server, World},
};

pub fn cases() -> Cases {
    cases![
        advice_names_routes_and_fields_and_no_flags,
        a_failure_of_the_store_is_the_servers_own,
        a_body_that_would_take_much_memory_is_refused,
        what_a_killed_server_takes_back_can_still_be_read,
    ]
    .and(cases![a_refused_host_is_explained_with_no_flag].needing(&["curl"]))
    .once()
}

fn advice_names_routes_and_fields_and_no_flags(world: &World) {
    let (_server, api) = serve(world, "--offer-driver memory --spares 0");
    let sandbox = api.create(json!({}));
    let step = sandbox.exec(json!({ "command": "echo one > a" }))["checkpoint"].take();
    sandbox.sh("echo two > a");
    for (answer, words) in [
        (sandbox.call("GET /checkpoints/bad", ""), "GET …/checkpoints lists"),
        (sandbox.call("POST /undo", json!({ "checkpoint": step })), r#""merge": true"#),
        (sandbox.call("POST /undo", json!({ "checkpoint": step })), &format!("{step}, \"before\"")),
        (sandbox.call("POST /exec", json!({ "command": "id", "root": true })), r#""image""#),
        (api.call("POST /sandboxes", json!({ "driver": "memory", "pids": 99 })), r#"take "pids""#),
    ] {
        let error = &answer.json()["error"];
        let said = ["message", "hint"].map(|it| error[it].as_str().unwrap()).join("\n");
        assert!(said.contains(words) && !said.contains("--") && !said.contains('`'), "{said}");
    }
}

fn a_refused_host_is_explained_with_no_flag(world: &World) {
    let (_server, api) = serve(world, "--spares 0");
    let (sandbox, body) = (api.create(json!({})), json!({ "command": "curl -s host.invalid" }));
    let ran = sandbox.exec(body.clone());
    let note = ran["notes"][0].as_str().unwrap();
    assert!(note.ends_with(r#""allow_hosts": ["host.invalid"]"#), "{note}");
    assert_eq!(ran["stdout"], "sandbar: host.invalid:80 is not allowed\n");
    assert!(sandbox.events("POST /exec/stream", body).any(|event| event["message"] == note));
}

fn a_failure_of_the_store_is_the_servers_own(world: &World) {
    let (server, api) = serve(world, "--spares 0");
    let sandbox = api.create(json!({}));
    // A large file's pack is drafted under this name.
    let draft = server.home.join("store/timelines").join(&sandbox.id).join("pack.tmp");
    let write = json!({ "command": "head -c 9000000 /dev/urandom > large" });
    fs::create_dir(&draft).unwrap();
    sandbox.call("POST /exec", &write).fails(500, "store", "checkpoint");
    sandbox.call("POST /exec", &write).fails(500, "store", "nothing was run");
    sandbox.call("PUT /files?path=a", "").fails(500, "store", "nothing was run");

    fs::remove_dir(&draft).unwrap();
    std::os::unix::fs::symlink("/dev/full", &draft).unwrap();
    sandbox.call("POST /exec", &write).fails(507, "full", "free some room");

    drop(fs::remove_file(&draft));
    assert_eq!(sandbox.sh("wc -c < large"), "9000000\n");
}

fn a_body_that_would_take_much_memory_is_refused(world: &World) {
    let (_server, api) = serve(world, "--spares 0");
    let variable = |length| json!({ "env": { "A": "a".repeat(length) } });
    api.call("POST /sandboxes", variable(256 << 10)).fails(413, "limit", "262144 bytes");
    let sandbox = api.create(variable(100 << 10));
    let words = json!({ "command": vec![""; 100_000] });
    sandbox.call("POST /exec", words).fails(413, "limit", "100000 items");
    let text = json!({ "command": "wc -c", "stdin": "\",[".repeat(200_000) });
    assert_eq!(sandbox.exec(text)["stdout"], "600000\n");
}

fn what_a_killed_server_takes_back_can_still_be_read(world: &World) {
    let mut server = Server::start(world, "--spares 0");
    let api = Api::new(&server);
    let sandbox = api.create(json!({ "skip": ["*.log"] }));
    sandbox.sh("echo finished | tee changed replaced");
    let script = format!(
        "echo edit >> changed; rm replaced; mkdir -p replaced new/__pycache__; echo addition > new/a
         echo inside > replaced/a.log; echo beside > new/a.log; echo cached > new/__pycache__/a
         echo cut short; {}",
        world.long_sleep()
    );
    let mut events = sandbox.events("POST /exec/stream", json!({ "command": script }));
    events.until("cut short");
    server.kill();
    server.restart();

    let ran = sandbox.exec(json!({ "command": "cat changed; grep -rhv finished . | sort" }));
    // No checkpoint holds these three, so they stay.
    assert_eq!(ran["stdout"], "finished\nbeside\ncached\ninside\n", "{ran}");
    let note = ran["notes"].to_string();
    let route = note.split(' ').find_map(|word| word.strip_prefix('…')).expect(&note);
    let patch = sandbox.call(&format!("GET {route}"), "").is(200).text();
    assert!(patch.contains("+edit\n") && patch.contains("+addition\n"), "{patch}");
    let log = sandbox.call("GET /checkpoints", "").is(200).text();
    assert!(log.contains("went back to the last finished action"), "{log}");
    assert!(sandbox.exec(json!({ "command": "true" }))["notes"].is_null());
}
