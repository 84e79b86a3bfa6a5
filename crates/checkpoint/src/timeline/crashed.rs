//! Settles actions whose process died. Each gets what changed while it lived, and not what the user
//! has done in the hours or days since.

use jiff::{SignedDuration, Timestamp};
use sandbar_core::{Result, TreePath};

use super::{Recorder, record::Occasion};
use crate::{
    git,
    state::{Delta, Directory, Draft, Scope, compare, is_directory},
    store::{Open, Record},
};

/// How long after its last heartbeat an action's processes may have gone on writing.
const GRACE: SignedDuration = SignedDuration::from_secs(3);

impl Recorder {
    pub(super) fn close_crashed(&mut self) -> Result<()> {
        let open = self.archive.ledger().open.iter().map(|open| open.lease);
        let dead: Vec<_> = open.filter(|&lease| !self.archive.is_alive(lease)).collect();
        let Some(&lease) = dead.last() else { return Ok(()) };
        let occasion = Occasion { lease: Some(lease), has_crashed: true, ..Occasion::default() };
        let notes = self.record(&occasion)?.map(|entry| entry.notes);
        notes.iter().flatten().for_each(|note| self.options.reporter.note(note));
        dead.into_iter().try_for_each(|lease| self.archive.append(Record::Close(lease)))
    }

    /// The state that a crashed action left, as far as the times of the files tell.
    pub(super) fn left_by(
        &self,
        open: &Open,
        head: Directory,
        present: Directory,
    ) -> Result<Directory> {
        let end = self.archive.last_heartbeat().unwrap_or_default().max(open.started) + GRACE;
        if end >= Timestamp::now() {
            return Ok(present);
        }
        let objects = &self.archive.objects;
        let is_in_time = |path: &TreePath| {
            self.tree
                .changed_at(path)
                .is_some_and(|time| (open.started - GRACE..=end).contains(&time))
        };
        let mut own = Draft::forceful(objects, head);
        let mut whole: Option<TreePath> = None;
        for delta in compare(objects, head, present, &Scope::all()) {
            let Delta { path, old, new } = delta?;
            let is_inside = whole.as_ref().is_some_and(|whole| path.starts_with(whole));
            let is_own = match (&new, git::place(&path)) {
                // What was in a directory that the action moved has kept its older times.
                (Some(_), _) if is_inside => {
                    self.tree.changed_at(&path).is_some_and(|it| it <= end)
                }
                (Some(_), _) => is_in_time(&path),
                // Git removes files of its own accord.
                (None, Some((git_dir, _))) if git::has_head(objects, present, &git_dir)? => {
                    is_inside || path.parent().is_some_and(|parent| is_in_time(&parent))
                }
                // Nothing tells when a file went, and an undo that brings one back harms nobody.
                (None, _) => true,
            };
            if is_own && !is_inside && is_directory(&old) != is_directory(&new) {
                whole = Some(path.clone());
            }
            if is_own {
                own.set(path, new);
            }
        }
        Ok(own.finish(present)?.0)
    }
}
