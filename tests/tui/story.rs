//! A user's day: the first run, a task, the editor, the commands, and coming back.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::{
    cases,
    harness::{Cases, Run, process_exists},
};

pub fn cases() -> Cases {
    cases![
        a_first_run_asks_for_a_model_and_never_shows_the_key,
        a_session_is_resumed_by_the_command_it_prints_or_by_picking_it,
        leaving_without_a_prompt_leaves_nothing_behind,
        messages_queue_and_esc_hands_them_back,
        paths_are_completed_and_commands_run_in_the_sandbox,
        model_mode_and_language_change_in_mid_session,
        the_other_commands_do_what_they_say,
        a_session_remembers_the_server_that_it_was_switched_to,
        a_slip_of_the_finger_is_not_a_prompt_and_a_pipe_gets_run,
    ]
    .once()
}

fn a_first_run_asks_for_a_model_and_never_shows_the_key(world: &World) {
    let model = serve([say("Hello there."), say("Hello again.")]);
    let screen = Screen::start(world.sandbar(["say hello"]));
    screen.reply("Which provider", &format!("{}\r", DOWN.repeat(20)));
    screen.reply("The server's address", &format!("{}\r", model.url));
    screen.reply("API key", "wrong-key\r");
    screen.shows(&["API key", "401"]);
    screen.press(&format!("\x1b[200~{KEY}\n\x1b[201~\r"));
    screen.reply("scripted-mini", "mini\r");
    screen.shows(&["Hello there.", IDLE, "scripted-mini · code"]);
    assert!(!screen.screen.text().contains(KEY) && !screen.screen.text().contains("wrong-key"));
    screen.leave();

    let files = walkdir::WalkDir::new(&world.state).into_iter().flatten();
    let holders: Vec<_> = files
        .filter(|it| std::fs::read_to_string(it.path()).is_ok_and(|it| it.contains(KEY)))
        .collect();
    assert_eq!(
        holders
            .iter()
            .map(|it| it.metadata().unwrap().permissions().mode() & 0o777)
            .collect::<Vec<_>>(),
        [0o600]
    );
    world.run("run again").ok().prints("Hello again.\n");
    assert_eq!(model.heard()[1].body["model"], "scripted-mini");
    // What the wizard stored is for its own provider.
    world.run("run --provider anthropic hello").exits(2).says("ANTHROPIC_API_KEY");
}

fn a_session_is_resumed_by_the_command_it_prints_or_by_picking_it(world: &World) {
    let model =
        serve([shell("echo 日本語 | tee notes"), say("Noted."), say("Other."), say("Still here.")]);
    let screen = Screen::chat(world, &model, "");
    screen.ask("take a note", "Noted.");
    screen.shows(&[
        "Run echo 日本語 | tee notes",
        "│ 日本語",
        "1 file changed",
        "+ notes",
        "local sbx_",
        "no network",
    ]);
    screen.ask("/new", "A new session");
    screen.ask("something else", "Other.");
    screen.press("\x10");
    screen.reply("take a note", "\r");
    screen.hides("Other.");
    screen.ask("/export talk.md", "Saved talk.md");
    assert!(world.read("talk.md").contains("take a note"));
    let last_words = screen.leave();
    assert!(listed(world, "sandbox").iter().all(|sandbox| sandbox["state"] == "stopped"));

    let mut again = world.sandbar(last_words.split_once(" sandbar ").unwrap().1.split_whitespace());
    again.env("SANDBAR_API_KEY", KEY);
    let screen = Screen::start(again);
    screen.shows(&["❯ take a note", "│ 日本語", "Noted."]);
    screen.ask("go on", "Still here.");
    assert!(
        last_request(&model).contains("take a note")
            && !last_request(&model).contains("something else")
    );
}

fn leaving_without_a_prompt_leaves_nothing_behind(world: &World) {
    world.write("a-file", "");
    let model = serve([]);
    let mut screen = Screen::chat(world, &model, "");
    // Completing a path takes a sandbox.
    screen.press("@");
    screen.shows(&["❯ a-file"]);
    screen.press(&CTRL_C.repeat(2));
    assert_eq!(screen.terminal.finish(), Some(0));
    assert_eq!((listed(world, "sandbox").len(), listed(world, "session").len()), (0, 0));
    assert_eq!(screen.text().trim(), "");
}

fn messages_queue_and_esc_hands_them_back(world: &World) {
    let sleep = world.long_sleep();
    let waits = "echo waiting; until [ -e go ]; do sleep 0.02; done";
    let model = serve([shell(waits), say("First done."), shell(&format!("yes & {sleep}"))]);
    let screen = Screen::chat(world, &model, "");
    screen.send("first");
    screen.shows(&["│ waiting"]);
    screen.send("second");
    screen.send("!echo queued");
    screen.send("third");
    screen.shows(&["↳ second", "↳ third"]);
    world.write("go", "");
    screen.shows(&["First done.", "❯ second", "│ y"]);
    screen.press("typed in a flood");
    screen.shows(&["❯ typed in a flood"]);
    screen.press(ESC);
    screen.shows(&["Stopped.", "Not run: !echo queued", "❯ third", "  typed in a flood"]);
    assert!(!process_exists(&sleep) && model.heard().len() == 3);
}

