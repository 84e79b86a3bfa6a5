//! Lists the differences between two states, without entering what they share.

use std::collections::{BTreeMap, HashSet};

use sandbar_core::{Change, ChangeKind, Edit, OsText, Result, TreePath};

use super::{Directory, Node, alike, is_directory, page};
use crate::store::{Hash, Objects};

/// One path at which two states differ.
#[derive(Clone, Debug)]
pub struct Delta {
    pub path: TreePath,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

impl Delta {
    /// What happened to the file or link at this path, if there is or was one.
    pub fn to_change(&self) -> Option<Change> {
        let is_leaf = |node: &Option<Node>| node.is_some() && !is_directory(node);
        let kind = match (is_leaf(&self.old), is_leaf(&self.new)) {
            (false, false) => return None,
            (false, true) => ChangeKind::Added,
            (true, true) => ChangeKind::Modified,
            (true, false) => ChangeKind::Deleted,
        };
        Some(Change { path: self.path.to_text(), kind })
    }

    pub fn to_edit(&self) -> Edit {
        let item = |node: &Option<Node>| node.as_ref().map(Node::to_item);
        Edit { path: self.path.clone(), before: item(&self.old), after: item(&self.new) }
    }
}

/// Some paths, and all below them.
#[derive(Clone, Debug)]
pub struct Scope(pub Vec<TreePath>);

impl Scope {
    pub fn all() -> Self {
        Self(vec![TreePath::root()])
    }

    /// The paths that a user gave. None means all.
    pub fn parse(paths: &[OsText]) -> Result<Self> {
        let parsed = paths.iter().map(|path| TreePath::parse(path.as_path()));
        if paths.is_empty() { Ok(Self::all()) } else { parsed.collect::<Result<_>>().map(Self) }
    }

    pub fn is_all(&self) -> bool {
        self.contains(&TreePath::root())
    }

    pub fn contains(&self, path: &TreePath) -> bool {
        self.0.iter().any(|base| path.starts_with(base))
    }

    fn touches(&self, path: &TreePath) -> bool {
        self.0.iter().any(|base| path.starts_with(base) || base.starts_with(path))
    }
}

/// Every path in `scope` that differs, in order. All that an added or removed directory holds is
/// listed after it. A directory that both have is listed only if its mode differs.
pub fn compare<'a>(
    objects: &'a Objects,
    old: Directory,
    new: Directory,
    scope: &'a Scope,
) -> impl Iterator<Item = Result<Delta>> + 'a {
    let [old, new] = [old, new].map(|state| Some(Node::Directory(state)));
    let mut work = vec![Delta { path: TreePath::root(), old, new }];
    std::iter::from_fn(move || {
        loop {
            let delta = work.pop()?;
            match children(objects, &delta) {
                Ok(children) => work.extend(children.rev().filter(|it| scope.touches(&it.path))),
                Err(error) => {
                    work.clear();
                    return Some(Err(error));
                }
            }
            if !alike(&delta.old, &delta.new) && scope.contains(&delta.path) {
                return Some(Ok(delta));
            }
        }
    })
}

fn children(objects: &Objects, of: &Delta) -> Result<impl DoubleEndedIterator<Item = Delta>> {
    let hash = |node: &Option<Node>| match node {
        Some(Node::Directory(directory)) => directory.hash,
        _ => Hash::EMPTY,
    };
    let mut pairs: BTreeMap<_, [Option<Node>; 2]> = BTreeMap::new();
    if hash(&of.old) != hash(&of.new) {
        let sides = [page::parts(objects, &hash(&of.old))?, page::parts(objects, &hash(&of.new))?];
        for side in [0, 1] {
            let shared: HashSet<_> = sides[1 - side].iter().map(|(_, hash)| hash).collect();
            let own: Vec<_> =
                sides[side].iter().filter(|it| !shared.contains(&it.1)).cloned().collect();
            for (name, node) in page::names(objects, &own)? {
                pairs.entry(name).or_default()[side] = Some(node);
            }
        }
    }
    let differing = pairs.into_iter().filter(|(_, [old, new])| old != new);
    Ok(differing.map(|(name, [old, new])| Delta { path: of.path.join(name), old, new }))
}
