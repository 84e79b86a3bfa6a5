//! What is too large to capture.

use sandbar_core::{Item, Result, TreePath};
use serde::{Deserialize, Serialize};

use super::{Recorder, capture::Backlog};
use crate::{
    git::Ignores,
    state::{Directory, is_directory},
};

/// Sizes in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeLimits {
    /// A larger file is not captured.
    pub file: u64,
    /// A larger workspace has its largest ignored directories left out.
    pub workspace: u64,
}

impl Default for SizeLimits {
    fn default() -> Self {
        Self { file: 4 << 30, workspace: 10 << 30 }
    }
}

impl Recorder {
    /// The directories in a backlog that must be left out for the workspace to fit.
    ///
    /// One that history holds is never among them, whatever a command does to `.gitignore`.
    pub(super) fn too_large(&self, base: Directory, backlog: &Backlog) -> Result<Vec<TreePath>> {
        let (limits, objects) = (self.options.limits, &self.archive.objects);
        let size = |item: &Option<Item>| match item {
            Some(Item::File { size, .. }) if *size <= limits.file => *size,
            _ => 0,
        };
        let mut total = base.bytes + backlog.values().map(|found| size(&found.item)).sum::<u64>();
        if total <= limits.workspace {
            return Ok(Vec::new());
        }
        // All that is needed to tell what git ignores.
        let (outline, _) = self.store(base, backlog, |path, item| {
            let is_rule = path.name() == b".gitignore"
                || (path.in_git()
                    && matches!(path.name(), b".git" | b"index" | b"exclude" | b"config"));
            (is_rule || matches!(item, Item::Directory { .. })).then(|| item.clone())
        })?;
        total -= base.bytes.saturating_sub(outline.bytes);
        let head = self.archive.ledger().head().map_or(Directory::NOTHING, |head| head.after);
        let mut git = Ignores::new(objects, outline);
        let mut candidates: Vec<(u64, TreePath)> = Vec::new();
        for (path, found) in backlog {
            if let Some((bytes, _)) = candidates.last_mut().filter(|it| path.starts_with(&it.1)) {
                *bytes += size(&found.item);
            } else if matches!(found.item, Some(Item::Directory { .. }))
                && !path.in_git()
                && !is_directory(&head.get(objects, path)?)
                && git.is_ignored(path, true)?
            {
                candidates.push((0, path.clone()));
            }
        }
        // The review must see a repository that an action has made.
        if !self.archive.ledger().open.is_empty() {
            let repositories: Vec<_> = backlog.keys().filter(|it| it.name() == b".git").collect();
            candidates.retain(|(_, path)| !repositories.iter().any(|it| it.starts_with(path)));
        }
        candidates.sort();
        let mut left_out = Vec::new();
        // Leaving out a small one would cost its history and gain nothing.
        while let Some((bytes, path)) = candidates
            .pop_if(|(bytes, _)| total > limits.workspace && *bytes > limits.workspace / 100)
        {
            total -= bytes;
            left_out.push(path);
        }
        Ok(left_out)
    }
}
