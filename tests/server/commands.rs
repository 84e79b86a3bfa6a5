//! Commands: buffered, streamed, fed, on a terminal, and as jobs.

use std::{io::Write, net::TcpStream};

use serde_json::{Value, json};

use super::serve;
use crate::{
    cases,
    harness::{Cases, World, process_exists, wait_until},
};

pub fn cases() -> Cases {
    cases![
        a_command_takes_its_words_directory_variables_stdin_and_timeout,
        a_stream_that_breaks_is_read_on_from_its_offset,
        a_retry_with_the_same_id_runs_once,
        a_command_ends_when_a_client_that_cannot_come_back_goes,
        output_is_exact_as_base64_or_raw,
        stdin_is_fed_over_several_requests,
        a_terminal_is_typed_into_and_resized,
        a_job_runs_with_nobody_reading_until_it_is_signalled,
        commands_and_buffered_output_have_limits,
    ]
    .once()
    .and(cases![exec_answers_as_the_command_line_does].on(&["local", "docker"]))
}

fn exec_answers_as_the_command_line_does(world: &World) {
    let (_server, api) = serve(world, "");
    let sandbox = api.create(json!({ "driver": world.driver }));
    let script = "echo hi; echo oh >&2; exit 3";
    let expected =
        json!({ "exit_code": 3, "stdout": "hi\n", "stderr": "oh\n", "checkpoint": null });
    assert_eq!(sandbox.exec(json!({ "command": script })), expected);
    assert_eq!(crate::harness::Run::run(&mut world.script("--json", script)).json(), expected);
    assert_eq!(sandbox.sh("pwd; ls -A"), "/workspace\n");
    assert!(sandbox.exec(json!({ "command": "touch a" }))["checkpoint"].is_string());
}

fn a_command_takes_its_words_directory_variables_stdin_and_timeout(world: &World) {
    let (_server, api) = serve(world, "");
    let sandbox = api.create(json!({ "env": { "A": "all", "B": "all" } }));
    sandbox.sh("mkdir sub");
    let ran = sandbox.exec(json!({
        "command": ["sh", "-c", "echo $A $B \"$0\" $PWD; cat", "$(no)"],
        "cwd": "sub", "env": { "B": "one" }, "stdin": "fed",
    }));
    assert_eq!(ran["stdout"], "all one $(no) /workspace/sub\nfed");
    let ran = sandbox.exec(json!({ "command": "sleep 600", "timeout": 0.05 }));
    assert_eq!(ran["exit_code"], 124);
    let ran = sandbox.exec(json!({ "command": "touch a", "read_only": true }));
    assert_eq!((&ran["exit_code"], sandbox.sh("ls")), (&json!(1), "sub\n".into()));
}

fn a_stream_that_breaks_is_read_on_from_its_offset(world: &World) {
    let (_server, api) = serve(world, "");
    let sandbox = api.create(json!({}));
    let script =
        "echo one; until [ -e /tmp/go ]; do sleep 0.01; done; echo two >&2; touch a; exit 7";
    let mut events = sandbox.events("POST /exec/stream", json!({ "command": script }));
    let id = events.next().unwrap()["id"].as_str().unwrap().to_owned();
    assert_eq!(events.next().unwrap(), json!({ "type": "stdout", "data": "one\n", "offset": 4 }));
    drop(events);

    sandbox.sh("touch /tmp/go");
    let rest: Vec<Value> =
        sandbox.events(&format!("GET /commands/{id}/output?offset=4"), "").collect();
    let [_, two, exit] = &rest[..] else { panic!("{rest:?}") };
    assert_eq!(*two, json!({ "type": "stderr", "data": "two\n", "offset": 8 }));
    assert_eq!((&exit["type"], &exit["exit_code"]), (&json!("exit"), &json!(7)));
}

/// Sends a request, waits until its command runs, and hangs up.
fn abandon(server: &crate::harness::Server, sandbox: &str, body: &Value, running: &str) {
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let (token, body) = (&server.token, body.to_string());
    let head = format!("Authorization: Bearer {token}\r\nContent-Length: {}", body.len());
    write!(socket, "POST /v1/sandboxes/{sandbox}/exec HTTP/1.1\r\nHost: x\r\n{head}\r\n\r\n{body}")
        .unwrap();
    wait_until("the command runs", || process_exists(running));
}

fn a_retry_with_the_same_id_runs_once(world: &World) {
    let (server, api) = serve(world, "");
    let (sandbox, sleep) = (api.create(json!({})), world.long_sleep());
    let script = format!("echo ran >> count; {sleep} & read line; kill $!; echo $line; cat count");
    let body = json!({ "command": script, "id": "mine", "stdin_open": true });
    abandon(&server, &sandbox.id, &body, &sleep);
    wait_until("its stdin is open", || {
        sandbox.call("POST /commands/mine/stdin", "fed\n").status == 204
    });
    let first = sandbox.exec(body.clone());
    assert_eq!(first["stdout"], "fed\nran\n");
    assert_eq!(sandbox.exec(body), first);
    assert_eq!(sandbox.sh("cat count"), "ran\n");
}

