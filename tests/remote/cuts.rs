//! A link that is cut, stalls or is slow, and a server that is killed.

use std::time::Duration;

use rustix::process::Signal;

use super::{Linked, noise};
use crate::{
    cases,
    harness::{Cases, Run, World, process_exists, wait_until},
};

pub fn cases() -> Cases {
    cases![
        a_command_runs_once_and_loses_no_byte_in_or_out_however_often_the_link_is_cut,
        output_past_what_the_guest_keeps_waits_for_the_link_to_come_back,
        a_stalled_link_is_noticed_and_replaced,
        a_lost_reply_loses_neither_the_exit_nor_the_changes,
        an_upload_and_an_undo_get_through_a_slow_link_that_keeps_breaking,
        retries_end_with_the_lease_and_the_sandbox_goes_on_later,
        a_server_killed_in_mid_action_loses_no_finished_action,
        a_killed_clients_one_off_sandbox_goes_when_the_lease_is_over,
    ]
    .needing(&["curl"])
}

fn a_command_runs_once_and_loses_no_byte_in_or_out_however_often_the_link_is_cut(world: &World) {
    let (linked, input) = (Linked::new(world), noise(3 << 20));
    linked.proxy.set(|state| state.cut_after = Some(700_001));

    let ran = linked.script("--apply", "echo ran >> count; tee copy").run_with(&input);

    let ran = ran.ok().says("lost the connection").says("again");
    assert!(ran.bytes == input && std::fs::read(world.project.join("copy")).unwrap() == input);
    assert_eq!(world.read("count"), "ran\n");
    assert!(linked.proxy.state().connections > 4);
}

fn output_past_what_the_guest_keeps_waits_for_the_link_to_come_back(world: &World) {
    let linked = Linked::new(world);
    let id = linked.create();
    let script =
        "echo begun; until [ -e /tmp/go ]; do sleep 0.01; done; touch /tmp/went; seq 3000000";
    let running = linked.script_in(&id, script).start();
    running.wait_for("begun");

    linked.proxy.set(|state| state.is_down = true);
    linked.proxy.cut();
    let exec = format!("/v1/sandboxes/{}/exec", linked.hosted()[0]);
    let go = r#"{"command": "touch /tmp/go; until [ -e /tmp/went ]; do sleep 0.01; done"}"#;
    linked.ask("POST", &exec, go);
    linked.proxy.set(|state| state.is_down = false);

    assert!(running.finish().ok().stdout == world.host("echo begun; seq 3000000").stdout);
}

fn a_stalled_link_is_noticed_and_replaced(world: &World) {
    let linked = Linked { lease: "15", ..Linked::new(world) };
    let id = linked.create();

    linked.proxy.stall();

    let ran = linked.script_in(&id, "echo ran >> count; cat count").run();
    ran.ok().prints("ran\n").says("lost the connection");
}

fn a_lost_reply_loses_neither_the_exit_nor_the_changes(world: &World) {
    let linked = Linked::new(world);
    let id = linked.create();
    linked.proxy.set(|state| state.down.held = Some(Vec::new()));
    let running = linked.script_in(&id, "echo ran >> count; exit 7").start();
    wait_until("the server has answered", || linked.proxy.withholds("\"code\":7"));

    linked.proxy.cut();

    running.finish().exits(7);
    linked.run(&format!("apply --sandbox-id {id}")).ok();
    assert_eq!(world.read("count"), "ran\n");
}

fn an_upload_and_an_undo_get_through_a_slow_link_that_keeps_breaking(world: &World) {
    let linked = Linked::new(world);
    (0..40).for_each(|file| world.write(format!("data/{file}"), noise(30_000 + file)));
    let sums = world.host("cksum data/*").stdout;
    linked.proxy.set(|it| (it.cut_after, it.delay) = (Some(400_001), Duration::from_millis(10)));
    let id = linked.create();

    linked.script_in(&id, "rm -r data").run().ok();
    linked.run(&format!("undo --sandbox-id {id}")).ok();

    linked.script_in(&id, "cksum data/*").run().ok().prints(&sums);
}

fn retries_end_with_the_lease_and_the_sandbox_goes_on_later(world: &World) {
    let mut linked = Linked { lease: "4", ..Linked::new(world) };
    let (id, sleep) = (linked.create(), world.long_sleep());
    linked.script_in(&id, "echo kept > done").run().ok();
    let running = linked.script_in(&id, &format!("echo begun; {sleep}")).start();
    running.wait_for("begun");

    linked.proxy.set(|state| state.is_down = true);
    linked.proxy.cut();

    running.finish().exits(125).says("trying again for 4 s").says("did not come back");
    wait_until("the server ends the command", || !process_exists(&sleep));
    linked.proxy.set(|state| state.is_down = false);
    linked.lease = "60";
    linked.script_in(&id, "cat done").run().ok().prints("kept\n");
}

fn a_server_killed_in_mid_action_loses_no_finished_action(world: &World) {
    let mut linked = Linked::new(world);
    let id = linked.create();
    linked.script_in(&id, "echo one > finished; echo mine > ~/note").run().ok();
    let script = format!("echo half > finished; echo begun; {}", world.long_sleep());
    let running = linked.script_in(&id, &script).start();
    running.wait_for("begun");

    linked.server.kill();
    running.wait_for("lost the connection");
    linked.server.restart();

    running.finish().exits(125).says("last finished action");
    linked.script_in(&id, "cat finished ~/note").run().ok().prints("one\nmine\n");
}

fn a_killed_clients_one_off_sandbox_goes_when_the_lease_is_over(world: &World) {
    let (linked, sleep) = (Linked { lease: "4", ..Linked::new(world) }, world.long_sleep());
    let running = linked.script("", &format!("echo begun; {sleep}")).start();
    running.wait_for("begun");
    assert_eq!(linked.hosted().len(), 1);

    running.signal(Signal::KILL);

    wait_until("the server removes it", || linked.hosted().is_empty());
    assert!(!process_exists(&sleep));
}
