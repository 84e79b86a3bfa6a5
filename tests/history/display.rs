//! History on a terminal, and patches in a pipe.

use super::{assert_same, id};
use crate::{
    cases,
    harness::{Cases, Run, Terminal, World},
};

pub fn cases() -> Cases {
    cases![
        the_log_reads_as_a_story,
        no_escape_code_reaches_the_terminal,
        a_step_with_no_patch_says_what_it_changed,
        only_what_outgrows_the_screen_is_paged,
        a_long_log_lists_every_entry_once,
    ]
    .and(cases![git_applies_a_piped_patch_byte_for_byte].needing(&["git"]))
    .once()
}

fn on_terminal(world: &World, words: &str) -> String {
    let mut command = world.sandbar(words.split(' '));
    command.env("PAGER", "sed s/^/paged:/");
    let mut terminal = Terminal::start(command);
    assert_eq!(terminal.finish(), Some(0), "{}", terminal.screen.text());
    terminal.screen.text()
}

fn the_log_reads_as_a_story(world: &World) {
    world.write("old", "");
    world.run("exec -- touch a b c d e f").ok();
    world.run("exec -- rm old absent").exits(1);
    world.run("undo").ok().prints(&format!("Undid {} rm old absent\n  + old\n", id(world, 1)));
    let log = world.run("log -n 3").ok().stdout;
    // Without the columns of ids and times.
    let story: Vec<_> = log.lines().map(|line| &line[26..]).collect();
    let undo = format!("undo {} rm old absent", id(world, 1));
    let rest = [
        "+ old",
        "rm old absent  exit 1  (undone)",
        "- old",
        "touch a b c d e f",
        "+ a",
        "+ b",
        "+ c",
        "+ d",
    ];
    assert_eq!(story, [&[&*undo], &rest[..], &["… and 2 more: 6 added"]].concat());
    assert!(log.starts_with(&id(world, 0)) && (log.contains("just now") || log.contains(" ago")));
}

fn no_escape_code_reaches_the_terminal(world: &World) {
    let code = "\x1b]0;title\x07\u{9b}2J";
    world.sh(&format!("echo '{code}' > 'name{code}\nx'; printf '\\0binary' > data")).ok();
    for words in
        ["log", "log -p", &format!("show {}", id(world, 0)), "diff", "diff --stat", "undo", "redo"]
    {
        let screen = on_terminal(world, words);
        assert!(screen.contains("]0;title") && screen.contains("\x1b[0m"), "{words}: {screen:?}");
        assert!(
            !screen.contains("\x1b]") && !screen.contains(['\x07', '\u{9b}']),
            "{words}: {screen:?}"
        );
        assert!(!screen.contains("literal"), "{words} shows binary data");
    }
    assert!(!on_terminal(world, "log --json").contains(['\x1b', '\u{9b}']));
    world.run("diff").ok().shows(&format!("+{code}\n"));
}

fn a_step_with_no_patch_says_what_it_changed(world: &World) {
    world.write(".gitignore", ".env\n");
    world.sh("echo KEY=1 > .env").ok();
    world.run("diff").ok().prints("").says("--all");
    world.run(&format!("show {}", id(world, 0))).ok().shows("+ .env");
    world.sh("mkdir empty").ok();
    world.run("diff").ok().prints("").quietly();
    for words in ["log -n 1", &format!("show {}", id(world, 0)), "undo"] {
        world.run(words).ok().shows("directories");
    }
}

fn only_what_outgrows_the_screen_is_paged(world: &World) {
    world.sh("seq 20000 > numbers").ok();
    let paged = on_terminal(world, "diff");
    assert!(paged.starts_with("paged:") && paged.contains("+20000"));
    assert!(!on_terminal(world, "diff --no-pager").contains("paged:"));
    assert!(!on_terminal(world, "log").contains("paged:"));
    let early = format!("{{ '{}' diff; echo $? >&2; }} | head -n 1", world.binary.display());
    assert_eq!(world.host(&early).stderr, "0\n");
}

fn a_long_log_lists_every_entry_once(world: &World) {
    world.create("");
    for _ in 0..105 {
        world.run("checkpoint create").ok();
    }
    let ids: Vec<_> =
        world.log().iter().map(|entry| entry["id"].as_str().unwrap().to_owned()).collect();
    assert_eq!(
        world
            .run("log")
            .ok()
            .stdout
            .lines()
            .filter_map(|line| line.split(' ').next().filter(|id| !id.is_empty()))
            .collect::<Vec<_>>(),
        ids
    );
}

fn git_applies_a_piped_patch_byte_for_byte(world: &World) {
    world.host(
        r#"umask 022; printf 'a\r\nb\r\n' > crlf; printf 'no end' > last; printf 'caf\351\n' > latin; touch gone mode
        head -c 5000 /dev/urandom > binary; printf '\0' >> binary; echo x > becomes-link"#,
    );
    let before = world.snapshot();
    let script = r#"printf 'a\r\nB\r\n' > crlf; printf 'still none' > last; printf 'th\351\n' > latin; rm gone
        chmod +x mode; printf '\0\1\2' >> binary; ln -sf crlf becomes-link; touch empty; mkdir 'a dir'
        for name in 'a dir/sp ace' '"q"' "$(printf 'new\nline')" "$(printf 'bad\377')" 語; do echo x > "$name"; done"#;
    world.sh(&format!("umask 022; {script}")).ok();
    let (after, patch) = (world.snapshot(), world.run("diff").ok().bytes);
    world.run("undo").ok();
    assert_same(&world.snapshot(), &before);
    world
        .command("sh")
        .args(["-c", "umask 022; git apply --whitespace=nowarn"])
        .run_with(patch)
        .ok();
    assert_same(&world.snapshot(), &after);
}
