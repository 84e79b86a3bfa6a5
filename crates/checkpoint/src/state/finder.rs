//! Looks up many paths of one state, each from where the last was found.

use std::cell::RefCell;

use sandbar_core::{Result, TreePath};

use super::{Directory, Node};
use crate::store::Objects;

/// For paths that come in order, or in its reverse, a look-up costs the same at any depth.
pub struct Finder<'a> {
    objects: &'a Objects,
    state: Directory,
    /// The directory that was entered last, and all on the way to it but the root.
    trail: RefCell<(TreePath, Vec<Directory>)>,
}

impl<'a> Finder<'a> {
    pub fn new(objects: &'a Objects, state: Directory) -> Self {
        Self { objects, state, trail: RefCell::default() }
    }

    pub fn get(&self, path: &TreePath) -> Result<Option<Node>> {
        let (at, trail) = &mut *self.trail.borrow_mut();
        while !path.starts_with(at) {
            *at = at.parent().unwrap_or_default();
            trail.pop();
        }
        let mut node = Some(Node::Directory(trail.last().copied().unwrap_or(self.state)));
        let rest = path.below(at).unwrap_or_default();
        for name in rest.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            let Some(Node::Directory(directory)) = node else { return Ok(None) };
            node = directory.child(self.objects, name)?;
            if let Some(Node::Directory(entered)) = node {
                *at = at.join(name);
                trail.push(entered);
            }
        }
        Ok(node)
    }

    /// What the directory at `path` holds, in order. Anything else holds nothing.
    pub fn list(&self, path: &TreePath) -> Result<Vec<(TreePath, Node)>> {
        self.get(path)?.map_or(Ok(Vec::new()), |node| node.list(self.objects, path))
    }
}
