//! The `search` and `list` tools.

use std::path::PathBuf;

use async_trait::async_trait;
use sandbar_core::{Hit, Hits, Result, Search};
use serde::Deserialize;

use super::{Answer, Context, MAX_OUTPUT, Tool, Toolbox};
use crate::excerpt::readable;

const MAX_MATCHES: usize = 200;
const MAX_LISTED: usize = 500;
const USUAL_DEPTH: usize = 2;

#[derive(Deserialize)]
pub(super) struct Find {
    pattern: String,
    #[serde(default)]
    ignore_case: bool,
    #[serde(flatten)]
    place: Place,
}

#[derive(Deserialize)]
pub(super) struct List {
    depth: Option<usize>,
    #[serde(flatten)]
    place: Place,
}

#[derive(Deserialize)]
struct Place {
    #[serde(default)]
    path: PathBuf,
    glob: Option<String>,
    #[serde(default)]
    all: bool,
}

impl Place {
    fn search(&self, tools: &Toolbox, limit: usize) -> Result<Search> {
        let (path, glob) = (tools.locate(&self.path)?.into(), self.glob.clone());
        Ok(Search { path, glob, all: self.all, limit: Some(limit), ..Search::default() })
    }

    fn nothing(&self, found: &str) -> Answer {
        let advice = (!self.all).then(|| "what git ignores was left out; `all` includes it".into());
        Answer { advice: advice.into_iter().collect(), ..Answer::saying(found) }
    }
}

#[async_trait]
impl Tool for Find {
    async fn run(&self, tools: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        let (pattern, ignore_case) = (Some(self.pattern.clone()), self.ignore_case);
        let search = Search { pattern, ignore_case, ..self.place.search(tools, MAX_MATCHES)? };
        let Hits { hits, more } = context.unless_stopped(tools.sandbox.search(&search)).await?;
        if hits.is_empty() {
            return Ok(self.place.nothing("no line matches"));
        }
        let lines = hits.chunk_by(|one, other| one.path == other.path).flat_map(|file| {
            let lines = file.iter().filter_map(|hit| hit.line.as_ref());
            let lines =
                lines.map(|(number, text)| format!("{number}:{}", readable(text.as_bytes())));
            std::iter::once(tools.shown(file[0].path.as_path()).to_string()).chain(lines)
        });
        Ok(fitted(lines, more, "there are more: narrow the pattern, the path or the glob"))
    }
}

#[async_trait]
impl Tool for List {
    async fn run(&self, tools: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        let asked = self.depth.filter(|&depth| depth > 0);
        let is_overview = asked.is_none() && self.place.glob.is_none();
        let depth = if is_overview { Some(USUAL_DEPTH) } else { asked };
        let search = Search { depth, ..self.place.search(tools, MAX_LISTED)? };
        let mut found = context.unless_stopped(tools.sandbox.search(&search)).await?;
        // All of one level says more than the start of two.
        let is_shallow = is_overview && found.more;
        if is_shallow {
            found = context
                .unless_stopped(tools.sandbox.search(&Search { depth: Some(1), ..search }))
                .await?;
        }
        if found.hits.is_empty() {
            return Ok(self.place.nothing("there is nothing"));
        }
        let lines = found.hits.iter().map(|Hit { path, is_directory, .. }| {
            format!("{}{}", tools.shown(path.as_path()), if *is_directory { "/" } else { "" })
        });
        let mut answer = fitted(lines, found.more, "there are more: narrow the path or the glob");
        answer.advice.extend(is_shallow.then(|| "one level only, since two are too many".into()));
        Ok(answer)
    }
}

/// As many of the lines as fit an answer, and the `advice` if that is not all there are.
pub(super) fn fitted(
    lines: impl IntoIterator<Item = String>,
    mut more: bool,
    advice: &str,
) -> Answer {
    let mut answer = Answer::default();
    for line in lines {
        if answer.output.len() + line.len() > MAX_OUTPUT {
            more = true;
            break;
        }
        answer.output.extend([&line, "\n"]);
    }
    answer.output.pop();
    answer.advice.extend(more.then(|| advice.to_owned()));
    answer
}
