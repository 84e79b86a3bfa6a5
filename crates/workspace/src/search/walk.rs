//! Goes through a directory in the order of its paths, and leaves out what git would ignore.

use std::{
    ffi::OsString,
    io::{self, Read},
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sandbar_core::Search;

use super::{Files, Kind};

/// The most of a `.gitignore` that is read.
const MAX_RULES: u64 = 1 << 20;

pub struct Walk<'a, F> {
    files: &'a F,
    all: bool,
    /// The directories above the next path, the outermost first.
    levels: Vec<Level>,
    max_levels: usize,
    /// The start, if that is no directory.
    lone: Option<(PathBuf, Kind)>,
}

struct Level {
    directory: PathBuf,
    /// What is still to come, last first.
    left: Vec<(OsString, Kind)>,
    rules: Option<Gitignore>,
    /// The rules of the directories above a repository do not hold in it.
    is_repository: bool,
}

impl<'a, F: Files> Walk<'a, F> {
    pub fn new(files: &'a F, workspace: &Path, start: &Path, search: &Search) -> io::Result<Self> {
        let mut walk =
            Self { files, all: search.all, levels: Vec::new(), max_levels: 0, lone: None };
        match files.kind(start)? {
            Kind::Directory if search.depth == Some(0) => {}
            Kind::Directory => {
                let above = start.ancestors().skip(1).take_while(|it| it.starts_with(workspace));
                let holds =
                    |directory: &Path, name: &str| files.kind(&directory.join(name)).is_ok();
                walk.levels = above.map(|it| walk.level(it, |name| holds(it, name))).collect();
                walk.levels.reverse();
                walk.max_levels =
                    walk.levels.len().saturating_add(search.depth.unwrap_or(usize::MAX));
                walk.enter(start)?;
            }
            kind => walk.lone = Some((start.to_owned(), kind)),
        }
        Ok(walk)
    }

    fn enter(&mut self, directory: &Path) -> io::Result<()> {
        let mut left = self.files.list(directory)?;
        left.sort_unstable_by(|(one, _), (other, _)| other.cmp(one));
        let level = self.level(directory, |wanted| left.iter().any(|(name, _)| name == wanted));
        self.levels.push(Level { left, ..level });
        Ok(())
    }

    fn level(&self, directory: &Path, holds: impl Fn(&str) -> bool) -> Level {
        let is_repository = holds(".git");
        let sources = [(".git/info/exclude", is_repository), (".gitignore", holds(".gitignore"))];
        let mut text = Vec::new();
        for (name, _) in sources.into_iter().filter(|&(_, is_there)| is_there && !self.all) {
            // As in git, rules that cannot be read or understood ignore nothing.
            let file = self.files.open(&directory.join(name));
            let _ = file.and_then(|file| file.take(MAX_RULES).read_to_end(&mut text));
            text.push(b'\n');
        }
        let rules = (!text.is_empty()).then(|| rules(directory, &text)).flatten();
        Level { directory: directory.to_owned(), left: Vec::new(), rules, is_repository }
    }

    fn is_ignored(&self, path: &Path, is_directory: bool) -> bool {
        for level in self.levels.iter().rev() {
            let verdict = level.rules.as_ref().map(|rules| rules.matched(path, is_directory));
            match verdict.filter(|verdict| !verdict.is_none()) {
                Some(verdict) => return verdict.is_ignore(),
                None if level.is_repository => break,
                None => {}
            }
        }
        false
    }
}

fn rules(directory: &Path, text: &[u8]) -> Option<Gitignore> {
    let mut rules = GitignoreBuilder::new(directory);
    for line in String::from_utf8_lossy(text).lines() {
        let _ = rules.add_line(None, line.trim_start_matches('\u{feff}'));
    }
    rules.build().ok()
}

impl<F: Files> Iterator for Walk<'_, F> {
    type Item = (PathBuf, Kind);

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(level) = self.levels.last_mut() {
            let Some((name, kind)) = level.left.pop() else {
                self.levels.pop();
                continue;
            };
            let (path, is_directory) = (level.directory.join(&name), kind == Kind::Directory);
            if !self.all && (name == ".git" || self.is_ignored(&path, is_directory)) {
                continue;
            }
            if is_directory && self.levels.len() < self.max_levels {
                // One that cannot be read is still listed.
                let _ = self.enter(&path);
            }
            return Some((path, kind));
        }
        self.lone.take()
    }
}
