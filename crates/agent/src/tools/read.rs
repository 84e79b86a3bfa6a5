//! The `read_file` tool.

use std::path::PathBuf;

use async_trait::async_trait;
use sandbar_core::{ErrorKind, Result, text::count};
use serde::Deserialize;

use super::{Answer, Context, MAX_OUTPUT, Tool, Toolbox, target::Target};
use crate::text_file::TextFile;

const MAX_LINE: usize = 2000;

#[derive(Deserialize)]
pub(super) struct ReadFile {
    path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[async_trait]
impl Tool for ReadFile {
    async fn run(&self, tools: &Toolbox, _: &Context<'_>) -> Result<Answer> {
        let target = Target::new(tools, &self.path)?;
        let content = target.read().await;
        match &content {
            Ok(content) => target.see(content).await,
            Err(error) if error.kind == ErrorKind::NotFound => target.see(b"").await,
            Err(_) => {}
        }
        let file = TextFile::decode(content?)?;
        let limit = self.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let mut answer = page(&file.text(), self.offset.unwrap_or(1).max(1), limit);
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
