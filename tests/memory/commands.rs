//! Commands in an interpreter: their streams, their ends, and a prompt.

use std::{process::Stdio, time::Duration};

use futures::TryStreamExt;
use sandbar::{Action, Command, Control, Ending, Output, collect};

use super::{block_on, run, start, text};
use crate::{
    cases,
    harness::{Cases, Run, Terminal, World, wait_until},
};

pub fn cases() -> Cases {
    cases![
        a_missing_program_names_the_way_on,
        arguments_stay_text,
        nothing_but_files_passes_from_one_command_to_the_next,
        any_endless_loop_can_be_ended_while_others_run,
        deep_recursion_fails_only_its_command,
        merged_output_stays_in_order,
        only_a_command_that_reads_its_stdin_waits_for_it,
        a_background_job_outlives_its_command,
        a_shell_keeps_its_state_and_survives_ctrl_c,
    ]
}

fn a_missing_program_names_the_way_on(world: &World) {
    world.host(
        "printf '#!/usr/bin/env python3\\ntouch ran\\n' > tool.py; cp /bin/true .; chmod +x *",
    );
    let sandbox = world.create("");
    let way_on = format!("sandbar sandbox fork {sandbox} --sandbox-driver local");
    for program in ["git", "curl", "chown", "ps", "/usr/bin/python3", "./tool.py", "./true"] {
        world.run(&format!("exec --sandbox-id {sandbox} -- {program}")).exits(127).says(&way_on);
        world.within(&sandbox, &format!("timeout 9 {program}")).exits(127).says(&way_on);
    }
    world.within(&sandbox, "command -v git python3 || which curl || ls ran").fails().prints("");
    world.sh("git status").exits(127).says("`--sandbox-driver local`");

    world.within(&sandbox, "echo half done > work").ok();
    let forked = world.run(way_on.trim_start_matches("sandbar ")).ok().line();
    world.within(&forked, "./true && cat work").ok().prints("half done\n");
}

fn arguments_stay_text(world: &World) {
    let words = [
        "$(touch a)",
        "`touch a`",
        "'\"; touch a",
        "*",
        "~",
        "{a,b}",
        "",
        "a\n\\",
        "\x01\x1e\x1f\x7f",
    ];
    let ran = world.sandbar(["exec", "--", "printf", "<%s>"]).args(words).run().ok();
    assert_eq!(ran.stdout, words.map(|word| format!("<{word}>")).concat());
    for program in ["a'; echo ran; '", "if", "A=b"] {
        world.sandbar(["exec", "--", program]).run().exits(127).prints("");
    }
}

fn nothing_but_files_passes_from_one_command_to_the_next(world: &World) {
    let sandbox = world.create("");
    world.within(&sandbox, "export A=1; ls() { :; }; umask 077; set -e; touch file; cd /tmp").ok();
    world.within(&sandbox, "false; echo \"[$A]\"; umask; ls").ok().prints("[]\n0022\nfile\n");
}

fn any_endless_loop_can_be_ended_while_others_run(world: &World) {
    block_on(async {
        let sandbox = start(world, "memory").await;
        for endless in [
            "while :; do :; done",
            "x=$(until false; do :; done)",
            "yes > /dev/null",
            "awk 'BEGIN { while (1) n++ }'",
            "sleep 1d",
            "sleep 1d & wait",
        ] {
            let (action, command) =
                (Action::new("loop"), Command::script(format!("echo up; {endless}")));
            let mut output = sandbox.spawn(&action, &command).await.unwrap();
            assert_eq!(output.try_next().await.unwrap(), Some(Output::Stdout("up\n".into())));
            assert_eq!(run(&sandbox, Command::script("echo other")).await.stdout, b"other\n");
            sandbox.control(&action.id, Control::Interrupt).await.unwrap();
            assert_eq!(
                collect(output).await.unwrap().exit.ending,
                Ending::Interrupted,
                "{endless}"
            );

            let timed = Command { timeout: Some(Duration::from_millis(50)), ..command };
            assert_eq!(run(&sandbox, timed).await.exit.ending, Ending::TimedOut, "{endless}");
        }
        sandbox.stop().await.unwrap();
    });
}

