//! The tools that read, write and edit a file.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures::TryStreamExt;
use sandbar_core::{ErrorKind, Result, byte_stream, text::count};
use sandbar_model::{ToolCall, ToolSpec};
use serde::Deserialize;

use super::{Answer, Context, MAX_OUTPUT, Tool, arguments, spec};
use crate::text_file::TextFile;

/// The largest file that is read or edited, which happens in memory.
const MAX_FILE: usize = 32 << 20;
const MAX_LINE: usize = 2000;
const PATH: [&str; 3] =
    ["path", "string", "The file: absolute, or relative to where commands start."];

pub(super) struct ReadFile;

#[derive(Deserialize)]
struct ReadArguments {
    path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[async_trait]
impl Tool for ReadFile {
    fn spec(&self) -> ToolSpec {
        spec(
            "read_file",
            "Returns a text file's lines. A long file comes a part at a time.",
            &[PATH],
            &[
                ["offset", "integer", "The first line, counting from 1."],
                ["limit", "integer", "The most lines to return."],
            ],
        )
    }

    async fn run(&self, call: &ToolCall, context: &Context<'_>) -> Result<Answer> {
        let ReadArguments { path, offset, limit } = arguments(call)?;
        let file = read(context, &path).await?;
        let limit = limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let mut answer = page(&file.text(), offset.unwrap_or(1).max(1), limit);
        let oddities = file.oddities().join(" and ");
        if !oddities.is_empty() {
            answer
                .advice
                .push(format!("saved with {oddities}: edit_file keeps that, write_file does not"));
        }
        Ok(answer)
    }
}

fn page(text: &str, first: usize, limit: usize) -> Answer {
    let (mut answer, mut last, mut cut) = (Answer::default(), first - 1, false);
    for line in text.lines().skip(first - 1).take(limit) {
        // Minified code has lines longer than a whole page.
        let kept =
            if line.len() > MAX_OUTPUT { line.floor_char_boundary(MAX_LINE) } else { line.len() };
        if answer.output.len() + kept > MAX_OUTPUT {
            break;
        }
        cut |= kept < line.len();
        answer.output.extend([&line[..kept], if kept < line.len() { "…\n" } else { "\n" }]);
        last += 1;
    }
    answer.output.pop();
    let total = text.lines().count();
    if last < first {
        answer.advice.push(format!("the file has {}", count(total as u64, "line")));
    } else if last < total {
        answer
            .advice
            .push(format!("lines {first} to {last} of {total}: go on with `offset` {}", last + 1));
    }
    if cut {
        answer.advice.push("very long lines are cut at …: use the shell to see the rest".into());
    }
    answer
}

pub(super) struct WriteFile;

#[derive(Deserialize)]
struct WriteArguments {
    path: PathBuf,
    content: String,
}

#[async_trait]
impl Tool for WriteFile {
    fn spec(&self) -> ToolSpec {
        spec(
            "write_file",
            "Creates a file, and the directories above it, or replaces all of an existing one.",
            &[PATH, ["content", "string", "All that the file is to hold."]],
            &[],
        )
    }

    async fn run(&self, call: &ToolCall, context: &Context<'_>) -> Result<Answer> {
        let WriteArguments { path, content } = arguments(call)?;
        let output = format!("wrote {}", count(content.lines().count() as u64, "line"));
        Ok(Answer { output, ..write(context, call, &path, content.into_bytes()).await? })
    }
}

pub(super) struct EditFile;

#[derive(Deserialize)]
struct EditArguments {
    path: PathBuf,
    old: String,
    new: String,
    replace_all: Option<bool>,
}

#[async_trait]
impl Tool for EditFile {
    fn spec(&self) -> ToolSpec {
        spec(
            "edit_file",
            "Replaces text in a file. `old` must match in exactly one place, whitespace included, or \
             nothing changes. The file keeps its encoding and line endings.",
            &[
                PATH,
                ["old", "string", "The text to replace."],
                ["new", "string", "What takes its place."],
            ],
            &[["replace_all", "boolean", "Replaces every match."]],
        )
    }

    async fn run(&self, call: &ToolCall, context: &Context<'_>) -> Result<Answer> {
        let EditArguments { path, old, new, replace_all } = arguments(call)?;
        let mut file = read(context, &path).await?;
        let output = match file.replace(&old, &new, replace_all.unwrap_or(false))?[..] {
            [line] => format!("replaced the text at line {line}"),
            ref lines => format!("replaced {} matches", lines.len()),
        };
        Ok(Answer { output, ..write(context, call, &path, file.encode()?).await? })
    }
}

/// No shell sees the path, so `~` would become a directory of that name in the project.
fn locate(context: &Context<'_>, path: &Path) -> Result<PathBuf> {
    if path.starts_with("~") || path.starts_with("$HOME") {
        let error = ErrorKind::Usage.error("a path is not expanded");
        return Err(error.hint("give it in full; `echo $HOME` shows the home directory"));
    }
    Ok(context.cwd().join(path))
}

async fn read(context: &Context<'_>, path: &Path) -> Result<TextFile> {
    let mut pieces = context.sandbox.read(&locate(context, path)?).await?;
    let mut bytes = Vec::new();
    while let Some(piece) = pieces.try_next().await? {
        bytes.extend_from_slice(&piece);
        if bytes.len() > MAX_FILE {
            return Err(ErrorKind::Limit
                .error(format!("the file is larger than {} MiB", MAX_FILE >> 20))
                .hint("use the shell: grep, sed, head or tail"));
        }
    }
    TextFile::decode(bytes)
}

async fn write(
    context: &Context<'_>,
    call: &ToolCall,
    path: &Path,
    bytes: Vec<u8>,
) -> Result<Answer> {
    let path = locate(context, path)?;
    let shown = path.strip_prefix(&context.options.workspace).unwrap_or(&path);
    let action = context.action(format!("{} {}", call.name, shown.display()));
    let written = context.sandbox.write(&action, &path, byte_stream(bytes)).await?;
    Ok(Answer {
        steps: written.step.into_iter().collect(),
        notes: written.notes,
        ..Answer::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_of_a_long_file_add_up_to_it() {
        let text: String = (0..20_000).map(|line| format!("line {line}\n")).collect();
        let mut read = String::new();
        while read.len() < text.len() {
            let next = read.lines().count() + 1;
            let answer = page(&text, next, usize::MAX);
            assert!(answer.output.len() <= MAX_OUTPUT);
            read += &(answer.output + "\n");
            let offset = format!("`offset` {}", read.lines().count() + 1);
            assert!(read == text || answer.advice[0].ends_with(&offset));
        }
        assert_eq!(read, text);
    }

    #[test]
    fn an_empty_file_or_an_endless_line_still_gets_an_answer() {
        assert_eq!(page("", 1, 10).text(), "[the file has 0 lines]");
        let answer = page(&format!("{}\nnext", "語".repeat(MAX_OUTPUT)), 1, 10);
        assert!(answer.output.ends_with("語…\nnext") && answer.output.len() < 2 * MAX_LINE);
    }
}
