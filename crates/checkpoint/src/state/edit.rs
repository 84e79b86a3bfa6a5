//! Makes a new state from an old one, rewriting only the pages on the way to each change.

use std::collections::BTreeMap;

use sandbar_core::{Result, TreePath};

use super::{Directory, Finder, Mode, Name, Node, Page, page};
use crate::store::{Hash, Objects};

/// A directory whose changes are being gathered.
struct Level {
    path: TreePath,
    directory: Directory,
    changes: BTreeMap<Name, Option<Node>>,
}

impl Directory {
    /// Puts each node at its path. The paths must be in order.
    ///
    /// Of a directory's node only the mode counts: it keeps what it holds, unless it is removed
    /// first. A change whose parent is no directory is passed over.
    pub fn edit(
        self,
        objects: &Objects,
        changes: impl IntoIterator<Item = (TreePath, Option<Node>)>,
    ) -> Result<Self> {
        let mut level = Level::new(TreePath::root(), self);
        let mut above = Vec::new();
        'changes: for (path, node) in changes {
            let Some(parent) = path.parent() else {
                level.directory = match node {
                    Some(Node::Directory(new)) => Self { mode: new.mode, ..level.directory },
                    _ => Self::NOTHING,
                };
                continue;
            };
            while !parent.starts_with(&level.path) {
                level = level.close(objects, &mut above)?;
            }
            for name in parent.components().skip(above.len()) {
                let Some(directory) = level.subdirectory(objects, name)? else { continue 'changes };
                let below = Level::new(level.path.join(name), directory);
                above.push(std::mem::replace(&mut level, below));
            }
            if let Some(Node::Directory(Self { mode, .. })) = node {
                let old = level.subdirectory(objects, path.name())?.unwrap_or(Self::NOTHING);
                above.push(std::mem::replace(&mut level, Level::new(path, Self { mode, ..old })));
            } else {
                level.changes.insert(path.name().into(), node);
            }
        }
        while !above.is_empty() {
            level = level.close(objects, &mut above)?;
        }
        level.write(objects)
    }

    /// Puts a node at a path with all that it holds, and makes the directories above it.
    pub fn graft(self, objects: &Objects, path: &TreePath, mut node: Option<Node>) -> Result<Self> {
        let (finder, mut grafted) = (Finder::new(objects, self), self);
        for (below, above) in
            [path.clone()].into_iter().chain(path.ancestors()).zip(path.ancestors())
        {
            let holder = finder.get(&above)?.and_then(|node| node.as_directory());
            let mut level = Level::new(above, holder.unwrap_or(Self::empty(Mode::DIRECTORY)));
            level.changes.insert(below.name().into(), node);
            grafted = level.write(objects)?;
            node = Some(Node::Directory(grafted));
        }
        Ok(grafted)
    }
}

impl Level {
    fn new(path: TreePath, directory: Directory) -> Self {
        Self { path, directory, changes: BTreeMap::new() }
    }

    fn subdirectory(&self, objects: &Objects, name: &[u8]) -> Result<Option<Directory>> {
        let node = match self.changes.get(name) {
            Some(changed) => changed.clone(),
            None => self.directory.child(objects, name)?,
        };
        Ok(node.and_then(|node| node.as_directory()))
    }

    /// Writes this directory, and returns to the one above it.
    fn close(self, objects: &Objects, above: &mut Vec<Self>) -> Result<Self> {
        let Some(mut parent) = above.pop() else { return Ok(self) };
        let name = self.path.name().into();
        parent.changes.insert(name, Some(Node::Directory(self.write(objects)?)));
        Ok(parent)
    }

    fn write(self, objects: &Objects) -> Result<Directory> {
        let Self { mut directory, changes, .. } = self;
        if changes.is_empty() {
            return Ok(directory);
        }
        let old_parts = page::parts(objects, &directory.hash)?;
        let mut changes = changes.into_iter().peekable();
        let mut parts = Vec::new();
        let mut unfinished = Vec::new();
        for at in 0..old_parts.len().max(1) {
            let old = old_parts.get(at..=at).unwrap_or_default();
            let belongs = |(name, _): &(Name, _)| at + 1 >= old_parts.len() || *name <= old[0].0;
            if unfinished.is_empty() && !changes.peek().is_some_and(belongs) {
                parts.extend_from_slice(old);
                continue;
            }
            let mut names: BTreeMap<_, _> = page::names(objects, old)?.into_iter().collect();
            while let Some((name, new)) = changes.next_if(belongs) {
                directory.bytes += new.as_ref().map_or(0, Node::bytes);
                directory.uncaptured += new.as_ref().map_or(0, Node::uncaptured);
                let old = match new {
                    Some(new) => names.insert(name, new),
                    None => names.remove(&name),
                };
                directory.bytes -= old.as_ref().map_or(0, Node::bytes);
                directory.uncaptured -= old.as_ref().map_or(0, Node::uncaptured);
            }
            for (name, node) in names {
                let ends = page::ends_part(&name);
                unfinished.push((name, node));
                if ends {
                    parts.extend(write_part(objects, std::mem::take(&mut unfinished))?);
                }
            }
        }
        parts.extend(write_part(objects, unfinished)?);
        directory.hash = match parts[..] {
            [] => Hash::EMPTY,
            [(_, only)] => only,
            _ => objects.put(&Page::Parts(parts).encode())?,
        };
        Ok(directory)
    }
}

fn write_part(objects: &Objects, names: Vec<(Name, Node)>) -> Result<Option<(Name, Hash)>> {
    let Some(last) = names.last().map(|(name, _)| name.clone()) else { return Ok(None) };
    Ok(Some((last, objects.put(&Page::Names(names).encode())?)))
}
