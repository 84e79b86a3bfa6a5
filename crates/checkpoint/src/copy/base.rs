//! How much of a copy's work the workspace has, and how going back in history changes that.

use std::collections::BTreeMap;

use sandbar_core::{ErrorKind, Result, Rewind};

use crate::{
    Store,
    rewind::{Merge, Plan, Shift},
    state::{Directory, Scope},
    store::{Advance, Archive, Origin, Stored},
    timeline::Summary,
};

impl Store {
    /// Whether a copy's finished actions have done anything that the workspace lacks.
    pub fn has_unapplied(&self, copy: &str) -> Result<bool> {
        Archive::new(self, copy)?.with_lock(|copy| {
            copy.refresh()?;
            let Some(head) = copy.ledger().head().map(|head| head.after) else { return Ok(false) };
            let base = copy.base()?;
            let work = copy.work(base, head)?;
            let has_large_file = head.uncaptured > base.uncaptured;
            Ok(has_large_file || Summary::of(&copy.objects, work.base, work.state, 0)?.significant)
        })
    }
}

impl Archive {
    pub fn origin(&self) -> Result<&Origin> {
        let lost = || match self.ledger().head() {
            Some(_) => ErrorKind::Usage.error("this is the history of a directory, not of a copy"),
            None => ErrorKind::Corrupt
                .error(format!("the store has no history of {}", self.name))
                .hint(format!("remove it: sandbar sandbox rm --force {}", self.name)),
        };
        self.ledger().origin.as_ref().ok_or_else(lost)
    }

    /// This copy's base. The workspace's timeline must not be locked.
    pub fn base(&mut self) -> Result<Directory> {
        let base = self.in_workspace(|copy, workspace| copy.base_in(workspace))?;
        Ok(base.unwrap_or(self.origin()?.base))
    }

    /// Does some work with this copy's workspace locked too, if it has one.
    pub(super) fn in_workspace<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(workspace) = &self.origin()?.workspace else { return Ok(None) };
        Self::new(&self.store, workspace.as_str())?.with_lock(|workspace| {
            workspace.refresh()?;
            work(self, workspace).map(Some)
        })
    }

    pub(super) fn base_in(&mut self, workspace: &Self) -> Result<Directory> {
        let Some(&base) = workspace.ledger().bases.get(&self.name.parse()?) else {
            return Ok(self.origin()?.base);
        };
        // To apply or undo only some paths makes a base that this timeline has never seen.
        if self.objects.stored_size(&base.hash).is_none() {
            self.borrow_from(&workspace.objects)?;
            self.flush()?;
        }
        Ok(base)
    }

    /// How a rewind moves the bases of copies: the work that it takes back is not applied any more.
    pub fn bases_after(
        &self,
        rewind: &Rewind,
        targets: &[Stored],
        scope: &Scope,
    ) -> Result<Vec<Advance>> {
        let bases = &self.ledger().bases;
        let reversed = match (rewind, targets) {
            _ if bases.is_empty() => return Ok(Vec::new()),
            (Rewind::Restore { before, .. }, [target]) => {
                let is_later = |entry: &Stored| entry.number + u64::from(*before) > target.number;
                self.entries().flatten().take_while(is_later).collect()
            }
            _ => targets.to_vec(),
        };
        let mut moved = BTreeMap::new();
        for entry in &reversed {
            for Advance { copy, from, to } in self.ledger().moves(entry) {
                let Some(&base) = moved.get(copy).or(bases.get(copy)) else { continue };
                let mut plan = Plan::at(base);
                if base == *to && scope.is_all() {
                    plan.state = *from;
                } else {
                    let shift = Shift::reversing(entry, *from, *to);
                    Merge::run(&mut plan, &self.objects, &shift, scope)?;
                }
                moved.insert(copy.clone(), plan.state);
            }
        }
        Ok(moved.into_iter().map(|(copy, to)| Advance { from: bases[&copy], copy, to }).collect())
    }
}
