//! What the model can call. Every tool works through the sandbox.

mod files;
mod shell;

use std::{
    fmt::Write,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use sandbar_core::{
    Action, ChangeKind, Ending, Error, ErrorKind, Result, Sandbox, SessionId, Step, TurnId,
};
use sandbar_model::{ToolCall, ToolSpec};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::{Event, Options};

/// The most bytes of output in one result: about 8,000 tokens.
const MAX_OUTPUT: usize = 30_000;
/// The most changed files that a result names.
const MAX_NAMED: usize = 20;

#[async_trait]
pub(crate) trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// Checks all of the call's arguments before it does anything.
    async fn run(&self, call: &ToolCall, context: &Context<'_>) -> Result<Answer>;
}

pub(crate) fn all() -> Vec<Box<dyn Tool>> {
    vec![
        Box::new(shell::Shell),
        Box::new(files::ReadFile),
        Box::new(files::WriteFile),
        Box::new(files::EditFile),
    ]
}

/// What a tool has to work with.
pub(crate) struct Context<'a> {
    pub sandbox: &'a dyn Sandbox,
    pub options: &'a Options,
    pub session: SessionId,
    pub turn: TurnId,
    /// Asks a tool to end early. It still answers, so that what it changed is known.
    pub stop: CancellationToken,
    /// Whether a command has removed the directory in which commands start.
    pub is_cwd_gone: AtomicBool,
    pub emit: &'a (dyn Fn(Event) + Send + Sync),
}

impl Context<'_> {
    fn cwd(&self) -> &Path {
        if self.is_cwd_gone.load(Ordering::Relaxed) {
            &self.options.workspace
        } else {
            &self.options.cwd
        }
    }

    fn action(&self, label: impl Into<String>) -> Action {
        Action::new(label).in_turn(self.session.clone(), self.turn.clone())
    }
}

/// What came of a call.
#[derive(Default)]
pub(crate) struct Answer {
    pub output: String,
    pub is_error: bool,
    pub ending: Option<Ending>,
    pub steps: Vec<Step>,
    /// For the user and the model.
    pub notes: Vec<String>,
    /// For the model alone.
    pub advice: Vec<String>,
}

impl From<&Error> for Answer {
    fn from(error: &Error) -> Self {
        let advice = error.hint.iter().cloned().collect();
        Self { output: error.message.clone(), is_error: true, advice, ..Self::default() }
    }
}

impl Answer {
    /// What the model is told: the output, and Sandbar's own words in brackets.
    pub fn text(&self) -> String {
        let ending = self.ending.map(|ending| ending.to_string());
        let remarks = ending.into_iter().chain(self.steps.iter().map(changes));
        let remarks = remarks.chain(self.notes.iter().chain(&self.advice).cloned());
        let output = (!self.output.is_empty()).then(|| self.output.clone());
        let lines = output.into_iter().chain(remarks.map(|remark| format!("[{remark}]")));
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn into_event(self, id: String) -> Event {
        let Self { output, is_error, ending, steps, notes, .. } = self;
        Event::ToolResult { id, output, is_error, ending, steps, notes }
    }
}

fn changes(step: &Step) -> String {
    let named = step.files.iter().take(MAX_NAMED).map(|file| match file.kind {
        ChangeKind::Added => format!("added {}", file.path),
        ChangeKind::Modified => format!("modified {}", file.path),
        ChangeKind::Deleted => format!("deleted {}", file.path),
    });
    let mut parts: Vec<_> = named.chain(step.git.then(|| "git's own files".to_owned())).collect();
    if parts.is_empty() {
        parts.push("no file's content".to_owned());
    }
    let mut text = format!("changed in the workspace: {}", parts.join(", "));
    let sandbar_core::ChangeCounts { added, modified, deleted } = step.changes;
    if added + modified + deleted > MAX_NAMED as u64 {
        let _ = write!(text, "; in all {added} added, {modified} modified, {deleted} deleted");
    }
    text
}

/// A tool's description. Each parameter is a name, a JSON type and what it means.
fn spec(name: &str, description: &str, required: &[[&str; 3]], optional: &[[&str; 3]]) -> ToolSpec {
    let properties: Map<_, _> = (required.iter().chain(optional))
        .map(|[name, kind, meaning]| {
            ((*name).to_owned(), json!({"type": kind, "description": meaning}))
        })
        .collect();
    let required: Value = required.iter().map(|[name, ..]| *name).collect();
    ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
    }
}

fn arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T> {
    let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    // By way of a map, since serde would also take an array for a struct.
    let parsed = serde_json::from_str(text).and_then(|map| T::deserialize(Value::Object(map)));
    parsed.map_err(|error| {
        let mut why = error.to_string();
        why.truncate(why.floor_char_boundary(300));
        ErrorKind::Usage
            .error(format!("not run: the arguments of {} are wrong: {why}", call.name))
            .hint("send the call again, with a JSON object that fits the tool's schema")
    })
}
