//! Making, losing and attaching to a server's sandboxes, and where the token goes.

use std::process::Command;

use super::Linked;
use crate::{
    cases,
    harness::{Cases, Run, World, wait_until},
};

pub fn cases() -> Cases {
    cases![
        a_sandbox_that_the_server_lost_goes_on_from_its_last_finished_action,
        a_one_off_sandbox_and_a_removed_one_leave_nothing_on_the_server,
        a_one_off_sandbox_does_not_outlast_a_killed_server,
        a_one_off_sandbox_that_is_cut_off_keeps_the_work_that_was_to_be_applied,
        a_server_that_is_away_holds_up_only_its_own_removals_and_those_can_be_forced,
        an_attached_sandbox_keeps_its_files_and_jobs_and_is_never_stopped,
        the_token_and_passed_variables_are_stored_on_neither_side,
        another_token_is_not_sent_to_a_sandboxs_server_unasked,
        what_keeps_a_sandbox_from_starting_is_named_with_its_fix,
        the_servers_memory_driver_can_be_used,
        doctor_tries_the_server,
        a_server_with_tls_is_trusted_only_by_its_issuer,
    ]
    .needing(&["curl", "openssl"])
}

fn a_sandbox_that_the_server_lost_goes_on_from_its_last_finished_action(world: &World) {
    let linked = Linked::new(world);
    world.write("first", "1\n");
    let id = linked.create();
    linked.script_in(&id, "echo 2 > second").run().ok();
    linked.run(&format!("sandbox stop {id}")).ok();

    linked.ask("DELETE", &format!("/v1/sandboxes/{}", linked.hosted()[0]), "");

    linked.script_in(&id, "cat first second").run().ok().prints("1\n2\n").says("made anew");
    linked.run(&format!("undo --sandbox-id {id}")).ok();
    linked.script_in(&id, "ls").run().ok().prints("first\n");
}

fn a_one_off_sandbox_and_a_removed_one_leave_nothing_on_the_server(world: &World) {
    let linked = Linked::new(world);
    linked.script("", "pwd").run().ok().prints("/workspace\n");
    assert_eq!(linked.hosted().len(), 0);

    let id = linked.create();
    assert_eq!(linked.hosted().len(), 1);
    linked.run(&format!("sandbox rm {id}")).ok();
    assert_eq!(linked.hosted().len(), 0);
}

fn a_one_off_sandbox_that_is_cut_off_keeps_the_work_that_was_to_be_applied(world: &World) {
    let mut linked = Linked { lease: "2", ..Linked::new(world) };
    let script = format!("echo work > file; {}", world.long_sleep());
    let running = linked.script("--apply", &script).start();
    wait_until("a step is recorded", || linked.run("sandbox list").stdout.contains("unapplied"));

    linked.server.kill();

    let ran = running.finish().exits(125).says("the work so far is kept");
    let advice = ran.stderr.lines().find_map(|line| line.split_once("with: sandbar "));
    linked.run(advice.unwrap().1).ok();
    assert_eq!(world.read("file"), "work\n");
}

fn a_server_that_is_away_holds_up_only_its_own_removals_and_those_can_be_forced(world: &World) {
    let mut linked = Linked::new(world);
    let near = || world.run("sandbox create --sandbox-driver memory").ok().line();
    let [older, far, newer] = [near(), linked.create(), near()];
    linked.run(&format!("sandbox stop {older} {far} {newer}")).ok();
    linked.server.kill();

    linked.run("sandbox prune").fails().says(&format!("cannot remove {far}"));
    assert_eq!(linked.run("sandbox list").stdout.matches("sbx_").count(), 1);
    linked.run(&format!("sandbox rm {far}")).fails().says("rm --force");
    linked.run(&format!("sandbox rm --force {far}")).ok().says("is left behind");
}

fn a_one_off_sandbox_does_not_outlast_a_killed_server(world: &World) {
    let mut linked = Linked::new(world);
    let running = linked.script("", &format!("echo begun; {}", world.long_sleep())).start();
    running.wait_for("begun");

    linked.server.kill();
    drop(running);
    linked.server.restart();

    assert_eq!(linked.hosted().len(), 0);
}

