//! The timeline, and the ways back.

use super::*;
use crate::{cases, harness::Cases};

pub fn cases() -> Cases {
    cases![
        a_bad_step_is_previewed_and_undone_and_redone,
        work_in_memory_is_applied_on_leaving_if_that_was_asked_for,
        a_fork_goes_on_in_a_copy_until_it_is_applied,
        an_undo_that_conflicts_is_not_accepted_by_enter,
        a_preview_that_no_longer_holds_is_shown_again_and_not_carried_out,
        an_open_timeline_follows_the_agent_and_keeps_its_selection,
        a_fork_applies_nothing_and_says_what_it_leaves_behind,
    ]
    .once()
    .and(cases![a_rewind_takes_back_files_and_conversation].on(&["local", "docker"]).caller_only())
}

/// Two prompts: a good edit, and then a bad command and a harmless one.
fn two_turns(world: &World, more: impl IntoIterator<Item = Value>) -> (ScriptedModel, Screen) {
    world.write("lib.txt", "one\ntwo\n");
    world.write("tests.txt", "a test\n");
    let edit = call("edit_file", json!({"path": "lib.txt", "old": "two", "new": "2"}));
    let script =
        [edit, say("Edited."), shell("rm tests.txt"), shell("echo hi > notes.txt"), say("Tidied.")];
    let model = serve(script.into_iter().chain(more));
    let screen = Screen::chat(world, &model, "");
    screen.ask("use digits", "Edited.");
    screen.shows(&["2 - two", "2 + 2"]);
    screen.ask("tidy up", "Tidied.");
    screen.press(CTRL_T);
    screen.shows(&["“tidy up”", "“use digits”", "1 + hi"]);
    (model, screen)
}

fn a_bad_step_is_previewed_and_undone_and_redone(world: &World) {
    let (_model, screen) = two_turns(world, []);
    screen.press(DOWN);
    screen.shows(&["❯ ● rm tests.txt", "1 - a test"]);
    screen.press("u");
    screen.shows(&["Undo?", "1 file will change", "+ tests.txt"]);
    assert!(!world.exists("tests.txt"));
    screen.press("\r");
    screen.shows(&["Undid rm tests.txt", "undone"]);
    assert!(world.exists("tests.txt") && world.exists("notes.txt"));

    screen.press(ESC);
    screen.shows(&[IDLE]);
    screen.send("/redo");
    screen.reply("Redo?", "\r");
    screen.shows(&["Redid"]);
    assert!(!world.exists("tests.txt"));

    screen.press(CTRL_T);
    screen.shows(&["Timeline"]);
    screen.press("Gr");
    screen.reply("3 files will change", "\r");
    screen.shows(&["Restored to"]);
    assert!(
        world.read("lib.txt") == "one\ntwo\n"
            && world.exists("tests.txt")
            && !world.exists("notes.txt")
    );
}

fn a_rewind_takes_back_files_and_conversation(world: &World) {
    let (model, screen) = two_turns(world, [say("Gently.")]);
    screen.press("w");
    screen.shows(&["To before tidy up", "- notes.txt", "+ tests.txt"]);
    screen.press("\r");
    screen.shows(&["Rewound 1 prompt and 2 files", "Edited.", "❯ tidy up"]);
    screen.hides("Tidied.");
    assert!(
        world.read("lib.txt") == "one\n2\n"
            && world.exists("tests.txt")
            && !world.exists("notes.txt")
    );
    screen.ask(" gently", "Gently.");
    let request = last_request(&model);
    assert!(
        request.contains("use digits")
            && request.contains("tidy up gently")
            && !request.contains("rm tests.txt")
    );
}