fn deep_recursion_fails_only_its_command(world: &World) {
    let nested =
        |open: &str, close: &str| format!("{}1{}", open.repeat(20_000), close.repeat(20_000));
    block_on(async {
        let sandbox = start(world, "memory").await;
        for script in [
            "f() { f; }; f".into(),
            "echo '. ./self' > self; . ./self".into(),
            "echo ./self > self; chmod +x self; ./self".into(),
            "x='eval $x'; eval $x".into(),
            "jq -n 'def f: 1 + f; f'".into(),
            "awk 'function f() { f() } BEGIN { f() }'".into(),
            nested("( ", " )"),
            format!("echo $(({}))", nested("(", ")")),
            format!("jq -n '{}'", nested("[", "]")),
            format!("{}true", "env timeout 9 ".repeat(1000)),
            format!("test {}", nested("'(' ", " ')'")),
            format!("find . {} -print", "-false -o ".repeat(20_000)),
        ] {
            let ending = run(&sandbox, Command::script(&script)).await.exit.ending;
            assert_ne!(ending, Ending::Code(0), "{script:.60}");
        }
        assert_eq!(run(&sandbox, Command::script("echo on")).await.stdout, b"on\n");
        sandbox.stop().await.unwrap();
    });
}

fn merged_output_stays_in_order(world: &World) {
    block_on(async {
        let sandbox = start(world, "memory").await;
        let script = "for n in $(seq 0 2 98); do echo $n; printf '%s\\n' $((n + 1)) >&2; done";
        let finished =
            run(&sandbox, Command { merge_output: true, ..Command::script(script) }).await;
        assert_eq!(text(&finished.stdout), (0..100).map(|n| format!("{n}\n")).collect::<String>());
        sandbox.stop().await.unwrap();
    });
}

fn only_a_command_that_reads_its_stdin_waits_for_it(world: &World) {
    world.host("echo text > file; echo 'sort -r' > script");
    let flags = format!("--sandbox-id {} --timeout 60", world.create(""));
    let script = "f() { wc -l; }; ls | f; for n in file; do sed -n 1p \"$n\"; done; read a < file";
    let mut silent =
        world.script(&flags, script).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let _open = silent.stdin.take();
    assert!(silent.wait().unwrap().success());

    for script in ["sort -r", "ls > /dev/null; sh script", "x=$(tac); echo \"$x\"", "c=tac; $c"] {
        world.script(&flags, script).run_with("a\nb\n").ok().prints("b\na\n");
    }
    let each = "while read l; do cat file; echo $l | sed s/^/-/; done";
    world.script(&flags, each).run_with("a\nb\n").ok().prints("text\n-a\ntext\n-b\n");
    world.sandbar(["shell"]).run_with("echo $((1 + 1))\nexit 3\n").exits(3).prints("2\n");
}

fn a_background_job_outlives_its_command(world: &World) {
    let sandbox = world.create("");
    let script = "(until [ -e go ]; do sleep 0.02; done; echo x > late) & echo up; exit 3";
    world.within(&sandbox, script).exits(3).prints("up\n");
    world.within(&sandbox, "touch go").ok();
    wait_until("it has written", || world.within(&sandbox, "cat late").code == 0);
}

fn a_shell_keeps_its_state_and_survives_ctrl_c(world: &World) {
    let mut terminal = Terminal::start(world.sandbar(["shell"]));
    terminal.wait_for("memory:project$ ");
    terminal.press("mkdir sub; cd sub; n=4x\x7f1\x1b[A\r");
    terminal.wait_for("memory:sub$ ");
    terminal.press("echo loop$n; while :; do :; done\r");
    terminal.wait_for("loop41");
    terminal.press("\x03");
    terminal.wait_for("^C");
    terminal.press("for a in $?\rdo echo status $a, $((n + 1)); done\r");
    terminal.wait_for("status 130, 42");
    terminal.press("echo ask$n; tr a-z A-Z\r");
    terminal.wait_for("ask41");
    terminal.press("typed\r");
    terminal.wait_for("TYPED");
    terminal.press("\x04exit 5\r");
    assert_eq!(terminal.finish(), Some(5));
}
