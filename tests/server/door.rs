//! The way in: the token, TLS, the shape of errors, and what the operator can watch.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::serve;
use crate::{
    cases,
    harness::{Cases, Run, Server, World},
};

pub fn cases() -> Cases {
    cases![
        no_route_answers_without_the_token,
        a_token_that_is_made_is_private_lasts_and_is_never_logged,
        another_address_than_the_loopback_needs_tls_or_a_flag,
        every_refusal_is_json_with_a_fitting_status,
        a_connection_that_never_shows_the_token_is_closed,
        metrics_and_the_log_tell_of_routes_and_not_of_what_clients_typed,
        a_log_that_nobody_reads_holds_up_no_request,
    ]
    .and(cases![both_versions_of_http_work_with_and_without_tls].needing(&["curl", "openssl"]))
    .once()
}

fn no_route_answers_without_the_token(world: &World) {
    let (server, mut api) = serve(world, "");
    let id = api.create(json!({})).id;
    let document = api.call("GET /openapi.json", "").is(200).json();
    let mut lines = vec![format!("GET /sandboxes/{id}/link"), "GET /nothing".into()];
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.trim_start_matches("/v1").replace("{id}", &id).replace("{port}", "80");
        let methods = methods.as_object().unwrap().keys().filter(|method| *method != "head");
        lines.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    assert!(lines.len() > 30);
    for wrong in [String::new(), server.token[1..].into(), format!("{}x", server.token)] {
        api.token = wrong;
        for line in &lines {
            let answer = api.call(line, "").fails(401, "denied", "Bearer");
            assert_eq!(answer.headers["www-authenticate"], "Bearer");
        }
    }
    api.token = server.token.clone();
    assert_eq!(api.ids(), [id]);
}

fn a_token_that_is_made_is_private_lasts_and_is_never_logged(world: &World) {
    let mut server = Server::start_with(world, "", |serve| _ = serve.env_remove("SANDBAR_TOKEN"));
    let file = server.home.join("server-token");
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    server.token = world.read(&file).trim().into();
    assert!(server.token.len() > 40);
    let api = super::Api::new(&server);
    api.call("GET /health", "").is(200);
    let ended = server.end(Signal::TERM).ok().says(file.to_str().unwrap());
    assert!(!ended.stderr.contains(&server.token) && !ended.stdout.contains(&server.token));

    world.write(&file, format!("\u{feff}{}\r\n", server.token));
    server.restart();
    api.call("GET /health", "").is(200);

    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let mut again = world.sandbar(["serve", "--port", "0"]);
    again.env("SANDBAR_HOME", &server.home).run().exits(1).says("other users can read");
}

fn another_address_than_the_loopback_needs_tls_or_a_flag(world: &World) {
    world.run("serve --port 0 --host 0.0.0.0").exits(2).prints("").says("--tls-cert");
    world.run("serve --port 0 --tls-cert cert.pem").exits(2).says("--tls-key");
    world.run("serve --port 0 --tls-cert cert.pem --tls-key key.pem").exits(2).says("cert.pem");
    // No machine has this address, so the flag shows only in how far the server gets.
    world.run("serve --host 192.0.2.1 --plain-http").exits(1).says("cannot listen on 192.0.2.1");
}

fn both_versions_of_http_work_with_and_without_tls(world: &World) {
    world.host(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
         -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem",
    );
    let project = world.project.display();
    let tls = format!("--tls-cert {project}/cert.pem --tls-key {project}/key.pem");
    for (flags, scheme, second) in
        [("", "http:", "--http2-prior-knowledge"), (&tls, "https:", "--http2")]
    {
        let server = Server::start(world, &format!("--spares 0 {flags}"));
        assert!(server.url.starts_with(scheme));
        for (flag, version) in [("--http1.1", "1.1"), (second, "2")] {
            let Server { url, token, .. } = &server;
            let curl = format!("curl -sSf {flag} --cacert cert.pem -w ' %{{http_version}}'");
            world
                .host(&format!("{curl} -H 'Authorization: Bearer {token}' {url}/v1/sandboxes"))
                .prints(&format!("[] {version}"));
        }
    }
}

