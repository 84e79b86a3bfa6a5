//! What crosses the link, and how many times.

use std::process::Command;

use super::{Linked, noise};
use crate::{
    cases,
    harness::{Cases, Run, World, wait_until},
};

pub fn cases() -> Cases {
    cases![
        an_action_and_its_checkpoints_take_one_round_trip,
        an_upload_is_compressed_and_is_not_sent_back,
        a_restart_moves_no_file_that_both_sides_have,
        ignored_files_stay_here_and_what_a_command_makes_comes_back_exactly,
    ]
}

/// The server hears nothing after its first answer, and the client nothing before its last question.
fn in_one_round_trip(linked: &Linked, mut command: Command, end_of_answer: &str) {
    let connections = linked.proxy.state().connections;
    linked.proxy.set(|state| state.down.held = Some(Vec::new()));
    let running = command.start();
    wait_until("the server has answered", || linked.proxy.withholds(end_of_answer));
    linked.proxy.set(|state| (state.up.held, state.down.held) = (Some(Vec::new()), None));
    running.finish().ok();
    linked.proxy.set(|state| state.up.held = None);
    assert_eq!(linked.proxy.state().connections, connections);
}

fn an_action_and_its_checkpoints_take_one_round_trip(world: &World) {
    let linked = Linked::new(world);
    world.host("git init -q; echo old > file; echo gone > other; git add .; git commit -qm first");
    world.write("../note", "copied\n");
    let id = linked.create();

    let script = "echo new > file; rm other; mkdir made; seq 20000 > made/numbers; git add file";
    in_one_round_trip(&linked, linked.script_in(&id, script), "lingers");
    in_one_round_trip(&linked, linked.script_in(&id, "true"), "lingers");
    let copy = world.sandbar(["sandbox", "cp", "../note", &format!("{id}:note")]);
    in_one_round_trip(&linked, linked.aim(copy), "\"path\"");

    linked.run(&format!("apply --sandbox-id {id}")).ok();
    world
        .host("cat file note; tail -1 made/numbers; test ! -e other")
        .prints("new\ncopied\n20000\n");
}

fn an_upload_is_compressed_and_is_not_sent_back(world: &World) {
    let linked = Linked::new(world);
    let text = "a line of a program\n".repeat(500);
    (0..500)
        .for_each(|file| world.write(format!("src/{}/{file}", file % 20), format!("{file}{text}")));
    world.write("noise", noise(1 << 20));

    linked
        .script("", "cat src/*/* noise | cksum")
        .run()
        .ok()
        .prints(&world.host("cat src/*/* noise | cksum").stdout);

    let state = linked.proxy.state();
    assert!(state.up.bytes < 1200 << 10, "{} bytes went up", state.up.bytes);
    assert!(state.down.bytes < 50 << 10, "{} bytes came down", state.down.bytes);
}

fn a_restart_moves_no_file_that_both_sides_have(world: &World) {
    let mut linked = Linked::new(world);
    world.write("uploaded", noise(2 << 20));
    let id = linked.create();
    linked
        .script_in(&id, "head -c 300000 uploaded > small; tail -c 2000000 uploaded > large")
        .run()
        .ok();
    let sums = linked.script_in(&id, "cksum *").run().ok().stdout;

    for is_killed in [false, true] {
        if is_killed {
            linked.server.kill();
            linked.server.restart();
        }
        linked.run(&format!("sandbox stop {id}")).ok();
        linked.proxy.set(|state| (state.up.bytes, state.down.bytes) = (0, 0));

        linked.script_in(&id, "cksum *").run().ok().prints(&sums);

        let state = linked.proxy.state();
        assert!(state.up.bytes + state.down.bytes < 50 << 10, "{} came down", state.down.bytes);
    }
}

fn ignored_files_stay_here_and_what_a_command_makes_comes_back_exactly(world: &World) {
    let linked = Linked::new(world);
    world.host("git init -q; echo .env > .gitignore; echo secret > .env");
    let make = r#"mkdir -p many empty locked; seq 3000 | (cd many; split -l 1 -a 3); seq 900000 > large
        printf x > "$(printf 'odd\377\n name')"; ln -s nowhere link; mkfifo pipe; touch nothing
        echo in > locked/file; chmod 500 locked; chmod 751 large"#;

    linked.script("--apply", &format!("test ! -e .env || exit 1; {make}")).run().ok();

    world.host(&format!("mkdir ../expected; cd ../expected; {make}"));
    let (mut found, expected) = (world.snapshot(), World::snapshot_of(&world.top.join("expected")));
    found.retain(|path, _| !path.to_string_lossy().starts_with('.'));
    assert!(found == expected);
}