fn a_fork_goes_on_in_a_copy_until_it_is_applied(world: &World) {
    let (model, screen) =
        two_turns(world, [shell("cat tests.txt > forked.txt"), say("Forked work.")]);
    screen.press(&format!("{DOWN}{DOWN}f"));
    screen.reply("Fork?", "\r");
    screen.shows(&["This is a copy", "· copy ·", IDLE]);
    screen.ask("another way", "Forked work.");
    assert!(
        last_request(&model).contains("use digits") && !last_request(&model).contains("tidy up")
    );
    assert!(!world.exists("forked.txt"));

    screen.press(CTRL_T);
    screen.shows(&["❯ ◆ Not yet applied", "+ forked.txt"]);
    screen.press("a");
    screen.reply("Apply?", "\r");
    screen.shows(&["Applied"]);
    assert_eq!(world.read("forked.txt"), "a test\n");
    screen.press(ESC);
    screen.shows(&[IDLE]);
    screen.leave();
    assert!(listed(world, "sandbox").iter().all(|sandbox| sandbox["state"] == "stopped"));
}

fn a_preview_that_no_longer_holds_is_shown_again_and_not_carried_out(world: &World) {
    let (_model, screen) = two_turns(world, []);
    screen.press("w");
    screen.shows(&["Rewind?", "2 files will change"]);
    world.write("tests.txt", "a test\n");
    screen.press("\r");
    screen.shows(&["Files changed meanwhile", "1 file will change", "❯ 4. Cancel"]);
    screen.press("\r");
    screen.shows(&["u undo"]);
    assert!(world.exists("notes.txt"));

    screen.press("Gr");
    screen.shows(&["Restore?", "2 files will change"]);
    world.write("mine.txt", "made while the preview was open");
    screen.press("\r");
    screen.shows(&["Files changed meanwhile", "- mine.txt", "❯ 2. Cancel"]);
    assert!(world.exists("mine.txt"));
    screen.press("1\r");
    screen.shows(&["Restored to"]);
    assert!(!world.exists("mine.txt"));
}

fn an_open_timeline_follows_the_agent_and_keeps_its_selection(world: &World) {
    let wait = "echo waiting; until test -e go; do sleep 0.05; done";
    let model = serve([shell("touch one"), shell(wait), shell("touch two"), say("Done.")]);
    let screen = Screen::chat(world, &model, "");
    screen.send("make two");
    screen.shows(&["│ waiting"]);
    screen.press(CTRL_T);
    screen.shows(&["❯ ● touch one"]);
    world.write("go", "");
    screen.shows(&["  ● touch two", "❯ ● touch one"]);
    screen.press(UP);
    screen.hides("❯ ● touch one");
}

fn a_fork_applies_nothing_and_says_what_it_leaves_behind(world: &World) {
    let model = serve([shell("touch file"), say("Made.")]);
    let screen = Screen::chat(world, &model, "--copy --apply");
    screen.ask("make it", "Made.");
    screen.press(CTRL_T);
    screen.shows(&["❯ ◆ Not yet applied"]);
    screen.press(&format!("{DOWN}f"));
    screen.reply("Fork?", "\r");
    screen.shows(&["This is a copy", "apply --sandbox-id", IDLE]);
    assert!(!world.exists("file"));
    screen.send("/clear");
    screen.shows(&["A new session", "Applied 1 file."]);
}

fn work_in_memory_is_applied_on_leaving_if_that_was_asked_for(world: &World) {
    let model = serve([shell("echo made > file"), say("Made.")]);
    let screen = Screen::chat(world, &model, "--sandbox-driver memory --apply");
    screen.ask("make it", "Made.");
    screen.shows(&["memory sbx_", "· copy ·"]);
    screen.send("/diff");
    screen.shows(&["Not yet applied", "1 + made"]);
    screen.press("q");
    assert!(!world.exists("file"));
    assert!(screen.leave().contains("Applied 1 file."));
    assert_eq!(world.read("file"), "made\n");
}

fn an_undo_that_conflicts_is_not_accepted_by_enter(world: &World) {
    world.write("file", "old\n");
    world.sh("echo new > file").ok();
    world.write("file", "mine\n");
    let model = serve([]);
    let screen = Screen::chat(world, &model, "");
    screen.send("/undo");
    screen.reply("conflict: file", "\r");
    screen.shows(&[IDLE]);
    assert_eq!(world.read("file"), "mine\n");
    screen.send("/undo");
    screen.reply("with conflict markers", "1\r");
    screen.shows(&["Undid"]);
    assert!(world.read("file").contains("<<<<<<<"));
}
