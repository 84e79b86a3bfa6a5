//! Changes to a state that are chosen one by one, and then made to fit together.

use std::collections::BTreeMap;

use sandbar_core::{Result, TreePath};

use super::{Directory, Finder, Mode, Node, Scope, compare, is_directory};
use crate::store::Objects;

pub struct Draft<'a> {
    pub objects: &'a Objects,
    pub base: Directory,
    finder: Finder<'a>,
    changes: BTreeMap<TreePath, Option<Node>>,
    /// Whether a file gives way to a directory that a change needs.
    forceful: bool,
}

impl<'a> Draft<'a> {
    pub fn new(objects: &'a Objects, base: Directory) -> Self {
        let finder = Finder::new(objects, base);
        Self { objects, base, finder, changes: BTreeMap::new(), forceful: false }
    }

    pub fn forceful(objects: &'a Objects, base: Directory) -> Self {
        Self { forceful: true, ..Self::new(objects, base) }
    }

    /// What the base has at a path.
    pub fn ours(&self, path: &TreePath) -> Result<Option<Node>> {
        self.finder.get(path)
    }

    /// Sets one path. For a directory, that is only its mode.
    pub fn set(&mut self, path: TreePath, node: Option<Node>) {
        self.changes.insert(path, node);
    }

    /// Takes back what has been set at and below a path.
    pub fn drop_changes(&mut self, top: &TreePath) {
        self.changes.retain(|path, _| !path.starts_with(top));
    }

    /// Makes all in `scope` as it is in `other`.
    pub fn copy(&mut self, other: Directory, scope: &Scope) -> Result<()> {
        for delta in compare(self.objects, self.base, other, scope) {
            let delta = delta?;
            self.set(delta.path, delta.new);
        }
        Ok(())
    }

    /// The new state, and the paths whose changes did not fit.
    ///
    /// A directory stays while anything in it does. One that is missing is made, with the mode that
    /// it has in `model`.
    pub fn finish(mut self, model: Directory) -> Result<(Directory, Vec<TreePath>)> {
        let (model, mut blocked) = (Finder::new(self.objects, model), Vec::new());
        let paths: Vec<_> = self.changes.keys().cloned().collect();
        for path in paths.iter().rev() {
            if is_directory(&self.changes[path]) {
                continue;
            }
            let held = self.finder.list(path)?;
            if held.iter().any(|(child, _)| self.changes.get(child) != Some(&None))
                && self.changes.remove(path).flatten().is_some()
            {
                blocked.push(path.clone());
            }
        }
        for path in paths {
            if matches!(self.changes.get(&path), Some(Some(_))) && !self.make_way(&path, &model)? {
                self.changes.remove(&path);
                blocked.push(path);
            }
        }
        Ok((self.base.edit(self.objects, self.changes)?, blocked))
    }

    /// Sees to it that the directories above a path exist, if they can.
    fn make_way(&mut self, path: &TreePath, model: &Finder<'_>) -> Result<bool> {
        let mut missing = Vec::new();
        for above in path.ancestors() {
            let node = self.changes.get(&above).cloned().map_or_else(|| self.ours(&above), Ok)?;
            match node {
                Some(Node::Directory(_)) => break,
                Some(Node::Uncaptured) => return Ok(false),
                Some(_) if !self.forceful => return Ok(false),
                _ => missing.push(above),
            }
        }
        for above in missing {
            let like = model.get(&above)?.filter(|it| it.as_directory().is_some());
            self.set(above, like.or(Some(Node::Directory(Directory::empty(Mode::DIRECTORY)))));
        }
        Ok(true)
    }
}
