//! The `outline` tool: what a file or a project defines, and where a name is defined and used.

mod languages;
mod syntax;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures::{Stream, StreamExt};
use sandbar_core::{Context as _, Error, ErrorKind, Hit, OsText, Result, Search, text::count};
use serde::Deserialize;

use self::{languages::Language, syntax::Source};
use super::{Answer, Context, MAX_OUTPUT, Tool, Toolbox, search::fitted};
use crate::text_file::TextFile;

/// The largest file that is parsed. Its tree takes some thirty times as much memory.
const MAX_FILE: usize = 2 << 20;
/// The most files that one call parses, and how many at a time.
const MAX_FILES: usize = 200;
const AT_ONCE: usize = 4;
const MAX_SYMBOL: usize = 200;
/// Words that are likely to come just before a name where it is defined.
#[rustfmt::skip]
const DEFINING: &[&str] = &[
    "class", "const", "def", "#define", "enum", "fn", "func", "function", "interface", "record",
    "struct", "trait", "type",
];

#[derive(Deserialize)]
pub(super) struct Outline {
    #[serde(default)]
    path: PathBuf,
    symbol: Option<String>,
}

#[async_trait]
impl Tool for Outline {
    async fn run(&self, tools: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        let (path, glob) = (tools.locate(&self.path)?.into(), Some(Language::glob()));
        let sources = Search { path, glob, ..Search::default() };
        let work = async {
            match &self.symbol {
                Some(symbol) => find(tools, sources, symbol).await,
                None => outline(tools, sources).await,
            }
        };
        context.unless_stopped(work).await
    }
}

async fn outline(tools: &Toolbox, sources: Search) -> Result<Answer> {
    let found = tools.sandbox.search(&Search { limit: Some(2 * MAX_FILES), ..sources }).await?;
    let files = found.hits.into_iter().filter(|hit| !hit.is_directory).map(|hit| hit.path);
    let files: Vec<_> = files.filter(|path| Language::of(path.as_path()).is_some()).collect();
    if files.is_empty() {
        let error = ErrorKind::NotFound.error(format!("no file there is in {}", Language::NAMES));
        return Err(error.hint("use read_file or search"));
    }
    // Of many files, only what is outermost fits.
    let depth = if files.len() == 1 { usize::MAX } else { usize::from(files.len() <= 20) };
    let (mut lines, mut length, more) = (Vec::new(), 0, found.more || files.len() > MAX_FILES);
    let mut outlines = parse_each(tools, files, move |source| source.outline(depth));
    while length <= MAX_OUTPUT
        && let Some((path, outline)) = outlines.next().await.transpose()?
    {
        let start = lines.len();
        lines.push(tools.shown(path.as_path()).to_string());
        lines.extend(outline.unwrap_or_else(|error| vec![format!("({error})")]));
        length += lines[start..].iter().map(|line| line.len() + 1).sum::<usize>();
    }
    Ok(fitted(lines, more, "there is more: name a directory, a file or a symbol"))
}

async fn find(tools: &Toolbox, sources: Search, symbol: &str) -> Result<Answer> {
    let name = symbol.trim().trim_end_matches("()").rsplit([':', '.']).next().unwrap_or_default();
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
    if name.is_empty() || name.len() > MAX_SYMBOL || !name.chars().all(is_in_name) {
        let error = ErrorKind::Usage.error("`symbol` must be one name");
        return Err(error.hint("use search for other text"));
    }
    let pattern = Some(format!(r"\b{{start-half}}{}\b{{end-half}}", name.replace('$', r"\$")));
    let found = tools.sandbox.search(&Search { pattern, ..sources }).await?;
    let mut files: Vec<_> = found.hits.chunk_by(|one, other| one.path == other.path).collect();
    files.retain(|hits| Language::of(hits[0].path.as_path()).is_some());
    files.sort_by_cached_key(|hits| !hits.iter().any(|hit| may_define(hit, name)));
    let more = found.more || files.len() > MAX_FILES;
    let files = files.into_iter().map(|hits| hits[0].path.clone()).collect();

    let (mut definitions, mut uses, mut unread, wanted) =
        (Vec::new(), Vec::new(), 0, name.to_owned());
    let mut parsed = parse_each(tools, files, move |source| source.mentions(&wanted));
    while let Some((path, mentions)) = parsed.next().await.transpose()? {
        unread += u64::from(mentions.is_err());
        let (path, mentions) = (tools.shown(path.as_path()), mentions.unwrap_or_default());
        definitions.extend(mentions.definitions.iter().map(|line| format!("{path}:{line}")));
        uses.extend((!mentions.uses.is_empty()).then(|| path.to_string()));
        uses.extend(mentions.uses);
    }
    let section = |title: &str, lines: Vec<String>| {
        let end = if lines.is_empty() { " nowhere" } else { ":" };
        std::iter::once(format!("{title}{end}")).chain(lines)
    };
    let lines = section("defined", definitions).chain(section("used", uses));
    let mut answer = fitted(lines, more, "there is more: name a directory or a file");
    let unread = (unread > 0).then(|| count(unread, "file"));
    answer.advice.extend(
        unread.map(|files| format!("{files} with that name could not be parsed: use search")),
    );
    Ok(answer)
}

/// Only decides which files are parsed first, where there are too many.
fn may_define(hit: &Hit, name: &str) -> bool {
    let Some((_, line)) = &hit.line else { return false };
    let before = line.split(name).next().unwrap_or_default();
    !line.starts_with([' ', '\t'])
        || before.split_whitespace().next_back().is_some_and(|word| DEFINING.contains(&word))
}

/// What `read` makes of each of the first files, in order. Only a lost sandbox fails them all.
fn parse_each<T: Send + 'static>(
    tools: &Toolbox,
    files: Vec<OsText>,
    read: impl Fn(&Source) -> T + Clone + Send + Sync + 'static,
) -> impl Stream<Item = Result<(OsText, Result<T>)>> + Unpin {
    let parsed = futures::stream::iter(files).take(MAX_FILES).map(move |path| {
        let read = read.clone();
        async move {
            match parse(tools, path.as_path(), read).await {
                Err(error @ Error { kind: ErrorKind::Sandbox, .. }) => Err(error),
                parsed => Ok((path, parsed)),
            }
        }
    });
    parsed.buffered(AT_ONCE)
}

async fn parse<T: Send + 'static>(
    tools: &Toolbox,
    path: &Path,
    read: impl FnOnce(&Source) -> T + Send + 'static,
) -> Result<T> {
    let language = Language::of(path).ok_or_else(|| ErrorKind::Usage.error("it is not code"))?;
    let bytes = tools.read(&tools.workspace.join(path), MAX_FILE).await?;
    let parsing = tokio::task::spawn_blocking(move || {
        Ok(read(&Source::parse(language, TextFile::decode(bytes)?.text().into_owned())?))
    });
    parsing.await.context(|| "cannot parse it")?
}
