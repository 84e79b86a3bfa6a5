//! Whole screens, from updates and keys.

use crossterm::event::{Event as Key, KeyCode, KeyEvent, KeyModifiers};
use insta::assert_snapshot;
use ratatui::{Terminal, backend::TestBackend, buffer::CellWidth};
use sandbar_agent::ContextUse;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{timeline::Move, *};
use crate::{
    Language,
    front::{Act, Input, Question, Reply, Step, Steps, Typing},
    text::{PLAIN, Row, diff},
};

const PATCH: &str = "--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -3,3 +3,3 @@\n     values.sort();\n-    values[values.len() / 2]\n+    middle(&values)\n }\n";

struct Scene {
    screen: Screen,
    now: Instant,
}

impl Scene {
    fn new() -> Self {
        let mut status = Status { model: "a-model".into(), ..Status::default() };
        (status.place.driver, status.place.sandbox) =
            ("local".into(), "sbx_0123456789ab".parse().ok());
        status.context = Some(ContextUse { tokens: 24_000, window: Some(200_000) });
        status.usage.cost = Some(0.12.into());
        Self { screen: Screen { status, ..Screen::default() }, now: Instant::now() }
    }

    /// One in the middle of a task.
    fn busy() -> Self {
        let mut scene = Self::new();
        scene.show(Update::Doing(Some("Working".into())));
        scene.prompt("fix the failing test 请修复");
        scene.event(json!({"type": "text", "text": "I will run the **tests** first."}));
        scene.reply("I will run the **tests** first.");
        let output: String = (1..=30).map(|line| format!("line {line}\n")).collect();
        scene.call(
            "shell",
            json!({"command": "cargo test"}),
            json!({"output": output, "ending": {"code": 0}}),
        );
        scene.call("edit_file", json!({"path": "src/lib.rs"}), json!({"diff": PATCH}));
        scene.wait(3000);
        scene
    }

    fn show(&mut self, update: Update) {
        self.screen.update(update, self.now);
    }

    fn event(&mut self, event: Value) {
        self.show(Update::Event(serde_json::from_value(event).unwrap()));
    }

    fn prompt(&mut self, text: &str) {
        self.event(json!({"type": "prompt", "turn": "t", "number": 1, "text": text, "mode": "code", "time": "2027-01-01T00:00:00Z"}));
    }

    fn reply(&mut self, text: &str) {
        self.event(json!({"type": "reply", "text": text, "usage": {}, "context": {"tokens": 1}}));
    }

    fn call(&mut self, name: &str, arguments: Value, outcome: Value) {
        self.event(json!({"type": "tool_call", "id": "c", "name": name, "arguments": arguments}));
        let mut result = json!({"type": "tool_result", "id": "c", "output": "", "is_error": false, "steps": [], "notes": []});
        result.as_object_mut().unwrap().extend(outcome.as_object().unwrap().clone());
        self.event(result);
    }

    fn ask(&mut self, question: Question) -> oneshot::Receiver<Reply> {
        let (dialog, reply) = Dialog::new(question, self.now);
        self.screen.ask(dialog);
        reply
    }

    fn approval(&mut self) -> oneshot::Receiver<Reply> {
        let question = Question::new("Make this edit?", ["Yes", "Always", "No"]);
        self.ask(Question { body: diff::rows(PATCH, 99), is_sudden: true, ..question })
    }

    fn timeline(&mut self, count: usize) -> mpsc::UnboundedReceiver<Move> {
        let step = |at: usize| {
            let label = ["edit_file src/lib.rs", "rm -rf tests", "cargo fmt"][at % 3];
            let entry = json!({
                "id": format!("{:012x}", 0xabc000 + at), "time": jiff::Timestamp::now(), "kind": "action", "label": label,
                "shared": false, "undone": at == 1, "changes": {"added": at % 2, "modified": 1, "deleted": 0},
            });
            let prompt = Some(((count - at / 2) as u32, format!("prompt {}", at / 2)));
            Step::Entry { entry: serde_json::from_value(entry).unwrap(), prompt }
        };
        let (steps, (sender, moves)) = (
            Steps { all: (0..count).map(step).collect(), ..Steps::default() },
            mpsc::unbounded_channel(),
        );
        let first = steps.all[0].clone();
        let mut timeline = Timeline::new(steps, 0, self.screen.status.language, sender);
        timeline.show_diff(&first, diff::rows(PATCH, 99));
        self.screen.timeline = Some(timeline);
        moves
    }