fn a_command_ends_when_a_client_that_cannot_come_back_goes(world: &World) {
    let (server, api) = serve(world, "");
    let (sandbox, sleep) = (api.create(json!({})), world.long_sleep());
    abandon(&server, &sandbox.id, &json!({ "command": sleep }), &sleep);
    wait_until("it is ended", || !process_exists(&sleep));
}

fn output_is_exact_as_base64_or_raw(world: &World) {
    let (_server, api) = serve(world, "");
    let (sandbox, body) = (api.create(json!({})), json!({ "command": r"printf 'a\0\377'" }));
    assert_eq!(sandbox.exec(body.clone())["stdout"], "a\0\u{fffd}");
    assert_eq!(sandbox.call("POST /exec/stream?format=raw", &body).bytes, b"a\0\xff");
    assert_eq!(
        sandbox.events("POST /exec/stream?format=base64", body).nth(1).unwrap()["data"],
        "YQD/"
    );
}

fn stdin_is_fed_over_several_requests(world: &World) {
    let (_server, api) = serve(world, "");
    let sandbox = api.create(json!({}));
    let body = json!({ "command": "cat", "id": "cat", "stdin": "one ", "stdin_open": true });
    let mut events = sandbox.events("POST /exec/stream", body);
    sandbox.call("POST /commands/cat/stdin", "two ").is(204);
    events.until("one two ");
    sandbox.call("POST /commands/cat/stdin?close=true", "three").is(204);
    events.until("three");
    assert_eq!(events.last().unwrap()["exit_code"], 0);
    sandbox.call("POST /commands/cat/stdin", "four").fails(409, "conflict", "closed");
    sandbox.call("POST /commands/dog/stdin", "four").fails(404, "not_found", "dog");
}

fn a_terminal_is_typed_into_and_resized(world: &World) {
    let (_server, api) = serve(world, "");
    let sandbox = api.create(json!({}));
    let body = json!({ "command": ["sh"], "id": "sh", "terminal": { "rows": 24, "columns": 80 } });
    let mut events = sandbox.events("POST /exec/stream", body);
    sandbox.call("POST /commands/sh/stdin", "stty size\n").is(204);
    events.until("24 80");
    sandbox.call("POST /commands/sh/resize", json!({ "rows": 50, "columns": 132 })).is(204);
    sandbox.call("POST /commands/sh/stdin", "stty size; exit 5\n").is(204);
    events.until("50 132");
    assert_eq!(events.last().unwrap()["exit_code"], 5);
}

fn a_job_runs_with_nobody_reading_until_it_is_signalled(world: &World) {
    let (_server, api) = serve(world, "");
    let sandbox = api.create(json!({}));
    let job = sandbox.call("POST /jobs", json!({ "command": "echo up; sleep 600" })).is(201).json();
    let path = format!("/commands/{}", job["id"].as_str().unwrap());
    sandbox.events(&format!("GET {path}/output"), "").until("up");
    assert_eq!(
        sandbox.call(&format!("GET {path}/output?follow=false&format=raw"), "").text(),
        "up\n"
    );
    assert_eq!(sandbox.call("GET /commands", "").json(), json!([job]));
    assert_eq!((&job["running"], &job["exit_code"]), (&json!(true), &Value::Null));

    sandbox.call(&format!("POST {path}/signal"), json!({ "signal": "interrupt" })).is(204);
    let ended = sandbox.call(&format!("GET {path}?wait=true"), "").is(200).json();
    assert_eq!((&ended["running"], &ended["exit_code"]), (&json!(false), &json!(130)));
}

fn commands_and_buffered_output_have_limits(world: &World) {
    let (_server, api) = serve(world, "--max-commands 1 --max-output 1K");
    let (sandbox, plain) = (api.create(json!({})), json!({ "command": "true" }));
    let streamed =
        sandbox.call("POST /exec/stream?format=raw", json!({ "command": "head -c 9M /dev/zero" }));
    assert_eq!(streamed.bytes.len(), 9 << 20);

    sandbox.call("POST /jobs", json!({ "command": "sleep 600", "id": "job" })).is(201);
    sandbox.call("POST /exec", &plain).fails(429, "limit", "already runs 1");
    api.create(json!({})).sh("true");
    sandbox.call("POST /commands/job/signal", "").is(204);
    wait_until("there is room", || sandbox.call("POST /exec", &plain).status == 200);
    sandbox.call("POST /exec", json!({ "command": "yes" })).fails(413, "limit", "1024 bytes");
}
