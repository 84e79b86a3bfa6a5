//! Sandboxes through stops, restarts, crashes, and company in one home.

use rustix::process::Signal;
use serde_json::json;

use super::{Api, serve};
use crate::{
    cases,
    harness::{Cases, Run, Server, World, process_exists, wait_until},
};

pub fn cases() -> Cases {
    cases![
        an_idle_sandbox_stops_unless_a_job_runs_and_a_request_starts_it,
        a_clean_stop_records_what_running_commands_changed,
        a_fork_starts_from_its_parent_and_outlives_it,
        the_users_own_sandboxes_stay_out_of_sight,
        two_servers_share_a_home,
        the_command_line_can_stop_and_use_a_served_sandbox,
        many_clients_at_once_get_no_errors_and_no_more_than_the_limit,
    ]
    .once()
    .and(cases![a_memory_sandbox_survives_a_killed_server_and_holds_up_no_other].once())
    .and(
        cases![
            a_sandbox_keeps_its_files_until_it_is_removed_and_then_leaves_nothing,
            a_killed_server_loses_no_id_and_no_finished_action,
        ]
        .on(&["local", "docker"]),
    )
}

fn a_sandbox_keeps_its_files_until_it_is_removed_and_then_leaves_nothing(world: &World) {
    let (mut server, api) = serve(world, "");
    let made = api.create(json!({ "name": "mine" }));
    api.call("POST /sandboxes", json!({ "name": "mine" })).fails(409, "conflict", "mine");
    let sandbox = api.sandbox("mine");
    sandbox.sh("echo 1 > a; echo 2 > ~/b");
    assert_eq!(sandbox.call("POST /stop", "").is(200).json()["state"], "stopped");
    assert_eq!(sandbox.state(), "stopped");
    assert_eq!(sandbox.sh("cat a ~/b"), "1\n2\n");
    assert_eq!((made.state(), api.ids()), (json!("running"), vec![made.id.clone()]));

    sandbox.call("DELETE ", "").is(204);
    made.call("DELETE ", "").fails(404, "not_found", &made.id);
    made.call("POST /exec", json!({ "command": "true" })).is(404);
    server.end(Signal::TERM).ok();
    for place in ["sandboxes", "running", "store/timelines", "cache", "workspaces"] {
        let left: Vec<_> =
            std::fs::read_dir(server.home.join(place)).into_iter().flatten().collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

fn an_idle_sandbox_stops_unless_a_job_runs_and_a_request_starts_it(world: &World) {
    let (_server, api) = serve(world, "--idle-timeout 1");
    let busy = api.create(json!({}));
    busy.sh("sleep 600 &");
    let idle = api.create(json!({ "idle_timeout": 3600 }));
    idle.sh("touch a");
    wait_until("it stops", || idle.state() == "stopped");
    assert_eq!(busy.state(), "running");
    assert_eq!(idle.sh("ls"), "a\n");
}

fn a_killed_server_loses_no_id_and_no_finished_action(world: &World) {
    let (mut server, api) = serve(world, "");
    let (sandbox, unused, sleep) =
        (api.create(json!({})), api.create(json!({})), world.long_sleep());
    let step = sandbox.exec(json!({ "command": "echo finished > a" }))["checkpoint"].take();
    let script = format!("rm a; echo cut short; {sleep}");
    let mut events = sandbox.events("POST /exec/stream", json!({ "command": script }));
    events.until("cut short");
    server.kill();
    wait_until("its processes have gone", || !process_exists(&sleep));

    server.restart();
    assert_eq!(api.ids(), [unused.id.clone(), sandbox.id.clone()]);
    unused.sh("true");
    assert_eq!(sandbox.sh("cat a"), "finished\n");
    assert_eq!(sandbox.call("POST /undo", "").is(200).json()["targets"][0]["id"], step);
    server.end(Signal::TERM).ok();
    assert_eq!(std::fs::read_dir(server.home.join("sandboxes")).unwrap().count(), 2);
}

fn a_clean_stop_records_what_running_commands_changed(world: &World) {
    let (mut server, api) = serve(world, "");
    let (sandbox, sleep) = (api.create(json!({})), world.long_sleep());
    sandbox.call("POST /jobs", json!({ "command": format!("touch a; {sleep}") })).is(201);
    let script = "until [ -e a ]; do sleep 0.01; done; echo ready; sleep 0.3; echo done";
    let mut events = sandbox.events("POST /exec/stream", json!({ "command": script }));
    events.until("ready");
    server.end(Signal::TERM).ok();
    events.until("done");
    assert_eq!(events.last().unwrap()["exit_code"], 0);
    assert!(!process_exists(&sleep));

    server.restart();
    let log = sandbox.call("GET /checkpoints?path=a", "").is(200).json();
    assert_eq!(log[0]["kind"], "action");
}

fn a_fork_starts_from_its_parent_and_outlives_it(world: &World) {
    let (_server, api) = serve(world, "--offer-driver memory");
    let parent = api.create(json!({ "env": { "A": "inherited" } }));
    let early = parent.exec(json!({ "command": "echo one > a" }))["checkpoint"].take();
    parent.sh("echo two > a");
    let fork =
        |body| api.sandbox(parent.call("POST /fork", body).is(201).json()["id"].as_str().unwrap());
    let (now, then) = (fork(json!({})), fork(json!({ "checkpoint": early, "driver": "memory" })));
    now.sh("echo three >> a");
    assert_eq!(parent.sh("cat a"), "two\n");
    parent.call("POST /fork", json!({ "checkpoint": "never" })).fails(404, "not_found", "never");

    parent.call("DELETE ", "").is(204);
    for (fork, expected) in [(now, "two\nthree\n"), (then, "one\n")] {
        fork.call("POST /stop", "").is(200);
        assert_eq!(fork.sh("pwd; echo $A; cat a"), format!("/workspace\ninherited\n{expected}"));
        fork.call("DELETE ", "").is(204);
    }
    assert!(api.ids().is_empty());
}

fn in_the_users_home(world: &World) -> Server {
    Server::start_with(world, "", |serve| _ = serve.env("SANDBAR_HOME", &world.state))
}

fn the_users_own_sandboxes_stay_out_of_sight(world: &World) {
    let own = world.create("--name own");
    let server = in_the_users_home(world);
    let api = Api::new(&server);
    let served = api.create(json!({}));
    assert_eq!(api.ids(), [served.id]);
    for wanted in [&own, "own", &own[..8], "sbx_"] {
        for line in ["GET ", "POST /exec", "POST /stop", "POST /fork", "DELETE "] {
            api.sandbox(wanted).call(line, "").fails(404, "not_found", "no sandbox");
        }
    }
    assert!(!api.call("POST /sandboxes", json!({ "name": "own" })).is(409).text().contains(&own));
    world.sh_in(&own, "true").ok();
}

fn two_servers_share_a_home(world: &World) {
    let ((mut first, one), (_second, other)) = (serve(world, ""), serve(world, ""));
    let here = one.create(json!({}));
    let there = other.sandbox(&here.id);
    here.sh("echo 1 >> a");
    there.sh("echo 2 >> a");
    there.call("POST /stop", "").is(200);
    here.sh("echo 3 >> a");
    there.sh("echo 4 >> a");
    first.end(Signal::TERM).ok();
    there.call("POST /undo", "").is(200);
    assert_eq!(there.sh("cat a"), "1\n2\n3\n");
    let mut check = world.sandbar(["checkpoint", "check", "--read-data"]);
    check.env("SANDBAR_HOME", &first.home).run().ok();
}

fn the_command_line_can_stop_and_use_a_served_sandbox(world: &World) {
    let server = in_the_users_home(world);
    let api = Api::new(&server);
    let sandbox = api.create(json!({}));
    world.sh_in(&sandbox.id, "echo 1 >> a").ok();
    world.run(&format!("sandbox stop {}", sandbox.id)).ok();
    world.sh_in(&sandbox.id, "echo 2 >> a").ok();
    assert_eq!(sandbox.sh("cat a"), "1\n2\n");
    world.run(&format!("sandbox rm {}", sandbox.id)).ok();
    sandbox.call("POST /exec", json!({ "command": "true" })).is(404);
}

fn many_clients_at_once_get_no_errors_and_no_more_than_the_limit(world: &World) {
    let (_server, api) = serve(world, "--max-sandboxes 8");
    let client = |number: usize| {
        let made = api.call("POST /sandboxes", "");
        if made.status != 201 {
            return drop(made.fails(429, "limit", "8 sandboxes"));
        }
        let sandbox = api.sandbox(made.json()["id"].as_str().unwrap());
        sandbox.sh(&format!("echo {number} > a"));
        sandbox.call("POST /stop", "").is(200);
        std::thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| assert_eq!(sandbox.sh("cat a"), format!("{number}\n")));
            }
        });
    };
    std::thread::scope(|threads| {
        (0..12).for_each(|number| _ = threads.spawn(move || client(number)))
    });
    let ids = api.ids();
    assert_eq!(ids.len(), 8);
    api.sandbox(&ids[0]).call("DELETE ", "").is(204);
    api.create(json!({}));
}

fn a_memory_sandbox_survives_a_killed_server_and_holds_up_no_other(world: &World) {
    let (mut server, api) = serve(world, "--offer-driver memory --spares 0 --max-pids 100");
    let sandbox = api.create(json!({ "driver": "memory" }));
    sandbox.sh("echo kept > a");
    // Its shell runs in the server's own process.
    for _ in 0..std::thread::available_parallelism().unwrap().get() {
        let spinning = api.create(json!({ "driver": "memory" }));
        spinning.call("POST /jobs", json!({ "command": "while :; do :; done" })).is(201);
    }
    assert_eq!(sandbox.sh("cat a"), "kept\n");
    server.kill();
    server.restart();
    assert_eq!(sandbox.sh("cat a"), "kept\n");
}