    fn wait(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
    }

    fn press(&mut self, key: impl Into<KeyEvent>) -> Option<Input> {
        self.screen.take(Key::Key(key.into()), self.now)
    }

    fn write(&mut self, text: &str) -> Option<Input> {
        text.chars().fold(None, |_, typed| self.press(KeyCode::Char(typed)))
    }

    fn control(&mut self, key: char) -> Option<Input> {
        self.press(KeyEvent::new(KeyCode::Char(key), KeyModifiers::CONTROL))
    }

    fn sized(&mut self, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let buffer =
            terminal.draw(|frame| self.screen.draw(frame, self.now)).unwrap().buffer.clone();
        let line = |y| {
            let (mut line, mut x) = (String::new(), 0);
            while let Some(cell) = buffer.cell((x, y)) {
                line += cell.symbol();
                x += cell.symbol().cell_width().max(1);
            }
            line.trim_end().to_owned() + "\n"
        };
        (0..height).map(line).collect()
    }

    fn shown(&mut self) -> String {
        self.sized(80, 24)
    }
}

#[test]
fn a_task_shows_its_text_folded_output_diff_and_queue() {
    let mut scene = Scene::busy();
    scene.show(Update::Queue(vec!["then add a test".into()]));
    assert_snapshot!(scene.shown());
    scene.control('o');
    scene.press(KeyCode::PageUp);
    assert!(scene.shown().contains("│ line 8\n"));
}

#[test]
fn the_slash_menu_filters_and_enter_runs_what_is_highlighted() {
    let mut scene = Scene::new();
    scene.write("/re");
    scene.press(KeyCode::Down);
    assert_snapshot!(scene.sized(80, 10));
    assert_eq!(scene.press(KeyCode::Enter), Some(Input::Line("/rewind".into())));
}

#[test]
fn the_timeline_stands_beside_its_diff_or_above_it() {
    let mut scene = Scene::new();
    let mut moves = scene.timeline(5);
    assert_snapshot!(scene.sized(80, 14) + &scene.sized(50, 18));
    scene.press(KeyCode::Down);
    scene.write("u");
    let moves: Vec<_> = std::iter::from_fn(|| moves.try_recv().ok()).collect();
    let [Move::Selected(first), Move::Selected(second), Move::Picked(picked, Act::Undo)] =
        &moves[..]
    else {
        panic!("{moves:?}")
    };
    assert!(picked == second && picked != first);
}

#[test]
fn the_interface_speaks_chinese() {
    let mut scene = Scene::busy();
    scene.screen.status.language = Language::Chinese;
    scene.event(json!({"type": "request", "step": 2}));
    let chat = scene.shown();
    scene.show(Update::Doing(None));
    let _moves = scene.timeline(3);
    assert_snapshot!(chat + &scene.sized(80, 10));
}

#[test]
fn keys_meant_for_a_message_never_answer_an_approval() {
    let mut scene = Scene::busy();
    let mut reply = scene.approval();
    // A key on its way when the question came; then a message, a long pause, and its Enter.
    assert_eq!(scene.press(KeyCode::Enter), None);
    scene.wait(2000);
    scene.write("yes 2");
    scene.wait(2000);
    assert_snapshot!(scene.shown());
    assert_eq!(scene.press(KeyCode::Enter), Some(Input::Line("yes 2".into())));
    scene.press(KeyCode::Enter);
    assert!(reply.try_recv().is_err());

    scene.wait(2000);
    scene.write("3");
    scene.press(KeyCode::Enter);
    assert_eq!(reply.try_recv(), Ok(Reply::Chosen(2)));
}

