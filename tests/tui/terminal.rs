//! What becomes of the terminal.

use std::{fs::File, io::Read};

use rustix::{
    process::{Signal, kill_process},
    pty::{self, OpenptFlags},
};

use super::*;
use crate::{
    cases,
    harness::{Cases, process_exists},
};

pub fn cases() -> Cases {
    cases![
        a_signal_ends_the_work_and_puts_the_terminal_right,
        no_escape_code_gets_through,
        it_follows_a_resize_and_no_color,
        nothing_runs_while_it_is_idle,
    ]
    .once()
    .and(cases![it_is_suspended_and_comes_back].once().needing(&["bash"]))
    .and(cases![it_ends_when_the_terminal_goes_with_no_signal].once().needing(&["setsid"]))
}

#[track_caller]
fn assert_is_given_back(screen: &Screen) {
    let emulated = screen.emulated();
    let state = emulated.screen();
    assert!(!state.alternate_screen() && !state.hide_cursor());
    assert_eq!(state.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

fn a_signal_ends_the_work_and_puts_the_terminal_right(world: &World) {
    for (signal, status) in [(Signal::TERM, 143), (Signal::HUP, 129)] {
        let sleep = world.long_sleep();
        let model = serve([shell(&format!("echo started; {sleep}"))]);
        let mut screen = Screen::chat(world, &model, "");
        screen.send("wait a while");
        screen.shows(&["│ started"]);
        assert!(screen.is_raw() && screen.emulated().screen().alternate_screen());
        kill_process(screen.pid(), signal).unwrap();
        assert_eq!(screen.terminal.finish(), Some(status));
        assert_is_given_back(&screen);
        assert!(!screen.is_raw() && !screen.emulated().screen().bracketed_paste());
        assert!(screen.text().contains("sandbar --session ses_") && !process_exists(&sleep));
    }
}

fn it_ends_when_the_terminal_goes_with_no_signal(world: &World) {
    let (model, flags) =
        (serve([]), OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
    let mut ours = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&ours).unwrap();
    let theirs = || pty::ioctl_tiocgptpeer(&ours, flags).unwrap();
    // The session's leader takes the signal, and does not pass it on.
    let script = format!("trap '' HUP; {} --base-url {}; :", world.binary.display(), model.url);
    let mut leader = (world.command("setsid").args(["--ctty", "--wait", "sh", "-c", &script]))
        .env("TERM", "xterm")
        .stdin(theirs())
        .stdout(theirs())
        .spawn()
        .unwrap();
    let mut sent = Vec::new();
    while !sent.ends_with(b"\x1b[?2026l") {
        let mut byte = [0];
        ours.read_exact(&mut byte).unwrap();
        sent.extend(byte);
    }
    drop(ours);
    wait_until("it ends", || leader.try_wait().unwrap().is_some());
}

fn it_is_suspended_and_comes_back(world: &World) {
    let (model, mut shell) = (serve([]), world.command("bash"));
    shell.args(["--norc", "-i"]);
    let screen = Screen::start(shell);
    screen.send(&format!("{} --base-url {}", world.binary.display(), model.url));
    screen.shows(&[IDLE]);
    screen.press("a draft\x1a");
    screen.shows(&["Stopped"]);
    assert_is_given_back(&screen);
    screen.send("fg");
    screen.shows(&["Whatever a command changes", "❯ a draft"]);
    screen.press(&CTRL_C.repeat(2));
    screen.hides("a draft");
}

fn no_escape_code_gets_through(world: &World) {
    let codes = "\x1b]0;planted\x07\x1b[9;9H\u{9b}8;8H";
    for flags in ["", "--no-tui"] {
        let command = format!("printf '{codes}' | tee 'name{}{codes}'", flags.len());
        let model = serve([shell(&command), say(&format!("{codes} &#27;]0;planted&#7; The end."))]);
        let screen = Screen::start(sandbar(world, &model, flags));
        screen.shows(&["❯"]);
        screen.send(&if flags.is_empty() {
            format!("\x1b[200~go {codes}\x1b[201~")
        } else {
            "go on".into()
        });
        screen.shows(&["end.", "1 file changed"]);
        screen.send("/diff");
        screen.shows(&["What the last prompt changed"]);
        let sent = screen.screen.text();
        assert!(!sent.contains(['\x07', '\u{9b}']) && !sent.contains("\x1b]"), "{sent:?}");
    }
}

fn it_follows_a_resize_and_no_color(world: &World) {
    let model = serve([say(&format!("{}`The end.`", "word ".repeat(12)))]);
    let mut command = sandbar(world, &model, "");
    command.env("NO_COLOR", "1");
    let screen = Screen::start(command);
    screen.shows(&[IDLE]);
    screen.ask("say something", &format!("{}The end.", "word ".repeat(12)));
    screen.size.set((12, 40));
    screen.resize(12, 40);
    screen.shows(&[&format!("\n  {}The end.", "word ".repeat(5)), IDLE]);

    let emulated = screen.emulated();
    let cells: Vec<_> = (0..12).flat_map(|row| (0..40).map(move |column| (row, column))).collect();
    let cells: Vec<_> = cells.iter().filter_map(|at| emulated.screen().cell(at.0, at.1)).collect();
    assert!(cells.iter().all(|cell| cell.fgcolor() == vt100::Color::Default));
    assert!(cells.iter().any(|cell| cell.bold()));
}

fn nothing_runs_while_it_is_idle(world: &World) {
    let model = serve([say("Done.")]);
    let screen = Screen::chat(world, &model, "");
    screen.ask("say so", "Done.");
    let switches = || {
        let threads =
            std::fs::read_dir(format!("/proc/{}/task", screen.pid().as_raw_pid())).unwrap();
        let states = threads
            .flatten()
            .filter_map(|it| std::fs::read_to_string(it.path().join("status")).ok());
        states
            .flat_map(|it| {
                Vec::from_iter(
                    it.lines().filter(|it| it.contains("ctxt_switches")).map(String::from),
                )
            })
            .collect::<Vec<_>>()
    };
    wait_until("no thread wakes for a second", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_secs(1));
        before == switches()
    });
}
