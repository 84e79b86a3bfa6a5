//! Files, history and ports.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use serde_json::json;

use super::serve;
use crate::{
    cases,
    harness::{Cases, World, wait_until},
};

pub fn cases() -> Cases {
    cases![
        files_are_written_read_listed_and_searched,
        an_archive_carries_a_directory_between_sandboxes,
        an_upload_past_the_limit_is_refused,
        an_upload_that_breaks_off_leaves_the_old_file,
        history_is_listed_compared_undone_redone_and_restored,
    ]
    .and(cases![a_server_inside_is_reached_and_never_sees_the_token].needing(&["python3"]))
    .once()
}

fn files_are_written_read_listed_and_searched(world: &World) {
    let (_server, api) = serve(world, "");
    let (sandbox, bytes) = (api.create(json!({})), b"\xef\xbb\xbfone\r\n\0\xff".as_slice());
    let written =
        api.send(sandbox.request("PUT /files?path=a+b/caf%C3%A9").body(bytes)).is(200).json();
    assert!(written["path"] == "a b/café" && written["checkpoint"].is_string(), "{written}");
    assert_eq!(sandbox.call("GET /files?path=/workspace/a%20b/café", "").bytes, bytes);
    sandbox.call("GET /files?path=gone", "").fails(404, "not_found", "gone");
    sandbox.call("GET /files?path=a+b", "").fails(409, "io", "directory");
    sandbox.call("PUT /files?path=/usr/planted", "").fails(403, "denied", "planted");

    sandbox.call("PUT /files?path=notes.txt", "first\nsecond\n").is(200);
    assert_eq!(
        sandbox.call("GET /search?depth=1", "").is(200).json()["hits"],
        json!([{ "path": "a b", "is_directory": true }, { "path": "notes.txt", "is_directory": false }]),
    );
    assert_eq!(
        sandbox.call("GET /search?pattern=SEC&ignore_case=true", "").is(200).json()["hits"],
        json!([{ "path": "notes.txt", "is_directory": false, "line": 2, "text": "second" }]),
    );
}

fn an_archive_carries_a_directory_between_sandboxes(world: &World) {
    let (_server, api) = serve(world, "");
    let (one, other) = (api.create(json!({})), api.create(json!({})));
    one.sh("mkdir -p src/deep; echo text > src/deep/file; ln -s deep src/link");
    let archive = one.call("GET /archive?path=src", "").is(200).bytes;
    api.send(other.request("PUT /archive?path=.").body(archive)).is(200);
    assert_eq!(other.sh("cat src/link/file"), "text\n");

    world.write("a", "1");
    world.write("b/c", "2");
    let put = |path: &str, words: &str| {
        let archive = world.host(&format!("tar -c {words}")).bytes;
        api.send(other.request(&format!("PUT /archive?path={path}")).body(archive))
    };
    for place in [".", "new"] {
        assert!(put(place, ".").is(200).json()["checkpoint"].is_string());
        assert_eq!(other.sh(&format!("cd {place}; cat a b/c")), "12");
    }
    put("src", "a b").fails(400, "usage", "tar -C");
    put("src", "-z .").fails(400, "usage", "decompress");
}

fn an_upload_past_the_limit_is_refused(world: &World) {
    let (_server, api) = serve(world, "--max-upload 1K");
    let sandbox = api.create(json!({}));
    sandbox.call("PUT /files?path=a", "x".repeat(1024)).is(200);
    sandbox.call("PUT /files?path=a", "y".repeat(1025)).fails(413, "limit", "1024");
    assert_eq!(sandbox.sh("tr -d x < a; wc -c < a"), "1024\n");
    let pieces = futures::stream::iter([0, 1].map(|_| std::io::Result::Ok(vec![0; 1000])));
    let chunked = sandbox.request("PUT /files?path=b").body(reqwest::Body::wrap_stream(pieces));
    api.send(chunked).fails(413, "limit", "1024");
}

fn an_upload_that_breaks_off_leaves_the_old_file(world: &World) {
    let (_server, api) = serve(world, "--max-upload 3M");
    let sandbox = api.create(json!({}));
    sandbox.sh("echo old > a; chmod 640 a; ln a hard; ln -s a link");
    for path in ["link", "new/file"] {
        let pieces = futures::stream::iter([0; 4].map(|_| std::io::Result::Ok(vec![0; 800_000])));
        let put = sandbox.request(&format!("PUT /files?path={path}"));
        api.send(put.body(reqwest::Body::wrap_stream(pieces))).fails(413, "limit", "bytes");
    }
    assert_eq!(sandbox.sh("head -c 9 a; ls -A"), "old\na\nhard\nlink\n");

    sandbox.call("PUT /files?path=link", "x".repeat(1 << 20)).is(200);
    assert_eq!(sandbox.sh("stat -c '%a %h %s' hard; tr -d x < a"), "640 2 1048576\n");
}

