//! Picks out the directories that look like build caches, but must be captured all the same.

use sandbar_core::{Result, TreePath};

use super::Recorder;
use crate::{
    git::Ignores,
    state::{Directory, is_directory},
};

/// Whether a change to this path can alter what git tracks or ignores.
pub fn bears_on_caches(path: &TreePath) -> bool {
    match path.name() {
        b".gitignore" | b".git" => true,
        b"index" | b"exclude" => path.in_git(),
        _ => false,
    }
}

impl Recorder {
    /// The caches that history holds already, that git tracks, or that hide a repository which the
    /// user's `git add` would run into, and which the review must therefore see.
    pub(super) fn wanted_caches(
        &mut self,
        state: Directory,
        git_changed: bool,
    ) -> Result<Vec<TreePath>> {
        let caches = if git_changed { self.tree.caches() } else { self.view.new_caches.clone() };
        let Some(base) = &mut self.view.base else { return Ok(Vec::new()) };
        if git_changed {
            base.exposed.clear();
        }
        let (objects, ledger) = (&self.archive.objects, self.archive.ledger());
        let intent = ledger.intent.as_deref();
        let held = [ledger.head().map(|head| head.after), intent.map(|intent| intent.to)];
        let mut git = Ignores::new(objects, state);
        let mut wanted = Vec::new();
        // If this fails partway, the next capture starts over.
        self.view.new_caches.clone_from(&caches);
        for cache in caches {
            let holds =
                |state: &Directory| state.get(objects, &cache).is_ok_and(|it| is_directory(&it));
            let is_scratch = intent.is_some_and(|intent| intent.is_scratch(&cache));
            if is_scratch || held.iter().flatten().any(holds) || git.is_tracked(&cache)? {
                wanted.push(cache);
            } else if git.is_entered(&cache)? {
                base.exposed.insert(cache);
            }
        }
        self.view.new_caches.clear();
        wanted.extend(base.exposed.extract_if(.., |cache| self.tree.hides_repository(cache)));
        Ok(wanted)
    }
}
