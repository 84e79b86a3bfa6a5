//! The part of a merge that lies in git directories. Git rewrites its files without changing what
//! they say, so these are merged by meaning: refs by name, the index by entry, objects as a union.

use sandbar_core::{Result, TreePath};

use super::merge::Merge;
use crate::{
    git::{self, Role, index, loose, refs},
    state::{Delta, Directory, File, Mode, Node, Scope, compare, is_directory},
};

impl Merge<'_> {
    /// Deals with a repository that appears or goes as a whole, if this is the top of one.
    pub fn whole_repository(&mut self, delta: &Delta) -> Result<bool> {
        let Delta { path, old, new } = delta;
        if !path.in_git() || is_directory(old) == is_directory(new) || self.siblings.own(delta)? {
            return Ok(false);
        }
        let (objects, ours) = (self.objects, self.draft.base);
        let holder = if is_directory(old) { self.from } else { self.to };
        let has = |name| holder.get(objects, &path.join(name)).map(|node| node.is_some());
        if !has("HEAD")? || !(has("objects")? || has("commondir")?) {
            return Ok(false);
        }
        // Only commits that were made since would be missed.
        let is_as_left = !git::has_head(objects, ours, path)?
            || refs::read(objects, ours, path)? == refs::read(objects, holder, path)?;
        if is_as_left {
            self.draft.copy(self.to, &Scope(vec![path.clone()]))?;
        } else {
            self.plan.conflicts.insert(path.clone());
        }
        Ok(true)
    }

    pub fn in_repository(
        &mut self,
        git_dir: TreePath,
        role: Role,
        delta: Delta,
        ours: &Option<Node>,
    ) -> Result<()> {
        if role != Role::Ref && self.siblings.own(&delta)? {
            return Ok(());
        }
        if matches!(role, Role::Ref | Role::Index) || delta.path.name() == b"HEAD" {
            let refs = self.repositories.entry(git_dir.clone()).or_default();
            refs.extend((role == Role::Ref).then(|| delta.clone()));
        }
        match role {
            Role::Ref => {}
            Role::Object | Role::SharedIndex if delta.new.is_none() => {}
            Role::Lock if delta.new.is_some() => {}
            Role::Other => self.path(&delta, ours)?,
            _ if self.if_untouched(&delta, ours) => {}
            Role::Index => self.index(&git_dir, &delta.path)?,
            Role::Log if ours.as_ref().is_some_and(|node| node.as_file().is_some()) => {
                let [from, to, ours] =
                    self.states().map(|state| state.read(self.objects, &delta.path));
                let [from, to, ours] = [from?, to?, ours?].map(Option::unwrap_or_default);
                let log = refs::merge_log(&from, &to, &ours, self.shift.is_new);
                self.write(delta.path, (!log.is_empty() || delta.new.is_some()).then_some(&log))?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn refs_and_objects(&mut self) -> Result<()> {
        let (objects, ours) = (self.objects, self.draft.base);
        for (git_dir, changes) in std::mem::take(&mut self.repositories) {
            if self.shift.is_new && self.heads_have_parted(&git_dir)? {
                self.plan.conflicts.insert(git_dir.join("HEAD"));
            }
            let since =
                compare(objects, self.from, ours, &refs::scope(&git_dir)).next().transpose()?;
            if since.is_none() && self.siblings.of(&git_dir)?.branches.is_empty() {
                changes.into_iter().for_each(|delta| self.draft.set(delta.path, delta.new));
            } else if !changes.is_empty() {
                self.refs(&git_dir)?;
            }
            for (path, node) in self.to.list(objects, &git_dir)? {
                let is_shared =
                    git::place(&path).is_some_and(|(_, role)| role == Role::SharedIndex);
                if is_shared && self.draft.ours(&path)?.is_none() {
                    self.draft.set(path, Some(node));
                }
            }
            // A `git gc` since may have dropped objects that are about to be needed again.
            loose::add_missing(&mut self.draft, self.to, &git_dir)?;
        }
        Ok(())
    }

    /// Whether both sides changed what is checked out, and are on different branches. Their refs
    /// would merge, but one side's commits would show up as staged changes on the other's branch.
    fn heads_have_parted(&self, git_dir: &TreePath) -> Result<bool> {
        let [from, to, ours] = self.states().map(|state| {
            let head = state.read(self.objects, &git_dir.join("HEAD"))?.unwrap_or_default();
            let branch = head.strip_prefix(b"ref:").unwrap_or(&head).trim_ascii().to_vec();
            let mut refs = refs::read(self.objects, state, &git::common_directory(git_dir))?;
            Result::<_>::Ok((refs.remove(&branch), branch))
        });
        let (from, to, ours) = (from?, to?, ours?);
        Ok(from != to && from != ours && to.1 != ours.1)
    }

    fn refs(&mut self, git_dir: &TreePath) -> Result<()> {
        let [from, to, ours] = self.states().map(|state| refs::read(self.objects, state, git_dir));
        let (from, to, ours) = (from?, to?, ours?);
        let theirs = self.siblings.of(git_dir)?.branches.clone();
        let mut deleted = Vec::new();
        for name in from.keys().chain(to.keys().filter(|name| !from.contains_key(*name))) {
            let (old, new, now) = (from.get(name), to.get(name), ours.get(name));
            if old == new || now == new {
                continue;
            }
            if now.is_some() && theirs.contains(name) {
                self.plan.leave_to_sibling(&git_dir.join(name));
                continue;
            }
            if now != old {
                self.plan.conflicts.insert(git_dir.join(name));
                continue;
            }
            deleted.extend(new.is_none().then_some(&name[..]));
            self.write(git_dir.join(name), new.map(|value| [value, &b"\n"[..]].concat()).as_ref())?;
        }
        let path = git_dir.join("packed-refs");
        match self.draft.base.read(self.objects, &path)? {
            Some(packed) => self.write(path, Some(&refs::unpack(&packed, &deleted))),
            None => Ok(()),
        }
    }

    fn index(&mut self, git_dir: &TreePath, path: &TreePath) -> Result<()> {
        let [from, to, ours] = self.states().map(|state| index::read(self.objects, state, git_dir));
        let merged = match (from?, to?, ours?) {
            (Some(from), Some(to), Some(ours)) => index::merge(&from, &to, &ours),
            _ => None,
        };
        if merged.is_none() {
            self.plan.notes.push(format!("could not merge {path}; `git reset` rebuilds it"));
            return Ok(());
        }
        self.write(path.clone(), merged.as_ref())
    }

    fn write(&mut self, path: TreePath, bytes: Option<&Vec<u8>>) -> Result<()> {
        let mode = self
            .draft
            .ours(&path)?
            .and_then(|node| node.as_file())
            .map_or(Mode::FILE, |it| it.mode);
        let file = bytes.map(|bytes| File::of(self.objects, mode, bytes)).transpose()?;
        self.draft.set(path, file.map(Node::File));
        Ok(())
    }

    fn states(&self) -> [Directory; 3] {
        [self.from, self.to, self.draft.base]
    }
}