#[test]
fn an_approval_can_be_answered_without_losing_a_draft() {
    let mut scene = Scene::busy();
    scene.write("draft");
    let mut reply = scene.approval();
    scene.wait(2000);
    scene.press(KeyCode::Up);
    scene.press(KeyCode::Enter);
    assert_eq!(reply.try_recv(), Ok(Reply::Chosen(0)));
    assert!(scene.shown().contains("❯ draft\n"));
}

#[test]
fn a_question_that_does_not_fit_says_so_and_scrolls() {
    let mut scene = Scene::new();
    let body = Row::each(&format!("echo{}rm -rf src", "\n".repeat(25)), PLAIN);
    let _reply = scene.ask(Question { body, ..Question::new("Run?", ["Yes", "No"]) });
    assert!(scene.shown().contains("there is more"));
    [KeyCode::PageDown; 2].into_iter().for_each(|key| drop(scene.press(key)));
    assert!(scene.shown().contains("rm -rf src"));
}

#[test]
fn a_secret_is_never_drawn() {
    let mut scene = Scene::new();
    let mut reply = scene.ask(Question::open("API key", Typing::Secret));
    scene.screen.take(Key::Paste("sk-secret\n".into()), scene.now);
    assert!(scene.shown().contains("› •••••••••\n"));
    scene.press(KeyCode::Enter);
    assert_eq!(reply.try_recv(), Ok(Reply::Typed("sk-secret".into())));
    scene.press(KeyCode::Up);
    assert!(!scene.shown().contains("secret"));
}

#[test]
fn ctrl_c_stops_then_clears_then_leaves() {
    let mut scene = Scene::busy();
    scene.write("draft");
    assert_eq!(scene.control('c'), Some(Input::Interrupt));
    scene.show(Update::Doing(None));
    assert_eq!([scene.control('c'), scene.control('c')], [None, Some(Input::Leave)]);
    assert_eq!(scene.screen.next_change(scene.now), None);
}

#[test]
fn a_draft_never_becomes_the_rest_of_a_command_that_is_handed_back() {
    let mut scene = Scene::new();
    scene.write("rm is what I fear");
    scene.show(Update::Draft("!ls".into()));
    assert_eq!(scene.press(KeyCode::Enter), Some(Input::Line("rm is what I fear".into())));
}

#[test]
fn a_retry_takes_back_the_text_so_far() {
    let mut scene = Scene::new();
    (0..500).for_each(|_| scene.event(json!({"type": "text", "text": "a void paragraph\n\n"})));
    assert!(scene.shown().contains("void"));
    scene.event(json!({"type": "retry", "reason": "overloaded", "delay_ms": 900}));
    assert_eq!(
        scene.shown().lines().take(3).collect::<Vec<_>>(),
        ["", "! overloaded; trying again in 1s", ""]
    );
}

#[test]
fn every_view_takes_any_size_and_any_key() {
    let keys = [
        KeyCode::Up,
        KeyCode::Down,
        KeyCode::PageUp,
        KeyCode::PageDown,
        KeyCode::End,
        KeyCode::Tab,
        KeyCode::Char('語'),
        KeyCode::Backspace,
    ];
    for view in 0..5 {
        let mut scene = Scene::busy();
        scene.reply("| a | b |\n|-|-|\n| 日本語 | c |\n\n> 1. - deep");
        scene.write(if view == 0 { "/" } else { "宽的字 and a longer line" });
        let _moves = (view == 1).then(|| scene.timeline(9));
        let _approval = (view == 2).then(|| scene.approval());
        let _picker = (view == 3).then(|| {
            scene.ask(Question { typing: Typing::Filters, ..Question::new("模型", ["a", "b"]) })
        });
        (view == 4).then(|| scene.show(Update::Page("Help".into(), diff::rows(PATCH, 99))));
        let sizes = [0, 1, 2, 3, 9, 30, 70]
            .into_iter()
            .flat_map(|width| [0, 1, 2, 4, 7, 13].map(|height| (width, height)));
        for ((width, height), key) in sizes.zip(keys.into_iter().cycle()) {
            assert_eq!(scene.sized(width, height).lines().count(), usize::from(height));
            scene.press(key);
        }
    }
}
