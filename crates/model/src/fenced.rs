//! Tool calls for a model that has none: it is told of the tools in words, and writes fenced JSON.

mod scanner;

use std::{
    fmt::Write,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sandbar_core::Result;
use serde_json::{Value, json};
use tokio::sync::Notify;

use self::scanner::Scanner;
use crate::{
    Facts, Message, Model, Progress, Reply, Request, Stop, ToolCall, Usage, Watch,
    conversation::alike, exchange::or_no_output, usage::tokens_in,
};

/// How long a model that has closed its fence gets to end its reply. Only then are tokens counted.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Fenced {
    model: Box<dyn Model>,
    history: Mutex<History>,
}

/// The conversation, and each of its messages as plain text.
#[derive(Default)]
struct History {
    seen: Vec<Message>,
    written: Vec<Message>,
}

impl Fenced {
    pub fn new(model: Box<dyn Model>) -> Self {
        Self { model, history: Mutex::default() }
    }

    /// Hangs up on a model that goes on after its call, since it is making up the result.
    async fn ask(&self, plain: &Request<'_>, names: &[&str], watch: &Watch<'_>) -> Result<Reply> {
        let scanner = Mutex::new(Scanner::new(names));
        let (closed, overran) = (Notify::new(), Notify::new());
        let written = AtomicUsize::new(0);
        let listen = |progress: Progress<'_>| {
            if let Progress::Text(text) | Progress::Thinking(text) = progress {
                written.fetch_add(text.len(), Ordering::Relaxed);
            }
            let mut scanner = scanner.lock();
            match progress {
                Progress::Text(text) => {
                    show(scanner.read(text), watch);
                    if scanner.has_overrun() {
                        overran.notify_one();
                    } else if scanner.has_call() {
                        closed.notify_one();
                    }
                }
                // The call is whole, whatever became of the rest of the reply.
                _ if scanner.has_call() => overran.notify_one(),
                Progress::Retry { .. } => {
                    *scanner = Scanner::new(names);
                    watch(progress);
                }
                Progress::Thinking(_) | Progress::Note(_) => watch(progress),
            }
        };
        let lingered = async {
            closed.notified().await;
            tokio::time::sleep(GRACE).await;
        };
        let reply = tokio::select! {
            biased;
            reply = self.model.reply(plain, &listen) => Some(reply),
            () = overran.notified() => None,
            () = lingered => None,
        };
        let mut scanner = scanner.into_inner();
        let mut reply = match reply {
            Some(Ok(reply)) => reply,
            Some(Err(error)) if !scanner.has_call() => return Err(error),
            _ => Reply { usage: self.estimate(plain, written.into_inner()), ..Reply::default() },
        };
        if scanner.has_call() && reply.stop == Stop::CutOff {
            reply.stop = Stop::Finished;
        }
        show(scanner.end(), watch);
        let (text, call) = scanner.into_parts();
        reply.calls.extend(call);
        Ok(Reply { text, native: None, ..reply })
    }

    /// A server counts tokens at a reply's end, but bills one that was cut short all the same.
    fn estimate(&self, plain: &Request<'_>, written: usize) -> Usage {
        let texts = plain.messages.iter().map(|message| match message {
            Message::User(text) | Message::Reply(Reply { text, .. }) => text.len(),
            Message::Results(_) => 0,
        });
        let [input_tokens, output_tokens] =
            [plain.system.len() + texts.sum::<usize>(), written].map(tokens_in);
        let usage = Usage { input_tokens, output_tokens, estimated: true, ..Usage::default() };
        Usage { cost: self.facts().price.and_then(|price| price.of(&usage)), ..usage }
    }
}

fn show(text: &str, watch: &Watch<'_>) {
    if !text.is_empty() {
        watch(Progress::Text(text));
    }
}

#[async_trait]
impl Model for Fenced {
    fn name(&self) -> &str {
        self.model.name()
    }

    fn provider(&self) -> &str {
        self.model.provider()
    }

    fn facts(&self) -> Facts {
        self.model.facts()
    }

    async fn reply(&self, request: &Request<'_>, watch: &Watch<'_>) -> Result<Reply> {
        let mut history = std::mem::take(&mut *self.history.lock());
        let same = alike(&history.seen, request.messages);
        history.seen.splice(same.., request.messages[same..].iter().cloned());
        history.written.splice(same.., request.messages[same..].iter().map(as_text));

        let mut system = request.system.to_owned();
        if !request.tools.is_empty() {
            system += concat!("\n\n", include_str!("fenced/instructions.md"));
        }
        for tool in request.tools {
            let _ =
                write!(system, "\n## {}\n{}\n{}\n", tool.name, tool.description, tool.parameters);
        }
        let names: Vec<_> = request.tools.iter().map(|tool| tool.name.as_str()).collect();
        let plain = Request { system: &system, messages: &history.written, tools: &[] };
        let reply = self.ask(&plain, &names, watch).await;
        *self.history.lock() = history;
        reply
    }
}

fn as_text(message: &Message) -> Message {
    match message {
        Message::User(_) => message.clone(),
        Message::Reply(reply) => {
            let parts =
                [reply.text.trim().to_owned()].into_iter().chain(reply.calls.iter().map(fence));
            let text = parts.collect::<Vec<_>>().join("\n\n").trim_start().to_owned();
            Message::Reply(Reply { text, ..Reply::default() })
        }
        Message::Results(results) => {
            let blocks = results.iter().map(|result| {
                // What a command printed must not be able to pass for the user's own words.
                let text = or_no_output(&result.text).replace("</tool_result", "<\\/tool_result");
                let failed = if result.is_error { " error=\"true\"" } else { "" };
                format!("<tool_result{failed}>\n{text}\n</tool_result>")
            });
            Message::User(blocks.collect::<Vec<_>>().join("\n\n"))
        }
    }
}

/// A broken call is shown as the model wrote it, so that it can see its mistake.
fn fence(call: &ToolCall) -> String {
    let body = match serde_json::from_str::<Value>(&call.arguments) {
        Ok(arguments) => format!(r#"{{"name": {}, "arguments": {arguments}}}"#, json!(call.name)),
        Err(_) => call.arguments.clone(),
    };
    format!("```tool_call\n{body}\n```")
}
