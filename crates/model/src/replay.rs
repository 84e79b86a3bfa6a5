//! A model whose replies come from a file.

use std::{
    fs::File,
    io::Read,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use sandbar_core::{Context, ErrorKind, OsText, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::{Model, Progress, Reply, Request, ToolCall, Watch, format::arguments_text};

const MAX_BYTES: u64 = 256 << 20;
const FORM: &str = r#"write one reply a line, such as {"text": "…", "tool_calls": [{"name": "shell", "arguments": {"command": "ls"}}]}"#;

/// Gives a file's replies in order, whatever it is asked, and then has nothing more to say.
#[derive(Debug)]
pub struct Replay {
    replies: Vec<Reply>,
    given: AtomicUsize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a reply")]
struct Line {
    text: Option<String>,
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tool call")]
struct Call {
    id: Option<String>,
    name: String,
    #[serde(default)]
    arguments: Value,
}

impl Replay {
    /// Reads and checks the whole file, so that a bad line is found before anything runs.
    pub fn open(path: &Path) -> Result<Self> {
        let name = OsText::from(path);
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
            .context(|| format!("cannot read the replay {name}"))
            .map_err(|error| error.with_kind(ErrorKind::Usage))?;
        Self::parse(&text)
            .map_err(|why| ErrorKind::Usage.error(format!("bad replay {name}: {why}")).hint(FORM))
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text.len() as u64 > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        }
        let replies = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'))
            .into_iter::<Line>()
            .map(|line| line.map(Reply::from).map_err(|error| error.to_string()))
            .collect::<Result<Vec<_>, _>>()?;
        if replies.is_empty() {
            return Err("it has no replies".into());
        }
        Ok(Self { replies, given: AtomicUsize::new(0) })
    }
}

impl From<Line> for Reply {
    fn from(line: Line) -> Self {
        let calls = line.tool_calls.into_iter().flatten().map(|call| ToolCall {
            id: call.id.unwrap_or_else(ToolCall::random_id),
            name: call.name,
            arguments: arguments_text(&call.arguments),
        });
        Self { text: line.text.unwrap_or_default(), calls: calls.collect(), ..Self::default() }
    }
}

#[async_trait]
impl Model for Replay {
    fn name(&self) -> &str {
        "replay"
    }

    fn provider(&self) -> &str {
        "replay"
    }

    async fn reply(&self, _: &Request<'_>, watch: &Watch<'_>) -> Result<Reply> {
        let next = self.given.fetch_add(1, Ordering::Relaxed);
        let reply = self.replies.get(next).cloned().unwrap_or_default();
        if !reply.text.is_empty() {
            watch(Progress::Text(&reply.text));
        }
        Ok(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = r#"{"tool_calls": [{"id": "1", "name": "shell", "arguments": {"a": 1}}]}"#;

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let clean = Replay::parse(&format!("{CALL}\n{{\"text\": \"done\"}}\n")).unwrap();
        let saved = Replay::parse(&format!("\u{feff}{CALL}\r\n\r\n {{\"text\": \"done\"}}"));
        assert_eq!(saved.unwrap().replies, clean.replies);
        assert_eq!(clean.replies[0].calls[0].arguments, r#"{"a":1}"#);
    }

    #[test]
    fn a_misspelt_field_is_refused_with_its_line() {
        let why = Replay::parse(&format!("{CALL}\n{{\"tool_call\": []}}\n")).unwrap_err();
        assert!(why.contains("unknown field `tool_call`") && why.contains("line 2"), "{why}");
        assert_eq!(Replay::parse(" \n").unwrap_err(), "it has no replies");
    }
}
