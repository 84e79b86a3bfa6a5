//! Which paths of a state git ignores, and which it tracks.

use std::{collections::HashMap, rc::Rc};

use gix_ignore::{Search, glob::pattern::Case};
use sandbar_core::{Result, TreePath};

use super::{common_directory, directory_of, index};
use crate::{
    state::{Directory, Finder, read},
    store::Objects,
};

pub struct Ignores<'a> {
    objects: &'a Objects,
    state: Directory,
    /// The patterns that the user has for all repositories.
    global: &'a [u8],
    finder: Finder<'a>,
    rules: HashMap<TreePath, Rc<Rules>>,
    indexes: HashMap<TreePath, Option<gix_index::State>>,
}

/// What holds inside one directory.
#[derive(Default)]
struct Rules {
    is_ignored: bool,
    /// The patterns in force and the directories that they start from, the strongest last.
    patterns: Vec<Rc<(TreePath, Search)>>,
    /// The top of its repository, and the git directory.
    repository: Option<(TreePath, TreePath)>,
}

impl<'a> Ignores<'a> {
    pub fn new(objects: &'a Objects, state: Directory) -> Self {
        let finder = Finder::new(objects, state);
        Self { objects, state, finder, global: &[], rules: HashMap::new(), indexes: HashMap::new() }
    }

    /// Heeds the text of `core.excludesFile` too.
    pub fn with_global(self, global: &'a [u8]) -> Self {
        Self { global, ..self }
    }

    /// Whether a pattern names this path, and git tracks nothing at or below it.
    pub fn is_ignored(&mut self, path: &TreePath, is_directory: bool) -> Result<bool> {
        Ok(self.around(path)?.names(path, is_directory) && !self.is_tracked(path)?)
    }

    /// Whether `git add` in some repository would look into this directory.
    pub fn is_entered(&mut self, directory: &TreePath) -> Result<bool> {
        let rules = self.around(directory)?;
        Ok(rules.repository.is_some() && !rules.names(directory, true))
    }

    /// Whether git's index has this path, or one below it.
    pub fn is_tracked(&mut self, path: &TreePath) -> Result<bool> {
        let Some((top, git_dir)) = &self.around(path)?.repository else { return Ok(false) };
        if !self.indexes.contains_key(git_dir) {
            self.indexes.insert(git_dir.clone(), index::read(self.objects, self.state, git_dir)?);
        }
        let (Some(index), Some(inside)) = (&self.indexes[git_dir], path.below(top)) else {
            return Ok(false);
        };
        Ok(index.entry_range(inside.into()).is_some() || index.path_is_directory(inside.into()))
    }

    /// The rules of the directory that holds `path`.
    fn around(&mut self, path: &TreePath) -> Result<Rc<Rules>> {
        let unknown: Vec<_> =
            path.ancestors().take_while(|it| !self.rules.contains_key(it)).collect();
        let nearest = unknown.last().unwrap_or(path).parent();
        let mut rules = nearest.map(|known| Rc::clone(&self.rules[&known])).unwrap_or_default();
        for directory in unknown.into_iter().rev() {
            rules = Rc::new(self.enter(&rules, &directory)?);
            self.rules.insert(directory, Rc::clone(&rules));
        }
        Ok(rules)
    }

    fn enter(&self, outer: &Rules, directory: &TreePath) -> Result<Rules> {
        let is_ignored = outer.names(directory, true);
        let mut sources = vec![directory.join(".gitignore")];
        let git_dir = match self.finder.get(&directory.join(".git"))? {
            Some(_) => directory_of(self.objects, self.state, directory)?,
            None => None,
        };
        let mut rules = match git_dir {
            Some(git_dir) => {
                sources.insert(0, common_directory(&git_dir).join("info/exclude"));
                Rules {
                    is_ignored,
                    patterns: Vec::new(),
                    repository: Some((directory.clone(), git_dir)),
                }
            }
            None => Rules {
                is_ignored,
                patterns: outer.patterns.clone(),
                repository: outer.repository.clone(),
            },
        };
        let is_top = directory.is_root() || sources.len() > 1;
        let global = (is_top && !self.global.is_empty()).then(|| Ok(Some(self.global.to_vec())));
        let texts = sources.iter().map(|source| read(self.objects, self.finder.get(source)?));
        for text in global.into_iter().chain(texts).take_while(|_| !is_ignored) {
            let Some(bytes) = text? else { continue };
            let mut patterns = Search::default();
            patterns.add_patterns_buffer(&bytes, "", None, Default::default())?;
            rules.patterns.push(Rc::new((directory.clone(), patterns)));
        }
        Ok(rules)
    }
}

impl Rules {
    fn names(&self, path: &TreePath, is_directory: bool) -> bool {
        let verdict = |list: &Rc<(TreePath, Search)>| {
            let inside = path.below(&list.0)?.into();
            let found = list.1.pattern_matching_relative_path(
                inside,
                Some(is_directory),
                Case::Sensitive,
            )?;
            Some(!found.pattern.is_negative())
        };
        self.is_ignored || self.patterns.iter().rev().find_map(verdict) == Some(true)
    }
}
