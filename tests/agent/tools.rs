//! What the tools do in a real sandbox, and what the model is told.

use serde_json::json;

use super::{assert_has, calls, edit, run, say, serve, shell, told};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        edits_keep_each_files_form_and_apply_in_order,
        file_tools_reach_no_further_than_a_command
    ]
    .and(cases![no_command_can_hang_or_flood_the_run].caller_only())
    .and(
        cases![paths_and_commands_start_where_the_user_is, a_file_past_the_limit_is_refused].once(),
    )
}

fn edits_keep_each_files_form_and_apply_in_order(world: &World) {
    world.write("windows.txt", b"\xef\xbb\xbfone\r\ntwo\r\n");
    world.write("latin.txt", b"caf\xe9\tau lait");
    world.host("chmod 755 latin.txt; ln -s latin.txt link");
    let big = "a line of a big file\n".repeat(20_000);
    let model = serve([
        calls([
            ("read_file", json!({"path": "windows.txt"})),
            edit("windows.txt", "one\ntwo", "1\n2\n3"),
            edit("windows.txt", "3", "three"),
            edit("windows.txt", "absent", "x"),
            edit("link", "café", "thé"),
            ("write_file", json!({"path": "new dir/big.txt", "content": big})),
            ("read_file", json!({"path": "new dir/big.txt", "offset": 2, "limit": 1})),
        ]),
        say("Done."),
    ]);
    run(world, &model, "edit").run().ok();

    assert_eq!(world.read("windows.txt"), "\u{feff}1\r\n2\r\nthree\r\n");
    assert_eq!(
        world.snapshot()[std::path::Path::new("latin.txt")],
        (0o100_755, b"th\xe9\tau lait".to_vec())
    );
    assert!(world.project.join("link").is_symlink() && world.read("new dir/big.txt") == big);
    let told = told(&model);
    assert_has(&told[0], "one\ntwo\n[saved with a byte order mark and CRLF");
    assert_has(&told[3], "`old` is not in the file");
    assert_has(&told[4], "modified latin.txt");
    assert_has(&told[5], "added new dir/big.txt");
    assert_eq!(told[6], "a line of a big file\n[lines 2 to 2 of 20000: go on with `offset` 3]");
}

fn file_tools_reach_no_further_than_a_command(world: &World) {
    let canary = world.home.join("canary");
    world.write(&canary, "canary-content");
    world.host("ln -s ~/canary link; mkfifo pipe");
    let read = |path| ("read_file", json!({"path": path}));
    let model = serve([
        calls([
            read(canary.to_str().unwrap()),
            read("link"),
            read("pipe"),
            ("write_file", json!({"path": canary, "content": "changed"})),
            ("write_file", json!({"path": "~/file", "content": ""})),
            ("shell", json!({"command": "env"})),
        ]),
        say("Done."),
    ]);
    run(world, &model, "look").run().ok();
    let told = told(&model);
    told[..3].iter().for_each(|result| assert_has(result, "cannot read"));
    assert!(!told[5].contains(crate::scripted_model::KEY), "the key is in the sandbox");
    assert!(world.read(&canary) == "canary-content" && !world.exists("~"));
}

fn no_command_can_hang_or_flood_the_run(world: &World) {
    let hang =
        ("shell", json!({"command": format!("echo so far; {}", world.long_sleep()), "timeout": 1}));
    let model = serve([
        shell("seq 2000000"),
        shell(r"printf '\033[31mred\033[0m \377 \000\n' >&2"),
        shell("read answer || echo no input"),
        shell("echo 'open quote"),
        shell("set -e; cd /; exit 3"),
        calls([hang]),
        shell(&format!("# {}\npwd", "long ".repeat(50_000))),
        say("Done."),
    ]);
    run(world, &model, "try").run().ok();
    let told = told(&model);
    assert!(told[0].starts_with("1\n2\n") && told[0].len() < 31_000);
    assert_has(&told[0], "bytes left out");
    assert_has(&told[0], "\n2000000\n[exit 0]");
    assert_eq!(told[1..3], ["red \u{fffd} \u{2400}\n[exit 0]", "no input\n[exit 0]"]);
    assert_has(&told[3], "[exit 2]");
    assert_eq!(told[4], "[exit 3]");
    assert_has(&told[5], "so far\n[timed out]");
    assert_eq!(told[6], format!("{}\n[exit 0]", world.project.display()));
}

fn paths_and_commands_start_where_the_user_is(world: &World) {
    world.host("mkdir .sandbar sub");
    let write = ("write_file", json!({"path": "here", "content": "x"}));
    let model = serve([
        calls([write]),
        shell("ls"),
        shell("rm -r ../sub"),
        shell("touch astray"),
        shell("pwd"),
        say("Done."),
    ]);
    run(world, &model, "-C sub go").run().ok().says("undo --turn --sandbox-id sbx_");
    let told = told(&model);
    assert_has(&told[0], "added sub/here");
    assert_eq!(told[1], "here\n[exit 0]");
    assert_has(&told[3], "nothing was run");
    assert_eq!(told[4], format!("{}\n[exit 0]", world.project.display()));
}

fn a_file_past_the_limit_is_refused(world: &World) {
    let model = serve([
        shell("truncate -s 1T /tmp/huge"),
        calls([edit("/tmp/huge", "a", "b")]),
        say("Done."),
    ]);
    run(world, &model, "go").run().ok();
    assert_has(&told(&model)[1], "larger than 32 MiB");
}
