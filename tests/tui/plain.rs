//! `--no-tui`

use super::*;
use crate::{cases, harness::Cases};

pub fn cases() -> Cases {
    cases![the_same_commands_work_line_by_line, a_key_is_not_echoed].once()
}

/// Types a line once the last one on the screen is this prompt, somewhere under this text.
#[track_caller]
fn after(screen: &Screen, text: &str, prompt: &str, line: &str) {
    wait_until(&format!("{prompt:?} follows {text:?}"), || {
        let shown = screen.text();
        shown.contains(text) && shown.trim_end().ends_with(prompt)
    });
    screen.send(line);
}

fn the_same_commands_work_line_by_line(world: &World) {
    let sleep = world.long_sleep();
    let model = serve([
        shell("echo hi | tee made"),
        say("Made it."),
        shell(&format!("echo asleep; {sleep}")),
    ]);
    let mut screen = Screen::start(sandbar(world, &model, "--no-tui"));
    after(&screen, "you can undo", "❯", "make it");
    after(&screen, "Made it.", "❯", "/timeline");
    after(&screen, "1. ● echo hi | tee made", ">", "1");
    after(&screen, "1 + hi", "[5] >", "undo");
    after(&screen, "- made", "[1] >", "");
    after(&screen, "Undid", ">", "");
    assert!(!world.exists("made"));
    after(&screen, "", "❯", "sleep now");
    screen.shows(&["│ asleep"]);
    screen.press(CTRL_C);
    after(&screen, "Stopped.", "❯", "/exit");
    assert_eq!(screen.terminal.finish(), Some(0));
    assert!(screen.text().contains("--session ses_") && !screen.screen.text().contains("\x1b[?"));
}

fn a_key_is_not_echoed(world: &World) {
    let model = serve([say("Hello.")]);
    let screen = Screen::start(world.sandbar(["--no-tui"]));
    after(&screen, "Which provider", ">", "Any Chat Completions server");
    after(&screen, "The server's address", ">", &model.url);
    after(&screen, "API key", ">", KEY);
    after(&screen, "scripted-mini", ">", "");
    after(&screen, "Ready, with", "❯", "say hello");
    screen.shows(&["❯ say hello", "Hello."]);
    assert!(!screen.screen.text().contains(KEY));
}
