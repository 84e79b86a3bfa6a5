//! The time until a full-screen program first shows something, on a terminal that answers at once.

use std::{
    io::{Read, Write},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use pty_process::{Size, blocking};

use crate::measure::Background;

/// What programs ask a terminal, and wait to hear: the cursor, its kind, and its two colours.
const ANSWERS: [(&str, &str); 4] = [
    ("\x1b[6n", "\x1b[1;1R"),
    ("\x1b]10;?", "\x1b]10;rgb:ffff/ffff/ffff\x1b\\"),
    ("\x1b]11;?", "\x1b]11;rgb:0000/0000/0000\x1b\\"),
    ("\x1b[c", "\x1b[?62c"),
];

pub fn first_frame(program: &Command) -> Result<Duration> {
    let (mut terminal, inner) = blocking::open()?;
    terminal.resize(Size::new(24, 80))?;
    let command = blocking::Command::new(program.get_program())
        .args(program.get_args())
        .current_dir(program.get_current_dir().unwrap_or(".".as_ref()))
        .env_remove("LD_LIBRARY_PATH")
        .env("TERM", "xterm-256color")
        .envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let (mut screen, mut bytes) =
        (vt100::Parser::new(24.try_into()?, 80.try_into()?, 0), [0; 8192]);
    let started = Instant::now();
    let _running = Background(command.spawn(inner)?);
    // An error or a warning is text too, but comes before the program listens for pastes.
    while !screen.screen().bracketed_paste() || screen.screen().contents().trim().is_empty() {
        let count = terminal.read(&mut bytes).unwrap_or(0);
        ensure!(count > 0, "{program:?} ended with: {}", screen.screen().contents());
        screen.process(&bytes[..count]);
        let asked = String::from_utf8_lossy(&bytes[..count]);
        for (_, answer) in ANSWERS.iter().filter(|(question, _)| asked.contains(question)) {
            terminal.write_all(answer.as_bytes())?;
        }
    }
    Ok(started.elapsed())
}