fn paths_are_completed_and_commands_run_in_the_sandbox(world: &World) {
    world.write("src/deep/Parser.rs", "");
    world.write(".git/HEAD", "");
    let model = serve([say("Seen.")]);
    let screen = Screen::chat(world, &model, "-C src");
    screen.ask("!echo made-$((6*7)) > made; cat made", "│ made-42");
    assert_eq!(world.log()[0]["changes"]["added"], 1);
    screen.press("read @pars");
    screen.shows(&["❯ deep/Parser.rs"]);
    screen.press(&format!("\tand\\\r\x1b[200~{}\x1b[201~", "pasted\r".repeat(30)));
    screen.shows(&["[paste 1: 30 lines]"]);
    screen.ask("", "Seen.");
    let request = last_request(&model);
    assert!(
        request.contains(r"read @deep/Parser.rs and\npasted\npasted")
            && request.contains("made-42")
    );
    screen.press(&UP.repeat(2));
    screen.shows(&["❯ !echo made"]);
    screen.press(CTRL_C);
    screen.leave();

    let screen = Screen::chat(world, &model, "");
    wait_until("the last session's prompts are recalled", || {
        screen.press(UP);
        screen.text().contains("❯ !echo made")
    });
}

fn model_mode_and_language_change_in_mid_session(world: &World) {
    let model = serve([say("One."), shell("touch made"), say("Two.")]);
    let screen = Screen::chat(world, &model, "");
    screen.ask("begin", "One.");
    screen.send("/model");
    screen.reply("scripted-mini", "mini\r");
    screen.shows(&["scripted-mini · code"]);
    screen.press("\x1b[Z");
    screen.shows(&["scripted-mini · ask"]);
    screen.ask("make it", "Two.");
    assert!(!world.exists("made") && model.heard()[1].body["model"] == "scripted-mini");
    screen.ask("/usage", "of them cached");
    screen.ask("/status", "ses_");
    screen.ask("/unod", "there is no command /unod");
    screen.send("/language zh");
    screen.shows(&["输入任务", "无网络"]);
    screen.leave();
    Screen::chat(world, &model, "").shows(&["都可以撤销"]);
}

fn the_other_commands_do_what_they_say(world: &World) {
    let write = call("write_file", json!({"path": "AGENTS.md", "content": "Rules.\n"}));
    let model = serve([
        write,
        say(&format!("{}Written.", "Long. ".repeat(3000))),
        say("Short."),
        say("The gist."),
        say("Afresh."),
    ]);
    model.limit_context(100_000);
    let screen = Screen::chat(world, &model, "");
    screen.ask("/compact", "there is no conversation yet");
    screen.ask("/init", "Written.");
    assert!(last_request(&model).contains("Write AGENTS.md") && world.exists("AGENTS.md"));
    screen.ask("say more", "Short.");
    screen.ask("/compact", "Compacted the conversation");
    screen.ask("/sandbox allow example.invalid", "· 1 host");
    screen.ask("/config max-steps 7", "Saved max-steps");
    world.run("config get max-steps").ok().prints("7\n");
    screen.send("/config max-st");
    screen.shows(&["7 (user)"]);
    screen.press("q/rewind\r");
    screen.reply("before which prompt?", "agents\r");
    screen.reply("2 prompts will leave", "3\r");
    screen.shows(&["Rewound 1 file"]);
    assert!(!world.exists("AGENTS.md"));
    screen.ask("/clear", "you can undo");
    screen.ask("begin again", "Afresh.");
    assert!(!last_request(&model).contains("say more"));
    screen.leave();

    let screen = Screen::chat(world, &model, "--resume");
    screen.reply("Resume a session", "again\r");
    screen.shows(&["Afresh."]);
}

fn a_session_remembers_the_server_that_it_was_switched_to(world: &World) {
    let (first, second) = (serve([say("One.")]), serve([say("Two."), say("Three.")]));
    let screen = Screen::chat(world, &first, "");
    screen.ask("begin", "One.");
    screen.send("/model");
    screen.reply("Another provider", "another\r");
    screen.reply("Which provider", &format!("{}\r", DOWN.repeat(20)));
    screen.reply("The server's address", &format!("{}\r", second.url));
    screen.reply("scripted-mini", "\r");
    screen.shows(&["Ready, with"]);
    screen.ask("go on", "Two.");
    screen.leave();
    world
        .sandbar(["run", "--continue", "more"])
        .env("SANDBAR_API_KEY", KEY)
        .run()
        .ok()
        .prints("Three.\n");
}

fn a_slip_of_the_finger_is_not_a_prompt_and_a_pipe_gets_run(world: &World) {
    let model = serve([say("Piped."), say("One word.")]);
    world.run("unod").exits(2).says("'undo'");
    world.run("-C . --json unod").exits(2).shows("usage");
    sandbar(world, &model, "undo").run().exits(2).says("a subcommand goes before its flags");
    world.run("--help").ok().shows("A TASK");
    assert!(model.heard().is_empty());
    sandbar(world, &model, "").arg("two words").run().ok().prints("Piped.\n");
    sandbar(world, &model, "-- hello").run().ok().prints("One word.\n");
}
