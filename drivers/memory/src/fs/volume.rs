//! The directories and what they hold, by path. Nothing here follows a link or checks a right.

use std::{collections::BTreeMap, io, sync::Arc, time::SystemTime};

use sandbar_core::{Stored, TreePath};

use super::{Fault, Kind, Node, journal::Journal};
use crate::quota::{Charge, Quota};

/// What a directory's entry is counted as, with its name and any link target.
const ENTRY_COST: u64 = 256;

pub type Entries = BTreeMap<Vec<u8>, Node>;

pub struct Volume {
    pub journal: Journal,
    root: Node,
    /// The directories that have been read. It is flat, so that no depth can overflow a stack.
    directories: BTreeMap<TreePath, Entries>,
    entries: Charge,
    workspace: TreePath,
    stored: Arc<dyn Stored>,
    /// The time of all that comes from the store, which keeps none.
    started: SystemTime,
}

impl Volume {
    /// One with these nodes, and the directories above them.
    pub fn new(
        stored: Arc<dyn Stored>,
        quota: &Arc<Quota>,
        workspace: TreePath,
        layout: Vec<(TreePath, Node)>,
    ) -> io::Result<Self> {
        let root = Node::new(Kind::EMPTY_DIRECTORY, 0o755);
        let mut volume = Self {
            journal: Journal::new(Charge::new(quota)),
            directories: [(TreePath::root(), Entries::new())].into(),
            entries: Charge::new(quota),
            started: root.modified,
            root,
            workspace,
            stored,
        };
        for (path, node) in layout {
            for above in path.ancestors().collect::<Vec<_>>().iter().rev() {
                if !volume.get(above)?.is_some_and(Node::is_directory) {
                    volume.put(above, volume.root.clone())?;
                }
            }
            volume.put(&path, node)?;
        }
        volume.journal = Journal::new(Charge::new(quota));
        Ok(volume)
    }

    pub fn get(&mut self, path: &TreePath) -> io::Result<Option<&Node>> {
        Ok(self.find(path)?.map(|node| &*node))
    }

    /// A node to change in place.
    pub fn edit(&mut self, path: &TreePath) -> io::Result<&mut Node> {
        self.note(path, false);
        self.find(path)?.ok_or_else(|| Fault::Missing.into())
    }

    /// What a directory holds, or none if there is no directory there.
    pub fn entries(&mut self, directory: &TreePath) -> io::Result<Option<&mut Entries>> {
        if !self.directories.contains_key(directory) {
            let above = directory.ancestors().take_while(|it| !self.directories.contains_key(it));
            let unread: Vec<_> = [directory.clone()].into_iter().chain(above).collect();
            for directory in unread.into_iter().rev() {
                let listed = match self.find(&directory)?.map(|node| node.kind.clone()) {
                    Some(Kind::Directory(Some(origin))) => self.stored.list(&origin)?,
                    Some(Kind::Directory(None)) => Vec::new(),
                    _ => return Ok(None),
                };
                self.entries.force(ENTRY_COST * listed.len() as u64);
                let entries = listed.into_iter().map(|(path, item)| {
                    let name = path.name().to_vec();
                    (name, Node { modified: self.started, ..Node::stored(path, item) })
                });
                self.directories.insert(directory, entries.collect());
            }
        }
        Ok(self.directories.get_mut(directory))
    }

    /// A path and all that is below it, in order.
    pub fn walk(&mut self, top: &TreePath) -> io::Result<Vec<(TreePath, Node)>> {
        let mut ahead = Vec::from_iter(self.get(top)?.map(|node| (top.clone(), node.clone())));
        let mut found = Vec::new();
        while let Some((path, node)) = ahead.pop() {
            if node.is_directory() {
                let below = self.entries(&path)?.into_iter().flat_map(|it| it.iter().rev());
                ahead.extend(below.map(|(name, node)| (path.join(name), node.clone())));
            }
            found.push((path, node));
        }
        Ok(found)
    }

    /// Fails unless there is memory for one more entry.
    pub fn check_room(&mut self) -> io::Result<()> {
        self.entries.add(ENTRY_COST).map(|()| self.entries.release(ENTRY_COST))
    }

    /// Puts a node in place of whatever is at a path, and below it.
    pub fn put(&mut self, path: &TreePath, node: Node) -> io::Result<()> {
        self.remove(path)?;
        self.siblings(path)?.insert(path.name().into(), node);
        self.entries.force(ENTRY_COST);
        Ok(())
    }

    /// Removes a path and all below it.
    pub fn remove(&mut self, path: &TreePath) -> io::Result<()> {
        let (node, below) = self.detach(path)?;
        let count = node.iter().len() + below.iter().map(|(_, it)| it.len()).sum::<usize>();
        self.entries.release(ENTRY_COST * count as u64);
        Ok(())
    }

    /// Moves a path and all below it, in place of whatever is at the other.
    pub fn rename(&mut self, from: &TreePath, to: &TreePath) -> io::Result<()> {
        self.remove(to)?;
        let (node, below) = self.detach(from)?;
        self.siblings(to)?.extend(node.map(|node| (to.name().into(), node)));
        let moved = below.into_iter().filter_map(|(old, it)| Some((to.join(old.below(from)?), it)));
        self.directories.extend(moved);
        Ok(())
    }

    #[allow(clippy::type_complexity, reason = "a node, and the directories from it downwards")]
    fn detach(&mut self, path: &TreePath) -> io::Result<(Option<Node>, Vec<(TreePath, Entries)>)> {
        let node = self.siblings(path)?.remove(path.name());
        self.note(path, true);
        if let Some(parent) = self.find(&path.parent().unwrap_or_default())? {
            parent.modified = SystemTime::now();
        }
        let after = self.directories.range(path..).map(|(below, _)| below);
        let below: Vec<_> = after.take_while(|it| it.starts_with(path)).cloned().collect();
        Ok((node, below.iter().filter_map(|it| self.directories.remove_entry(it)).collect()))
    }

    fn siblings(&mut self, path: &TreePath) -> io::Result<&mut Entries> {
        let parent = path.parent().ok_or(Fault::Busy)?;
        self.entries(&parent)?.ok_or_else(|| Fault::Missing.into())
    }

    fn find(&mut self, path: &TreePath) -> io::Result<Option<&mut Node>> {
        let Some(parent) = path.parent() else { return Ok(Some(&mut self.root)) };
        Ok(self.entries(&parent)?.and_then(|entries| entries.get_mut(path.name())))
    }

    fn note(&mut self, path: &TreePath, replaced: bool) {
        if path.starts_with(&self.workspace) {
            self.journal.note(path, replaced);
        }
    }
}