fn every_refusal_is_json_with_a_fitting_status(world: &World) {
    let (_server, api) = serve(world, "");
    api.call("GET /nothing", "").fails(404, "not_found", "openapi.json");
    let answer = api.call("PUT /sandboxes", "").fails(405, "usage", "PUT");
    assert!(answer.headers["allow"].to_str().unwrap().contains("POST"));
    api.call("POST /sandboxes/sbx_000000000000/exec", "{}").fails(404, "not_found", "sbx_0");
    api.call("GET /sandboxes/%ff", "").fails(400, "usage", "UTF-8");
    for (body, words) in [
        ("{", "EOF"),
        ("[]", "object"),
        (r#"{"drivr": "local"}"#, "drivr"),
        (r#"{"env": {"A=B": ""}}"#, "A=B"),
        (r#"{"memory": 512}"#, "bytes"),
        (r#"{"name": "a b"}"#, "name"),
    ] {
        api.call("POST /sandboxes", body).fails(400, "usage", words);
    }
    assert!(api.ids().is_empty());

    let sandbox = api.create(json!({}));
    for (body, words) in [
        (json!({}), "command"),
        (json!({ "command": [] }), "one or more words"),
        (json!({ "command": "a\0b" }), "NUL"),
        (json!({ "command": "true", "timeout": -1 }), "timeout"),
        (json!({ "command": "true", "id": "../x" }), "not an id"),
    ] {
        sandbox.call("POST /exec", body).fails(400, "usage", words);
    }
    sandbox.call("POST /exec", json!({ "command": "true", "cwd": "gone" })).fails(
        404,
        "not_found",
        "gone",
    );
    sandbox.call("GET /files", "").fails(400, "usage", "path");
    sandbox.call("GET /commands/x/output?offset=a", "").fails(400, "usage", "offset");
    sandbox.call("GET /ports/70000/", "").fails(400, "usage", "70000");
    sandbox.call("POST /undo", json!({ "dryrun": true })).fails(400, "usage", "dry_run");
}

fn a_connection_that_never_shows_the_token_is_closed(world: &World) {
    let server = Server::start(world, "--spares 0");
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    socket.write_all(b"GET /v1/health HTTP/1.1\r\nHo").unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
}

fn metrics_and_the_log_tell_of_routes_and_not_of_what_clients_typed(world: &World) {
    let (mut server, api) = serve(world, "");
    let sandbox = api.create(json!({ "env": { "KEY": "typed" } }));
    sandbox.call("POST /jobs", json!({ "command": "sleep 600 # typed" })).is(201);
    sandbox.call("GET /files?path=typed", "").is(404);
    api.call("TYPED /typed", "").is(404);
    let metrics = api.call("GET /metrics", "").is(200).text();
    for line in [
        r#"sandbar_requests_total{method="POST",route="/v1/sandboxes/{id}/jobs",status="201"} 1"#,
        "sandbar_sandboxes_running 1",
        "sandbar_commands_running 1",
    ] {
        assert!(metrics.lines().any(|it| it == line), "no {line} in {metrics}");
    }
    assert!(!metrics.to_lowercase().contains("typed") && !metrics.contains(&sandbox.id));

    let log = server.end(Signal::INT).ok().stderr;
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let is_the_job = |it: &Value| it["sandbox"] == sandbox.id && it["status"] == 201;
    assert!(events.iter().any(is_the_job) && !log.contains("typed"), "{log}");
    assert_eq!(events.last().unwrap()["message"], "stopped");
}

fn a_log_that_nobody_reads_holds_up_no_request(world: &World) {
    // The program's stderr is a full pipe from the start.
    world.host("mkfifo log");
    let script = format!(
        "exec 2<>log; timeout 0.2 cat /dev/zero >&2; exec {} serve --port 0 --spares 0",
        world.binary.display()
    );
    let server = world.command("sh").args(["-c", &script]).env("SANDBAR_TOKEN", "t").start();
    server.wait_for("\n");
    let address = server.stdout.text().trim().replace("http://", "");
    let (mut socket, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    socket.write_all(b"GET /v1/health HTTP/1.0\r\nAuthorization: Bearer t\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("200 OK"), "{answer}");
    server.signal(Signal::TERM);
    server.finish().ok();
}
