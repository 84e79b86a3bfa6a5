//! Lets a caller look over what actions change, and take some of it back before it is recorded.

use sandbar_core::{Edit, ErrorKind, Item, Result, TreePath};

use super::{Recorder, rewrite::displace};
use crate::{
    state::{Directory, Draft, File, MAX_IN_MEMORY, Mode, Node, Scope, compare},
    store::Objects,
};

/// Looks over all changes that are put down to an action: never the user's, nor a restore's.
pub trait Review: Send + Sync {
    /// Whether a change to a path of this name is of interest. It must be quick.
    fn concerns(&self, path: &TreePath) -> bool;

    /// Judges the changes of interest, of which there is at least one.
    fn review(
        &self,
        changes: &[Edit],
        before: &dyn Snapshot,
        after: &dyn Snapshot,
    ) -> Result<Verdict>;
}

/// A workspace at one moment. Links are never followed.
pub trait Snapshot {
    /// What is at a path.
    fn item(&self, path: &TreePath) -> Result<Option<Item>>;

    /// What a directory holds.
    fn list(&self, directory: &TreePath) -> Result<Vec<TreePath>>;

    /// The bytes of a regular file. One over 32 MiB is an [`ErrorKind::Limit`].
    fn read(&self, path: &TreePath) -> Result<Option<Vec<u8>>>;
}

/// What a [`Review`] decided.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// What to do to the workspace. What that takes away stays in the store.
    pub corrections: Vec<(TreePath, Correction)>,
    /// What to tell the user.
    pub notes: Vec<String>,
}

/// What to do to a path, and to all below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Correction {
    /// Puts it back as it was before.
    Revert,
    /// Removes it.
    Remove,
    /// Makes it a file with these bytes.
    Replace(Vec<u8>),
}

/// A state after its review.
pub struct Reviewed {
    pub state: Directory,
    pub displaced: Option<Directory>,
    pub paths: Vec<TreePath>,
    pub notes: Vec<String>,
}

impl Recorder {
    pub fn review(&self, before: Directory, after: Directory) -> Result<Reviewed> {
        let objects = &self.archive.objects;
        let Verdict { corrections, notes } = self.judge(before, after)?;
        let mut draft = Draft::forceful(objects, after);
        let mut paths = Vec::new();
        for (path, correction) in corrections {
            let was_held = before.get(objects, &path)? != Some(Node::Uncaptured);
            let like = if correction == Correction::Revert && was_held {
                before
            } else {
                Directory::NOTHING
            };
            draft.copy(like, &Scope(vec![path.clone()]))?;
            if let Correction::Replace(bytes) = correction {
                let mode =
                    draft.ours(&path)?.and_then(|it| it.as_file()).map_or(Mode::FILE, |it| it.mode);
                draft.set(path.clone(), Some(Node::File(File::of(objects, mode, &bytes)?)));
            }
            paths.push(path);
        }
        let (state, _) = draft.finish(before)?;
        let taken = compare(objects, after, state, &Scope::all()).collect::<Result<Vec<_>>>()?;
        let displaced = displace(objects, None, taken.into_iter().map(|it| (it.path, it.old)))?;
        Ok(Reviewed { state, displaced, paths, notes })
    }

    fn judge(&self, before: Directory, after: Directory) -> Result<Verdict> {
        let Some(review) = &self.options.review else { return Ok(Verdict::default()) };
        let objects = &self.archive.objects;
        let mut changes = Vec::new();
        for delta in compare(objects, before, after, &Scope::all()) {
            let delta = delta?;
            changes.extend(review.concerns(&delta.path).then(|| delta.to_edit()));
        }
        if changes.is_empty() {
            return Ok(Verdict::default());
        }
        review.review(&changes, &Seen(objects, before), &Seen(objects, after))
    }
}

struct Seen<'a>(&'a Objects, Directory);

impl Snapshot for Seen<'_> {
    fn item(&self, path: &TreePath) -> Result<Option<Item>> {
        Ok(self.1.get(self.0, path)?.as_ref().map(Node::to_item))
    }

    fn list(&self, directory: &TreePath) -> Result<Vec<TreePath>> {
        Ok(self.1.list(self.0, directory)?.into_iter().map(|(path, _)| path).collect())
    }

    fn read(&self, path: &TreePath) -> Result<Option<Vec<u8>>> {
        if matches!(self.item(path)?, Some(Item::File { size, .. }) if size > MAX_IN_MEMORY) {
            return Err(ErrorKind::Limit.error(format!("{path} is too large to review")));
        }
        self.1.read(self.0, path)
    }
}