fn an_attached_sandbox_keeps_its_files_and_jobs_and_is_never_stopped(world: &World) {
    let linked = Linked::new(world);
    world.write("mine", "");
    linked.ask("POST", "/v1/sandboxes", r#"{"name": "theirs"}"#);
    let exec = |script: &str| {
        let command = serde_json::json!({ "command": script }).to_string();
        linked.ask("POST", "/v1/sandboxes/theirs/exec", &command).json()["stdout"].clone()
    };
    exec(&format!("echo 1 > old; {} > /dev/null 2>&1 & echo $! > /tmp/job", world.long_sleep()));

    let id = linked.run("sandbox create --sandbox-provider-id theirs").ok().line();
    linked.script_in(&id, "ls; echo 2 > new").run().ok().prints("old\n");
    exec("echo 3 > meanwhile");
    linked.script_in(&id, "rm old").run().ok();
    linked.run(&format!("undo --sandbox-id {id}")).ok();
    linked.run(&format!("sandbox rm --force {id}")).ok();

    assert_eq!(exec("kill -0 $(cat /tmp/job) && cat old new meanwhile"), "1\n2\n3\n");
}

fn the_token_and_passed_variables_are_stored_on_neither_side(world: &World) {
    let linked = Linked::new(world);
    let mut create = linked.aim(world.sandbar(["sandbox", "create", "--env", "KEY"]));
    let id = create.env("KEY", "a-passed-secret").run().ok().line();

    let ran = linked.script_in(&id, "echo $KEY ${SANDBAR_TOKEN-none}").run();

    ran.ok().prints("a-passed-secret none\n");
    let mut grep = world.command("grep");
    grep.args(["-rlD", "skip", "-e", "a-passed-secret", "-e", &linked.server.token]);
    grep.args([&world.state, &linked.server.home]).run().prints("");
}

fn another_token_is_not_sent_to_a_sandboxs_server_unasked(world: &World) {
    let linked = Linked::new(world);
    let id = linked.create();
    linked.run(&format!("sandbox stop {id}")).ok();
    let connections = linked.proxy.state().connections;
    let with_another = |mut command: Command| command.env("SANDBAR_TOKEN", "for-another").run();

    with_another(world.script(&format!("--sandbox-id {id}"), "true")).exits(125).says("not sent");
    with_another(world.sandbar(["sandbox", "rm", &id])).fails().says("not sent");

    assert_eq!(linked.proxy.state().connections, connections);
    with_another(linked.script_in(&id, "true")).exits(125).says("refuses the token");
}

fn what_keeps_a_sandbox_from_starting_is_named_with_its_fix(world: &World) {
    let linked = Linked::new(world);
    let exec = |flags| linked.script(flags, "true");
    exec("").env_remove("SANDBAR_REMOTE").run().exits(2).says("--remote URL");
    exec("").env_remove("SANDBAR_TOKEN").run().exits(125).says("set SANDBAR_TOKEN");
    exec("--remote-driver nonesuch").run().exits(125).says("nonesuch");
    exec("--sandbox-provider-id nonesuch").run().exits(125).says("no sandbox");
    linked.proxy.set(|state| state.is_down = true);
    exec("").run().exits(125).says("cannot reach").says("sandbar serve");
    assert_eq!(linked.run("sandbox list --json").ok().json(), serde_json::json!([]));
}

fn the_servers_memory_driver_can_be_used(world: &World) {
    let linked = Linked::with(world, "--offer-driver memory");
    world.write("file", "old\n");

    linked.script("--remote-driver memory --apply", "echo new >> file").run().ok();

    assert_eq!(world.read("file"), "old\nnew\n");
}

fn doctor_tries_the_server(world: &World) {
    let linked = Linked::new(world);
    let found = linked.run("doctor --json").ok().json();
    let remote = found.as_array().unwrap().iter().find(|it| it["driver"] == "remote").unwrap();
    assert!(remote["works"] == true && remote["detail"].as_str().unwrap().contains(&linked.url()));
}

fn a_server_with_tls_is_trusted_only_by_its_issuer(world: &World) {
    let keys = super::certificates(world);
    let flags = format!("--tls-cert {0}/cert.pem --tls-key {0}/key.pem", keys.display());
    let server = crate::harness::Server::start(world, &flags);
    let mut exec =
        world.script(&format!("--sandbox-driver remote --remote {}", server.url), "echo hi");

    exec.env("SANDBAR_TOKEN", &server.token).run().exits(125).says("SSL_CERT_FILE");

    exec.env("SSL_CERT_FILE", keys.join("ca.pem")).run().ok().prints("hi\n");
}