fn history_is_listed_compared_undone_redone_and_restored(world: &World) {
    let (_server, api) = serve(world, "");
    let sandbox = api.create(json!({}));
    sandbox.call("POST /undo", "").fails(409, "nothing_to_do", "undo");
    sandbox.sh("echo one > a");
    sandbox.call("POST /checkpoints", json!({ "name": "good" })).is(201);
    let step = sandbox.exec(json!({ "command": "echo two > a; touch b" }))["checkpoint"].take();

    let log = sandbox.call("GET /checkpoints?limit=2", "").is(200).json();
    assert_eq!((&log[0]["id"], &log[1]["label"]), (&step, &json!("good")));
    let entry = sandbox.call(&format!("GET /checkpoints/{}", step.as_str().unwrap()), "").json();
    assert_eq!(entry["files"][1], json!({ "path": "b", "kind": "added" }));
    let diff = sandbox.call("GET /diff?from=good&path=a", "").is(200).json();
    assert_eq!(
        (&diff[0]["kind"], &diff[0]["added"], &diff[1]),
        (&json!("modified"), &json!(1), &json!(null))
    );
    assert!(sandbox.call("GET /patch", "").is(200).text().contains("-one\n+two\n"));

    for (line, body, after) in [
        ("POST /undo", json!({ "dry_run": true }), "two\na\nb\n"),
        ("POST /undo", json!({}), "one\na\n"),
        ("POST /redo", json!({}), "two\na\nb\n"),
        (
            "POST /restore",
            json!({ "checkpoint": "good", "paths": ["/workspace/a"] }),
            "one\na\nb\n",
        ),
    ] {
        sandbox.call(line, body).is(200);
        assert_eq!(sandbox.sh("cat a; ls"), after, "{line}");
    }
    sandbox.call("GET /checkpoints/bad", "").fails(404, "not_found", "bad");
    api.create(json!({ "checkpoints": false })).call("POST /undo", "").fails(
        409,
        "conflict",
        "no checkpoints",
    );
}

const ECHO: &str = r#"
import http.server

class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: shout\r\n\r\n")
        self.wfile.write(self.rfile.readline().upper())

    def do_PATCH(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(f"HTTP/1.0 418 Tea\r\nX-Inside: yes\r\n\r\n{self.path}\n{self.headers}".encode() + body)
        self.close_connection = True

http.server.HTTPServer(("127.0.0.1", 8000), Echo).serve_forever()
"#;

fn a_server_inside_is_reached_and_never_sees_the_token(world: &World) {
    let (server, api) = serve(world, "");
    let sandbox = api.create(json!({}));
    sandbox.call("GET /ports/8000/", "").fails(409, "io", "port 8000");
    sandbox.call("POST /jobs", json!({ "command": ["python3", "-c", ECHO] })).is(201);
    let patch = || sandbox.request("PATCH /ports/8000/a/b%2Fc?d=e").body("sent");
    wait_until("it listens", || api.send(patch()).status != 409);
    let answer = api.send(patch()).is(418);
    let seen = answer.text();
    assert!(seen.starts_with("/a/b%2Fc?d=e\n") && seen.ends_with("sent"), "{seen}");
    assert!(answer.headers["x-inside"] == "yes" && !seen.contains(&server.token), "{seen}");
    let seen = api.send(patch().header("Sandbox-Authorization", "Basic abc")).text();
    assert!(seen.contains("\nauthorization: Basic abc"), "{seen}");

    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let head =
        format!("Authorization: Bearer {}\r\nConnection: upgrade\r\nUpgrade: shout", server.token);
    write!(
        socket,
        "GET /v1/sandboxes/{}/ports/8000 HTTP/1.1\r\nHost: x\r\n{head}\r\n\r\n",
        sandbox.id
    )
    .unwrap();
    let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("101"));
    lines.find(String::is_empty);
    socket.write_all(b"hello\n").unwrap();
    assert_eq!(lines.next().unwrap(), "HELLO");
}
