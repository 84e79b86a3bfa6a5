//! Carries out a [`Search`] over any [`Files`]: a disk's, or those of a sandbox in memory.

mod lines;
mod walk;

use std::{
    ffi::OsString,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use grep_regex::RegexMatcher;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sandbar_core::{Context, ErrorKind, Hit, Hits, OsText, Result, Search, text::one_line};

use self::walk::Walk;

const MAX_THREADS: usize = 8;

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// Something that is listed but never opened, such as a link or a FIFO.
    Other,
}

/// The files to search. Paths are absolute, and methods may block.
pub trait Files: Sync {
    /// What a path leads to, through any links.
    fn kind(&self, path: &Path) -> io::Result<Kind>;

    /// What a directory holds, in any order. A link is [`Kind::Other`].
    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, Kind)>>;

    /// Opens a regular file.
    fn open(&self, file: &Path) -> io::Result<Box<dyn Read + '_>>;
}

/// A search that has been checked.
pub struct Query {
    search: Search,
    pattern: Option<RegexMatcher>,
    /// The glob, and whether the paths that are wanted match it or do not.
    glob: Option<(Gitignore, bool)>,
    limit: usize,
}

impl Query {
    /// Compiles the pattern and the glob.
    pub fn new(search: &Search) -> Result<Self> {
        let pattern = search.pattern.as_deref().map(|it| lines::matcher(it, search.ignore_case));
        Ok(Self {
            pattern: pattern.transpose()?,
            glob: search.glob.as_deref().filter(|it| !it.is_empty()).map(glob).transpose()?,
            limit: search.limit.unwrap_or(Search::MAX_HITS).min(Search::MAX_HITS),
            search: search.clone(),
        })
    }

    /// Searches from `start`, and blocks. What cannot be read below there is passed over.
    pub fn run(&self, files: &impl Files, workspace: &Path, start: &Path) -> Result<Hits> {
        let in_workspace = |path: &Path| OsText::from(path.strip_prefix(workspace).unwrap_or(path));
        let walk = Walk::new(files, workspace, start, &self.search)
            .context(|| format!("cannot search {}", in_workspace(start)))?;
        let paths = walk.filter(|(path, kind)| self.wants(path, *kind, [start, workspace]));
        let mut hits: Vec<_> = match &self.pattern {
            None => (paths.take(self.limit + 1))
                .map(|(path, kind)| Hit {
                    path: in_workspace(&path),
                    is_directory: kind == Kind::Directory,
                    line: None,
                })
                .collect(),
            Some(pattern) => {
                let paths = paths.filter_map(|(path, kind)| (kind == Kind::File).then_some(path));
                let found = self.look_through(files, pattern, paths).into_iter();
                let hits = found.flat_map(|(_, path, lines)| {
                    let path = in_workspace(&path);
                    let hit = move |line| Hit { path: path.clone(), is_directory: false, line };
                    lines.into_iter().map(Some).map(hit)
                });
                hits.collect()
            }
        };
        let more = hits.len() > self.limit;
        hits.truncate(self.limit);
        Ok(Hits { hits, more })
    }

    /// A glob may be written from either of the `bases`.
    fn wants(&self, path: &Path, kind: Kind, bases: [&Path; 2]) -> bool {
        let Some((glob, wanted)) = self.glob.as_ref().filter(|_| path != bases[0]) else {
            return true;
        };
        let mut relative = bases.into_iter().filter_map(|base| path.strip_prefix(base).ok());
        let is_directory = kind == Kind::Directory;
        relative.any(|it| glob.matched_path_or_any_parents(it, is_directory).is_ignore()) == *wanted
    }

    /// The threads take files in order and finish each, so when they stop at the limit, no earlier
    /// hit is missing and few later ones are held.
    fn look_through(
        &self,
        files: &impl Files,
        pattern: &RegexMatcher,
        paths: impl Iterator<Item = PathBuf> + Send,
    ) -> Vec<(usize, PathBuf, Vec<lines::Line>)> {
        let (paths, count) = (Mutex::new(paths.enumerate()), AtomicUsize::new(0));
        let next = || {
            let is_enough = count.load(Ordering::Relaxed) > self.limit;
            if is_enough { None } else { paths.lock().ok()?.next() }
        };
        let work = || {
            let (mut finder, mut found) = (lines::Finder::new(pattern.clone()), Vec::new());
            while let Some((place, path)) = next() {
                let Ok(file) = files.open(&path) else { continue };
                let lines = finder.find(file, self.limit + 1);
                if !lines.is_empty() {
                    count.fetch_add(lines.len(), Ordering::Relaxed);
                    found.push((place, path, lines));
                }
            }
            found
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut found = thread::scope(|scope| {
            // A sandbox at its limit of processes gets no more threads, and still its answer.
            let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).filter_map(start).collect();
            let mut found = work();
            for other in others {
                found.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            found
        });
        found.sort_unstable_by_key(|(place, ..)| *place);
        found
    }
}

fn glob(text: &str) -> Result<(Gitignore, bool)> {
    let (wanted, line) = text.strip_prefix('!').map_or((true, text), |rest| (false, rest));
    let line = match line.strip_prefix("./") {
        Some(rest) => format!("/{rest}"),
        None if line.starts_with('#') => format!("\\{line}"),
        None => line.to_owned(),
    };
    let built = GitignoreBuilder::new(".").add_line(None, &line).and_then(|lines| lines.build());
    let refuse =
        |why: ignore::Error| ErrorKind::Usage.error(format!("{:.500}", one_line(why.to_string())));
    Ok((built.map_err(refuse)?, wanted))
}

#[cfg(test)]
mod tests;
