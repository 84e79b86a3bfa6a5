//! The terminal interface, in a real pseudo-terminal.

mod going_back;
mod plain;
mod questions;
mod story;
mod terminal;

use std::{cell::Cell, ops::Deref, process::Command};

use serde_json::{Value, json};

use crate::{
    harness::{Case, Terminal, World, wait_until},
    scripted_model::{KEY, ScriptedModel},
};

const ESC: &str = "\x1b[27u";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const CTRL_C: &str = "\x03";
const CTRL_T: &str = "\x14";
/// What the empty editor shows when it is the user's turn.
const IDLE: &str = "Ask for anything";

pub fn cases() -> Vec<Case> {
    [going_back::cases(), plain::cases(), questions::cases(), story::cases(), terminal::cases()]
        .into_iter()
        .flat_map(|list| list.0)
        .collect()
}

/// A terminal, read as its user would see it.
struct Screen {
    terminal: Terminal,
    size: Cell<(u16, u16)>,
}

impl Screen {
    fn start(command: Command) -> Self {
        Self { terminal: Terminal::start(command), size: (24, 80).into() }
    }

    /// `sandbar FLAGS` against this server, once it shows its first frame.
    fn chat(world: &World, model: &ScriptedModel, flags: &str) -> Self {
        let screen = Self::start(sandbar(world, model, flags));
        screen.wait_for("\x1b[?2026l");
        screen
    }

    fn emulated(&self) -> vt100::Parser {
        let (rows, columns) = self.size.get();
        let (mut parser, sent) = (
            vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
            self.screen.text(),
        );
        // A frame that has come only in part is not shown yet.
        let open = sent.rfind("\x1b[?2026h").filter(|at| !sent[*at..].contains("\x1b[?2026l"));
        parser.process(&sent.as_bytes()[..open.unwrap_or(sent.len())]);
        parser
    }

    fn text(&self) -> String {
        self.emulated().screen().rows(0, self.size.get().1).collect::<Vec<_>>().join("\n")
    }

    /// Waits until all of these are on the screen at once.
    #[track_caller]
    fn shows(&self, texts: &[&str]) {
        wait_until(&format!("the screen shows {texts:?}"), || {
            let (has_ended, shown) = (self.screen.has_ended(), self.text());
            let is_shown = texts.iter().all(|text| shown.contains(text));
            assert!(is_shown || !has_ended, "it ended without {texts:?}");
            is_shown
        });
    }

    #[track_caller]
    fn hides(&self, text: &str) {
        wait_until(&format!("{text:?} is off the screen"), || !self.text().contains(text));
    }

    fn send(&self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    /// Sends a line, and waits until the work is done and has shown this.
    #[track_caller]
    fn ask(&self, line: &str, answer: &str) {
        self.send(line);
        self.shows(&[answer, IDLE]);
    }

    /// Presses keys once a question takes them.
    #[track_caller]
    fn reply(&self, title: &str, keys: &str) {
        self.shows(&[title, "Enter accept"]);
        self.press(keys);
    }

    #[track_caller]
    fn leave(mut self) -> String {
        self.send("/exit");
        assert_eq!(self.terminal.finish(), Some(0));
        self.text()
    }
}

impl Deref for Screen {
    type Target = Terminal;

    fn deref(&self) -> &Terminal {
        &self.terminal
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The screen:\n{}", self.text());
        }
    }
}

fn serve(lines: impl IntoIterator<Item = Value>) -> ScriptedModel {
    let lines = lines.into_iter().map(|line| serde_json::from_value(line).unwrap());
    ScriptedModel::start(0, lines.collect()).unwrap()
}

fn sandbar(world: &World, model: &ScriptedModel, flags: &str) -> Command {
    let mut command =
        world.sandbar(["--base-url", &model.url].into_iter().chain(flags.split_whitespace()));
    command.env("SANDBAR_API_KEY", KEY);
    command
}

fn call(name: &str, arguments: Value) -> Value {
    json!({"tool_calls": [{"name": name, "arguments": arguments}]})
}

fn shell(command: &str) -> Value {
    call("shell", json!({"command": command}))
}

fn say(text: &str) -> Value {
    json!({"text": text})
}

/// All that the model was sent in its last request.
fn last_request(model: &ScriptedModel) -> String {
    model.heard().last().unwrap().body.to_string()
}

fn listed(world: &World, what: &str) -> Vec<Value> {
    world.run(&format!("{what} list --json")).ok().json().as_array().unwrap().clone()
}
