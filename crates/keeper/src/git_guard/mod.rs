//! The git guard: git works fully in a sandbox, but cannot be set up to run code on the host.
//!
//! Git runs hooks and the programs that its settings name, and follows pointers to other
//! repositories' hooks and settings. The guard reviews what actions do to those three, in every
//! repository of the workspace, and takes back what is not inert. Deleting is always allowed.

mod config;
mod inert;
mod pointers;
mod redirects;

use std::collections::{BTreeMap, BTreeSet};

use sandbar_checkpoint::{Correction, Review, Snapshot, Verdict};
use sandbar_core::{Edit, ErrorKind, Item, Result, TreePath, Workspace};

use self::pointers::Pointers;
pub use self::{
    config::{Setting, settings},
    inert::is_listed,
};

const SETTINGS: [&[u8]; 2] = [b"config", b"config.worktree"];
/// The names by which git knows a directory for a repository, and that lead it to another.
const MARKERS: [&[u8]; 6] = [b"HEAD", b"objects", b"refs", b"worktrees", b"commondir", b"gitdir"];
/// How many corrections are named one by one.
const MAX_NOTES: usize = 10;
/// How many deleted repositories a new one is compared with.
const MAX_MOVES: usize = 100;
const POINTER: &str = "a pointer to a repository that Sandbar does not watch";

pub struct GitGuard {
    workspace: Workspace,
    /// Files elsewhere in the workspace that the user has made git run, or read as settings.
    redirects: BTreeSet<TreePath>,
}

impl GitGuard {
    pub fn new(workspace: &Workspace) -> Self {
        Self { workspace: workspace.clone(), redirects: redirects::find(workspace) }
    }

    /// Whether a path is one of the redirects, or a directory above one.
    fn leads_to_redirect(&self, path: &TreePath) -> bool {
        !self.redirects.is_empty()
            && self.redirects.range(path..).next().is_some_and(|next| next.starts_with(path))
    }
}

impl Review for GitGuard {
    fn concerns(&self, path: &TreePath) -> bool {
        let name = path.name();
        SETTINGS.contains(&name)
            || MARKERS.contains(&name)
            || path.components().any(|name| name == b"hooks" || TreePath::is_git_name(name))
            || self.leads_to_redirect(path)
    }

    fn review(
        &self,
        changes: &[Edit],
        before: &dyn Snapshot,
        after: &dyn Snapshot,
    ) -> Result<Verdict> {
        let mut case = Case { guard: self, before, after, findings: BTreeMap::new() };
        let (mut repositories, mut gone) = (BTreeSet::new(), Vec::new());
        for Edit { path, after: item, .. } in changes {
            let Some(item) = item else {
                gone.extend(path.parent().filter(|_| path.name() == b"config"));
                continue;
            };
            case.check_anywhere(path, item)?;
            let name = path.name();
            repositories.extend(
                path.parent().filter(|_| SETTINGS.contains(&name) || MARKERS.contains(&name)),
            );
            let hooks =
                path.ancestors().chain([path.clone()]).filter(|above| above.name() == b"hooks");
            repositories.extend(hooks.filter_map(|hooks| hooks.parent()));
        }
        for directory in repositories {
            if is_repository(after, &directory)? {
                let origin = case.origin_of(&directory, &gone)?;
                case.check_repository(&directory, origin.as_ref())?;
            }
        }
        Ok(case.verdict())
    }
}

/// Whether git could take this directory for a repository, a bare one too, or for the common part
/// of one.
fn is_repository(state: &dyn Snapshot, directory: &TreePath) -> Result<bool> {
    let has = |name: &str| state.item(&directory.join(name)).map(|item| item.is_some());
    Ok((TreePath::is_git_name(directory.name()) && has("")?)
        || (has("objects")? && has("refs")? && (has("HEAD")? || has("worktrees")?))
        || (has("HEAD")? && has("commondir")?))
}

/// One review.
struct Case<'a> {
    guard: &'a GitGuard,
    before: &'a dyn Snapshot,
    after: &'a dyn Snapshot,
    findings: BTreeMap<TreePath, (Correction, String)>,
}

impl Case<'_> {
    fn pointers(&self) -> Pointers<'_> {
        Pointers { workspace: &self.guard.workspace, state: self.after }
    }

    fn check_anywhere(&mut self, path: &TreePath, item: &Item) -> Result<()> {
        let is_plain = matches!(item, Item::File { .. } | Item::Directory { .. });
        let what = if self.guard.redirects.contains(path)
            || (!is_plain && self.guard.leads_to_redirect(path))
        {
            "a hook or setting that git is told to use"
        } else if matches!(item, Item::Link { .. }) && path.in_git() {
            "a link among git's own files"
        } else if path.name() == b".git" && !matches!(item, Item::Directory { .. }) {
            let target = text(self.after, path)?.unwrap_or_default();
            if self.pointers().is_gitdir_safe(path, &target)? {
                return Ok(());
            }
            POINTER
        } else {
            return Ok(());
        };
        self.findings.insert(path.clone(), (Correction::Revert, what.into()));
        Ok(())
    }

    /// Where a repository was before: in the same place, or in one that it has moved from. What
    /// lay in wait in a plain directory has no origin, and is as new as the repository around it.
    fn origin_of(&self, directory: &TreePath, gone: &[TreePath]) -> Result<Option<TreePath>> {
        if is_repository(self.before, directory)? {
            return Ok(Some(directory.clone()));
        }
        let settings = text(self.after, &directory.join("config"))?;
        for old in gone.iter().take(MAX_MOVES) {
            if is_repository(self.before, old)?
                && text(self.before, &old.join("config"))? == settings
            {
                return Ok(Some(old.clone()));
            }
        }
        Ok(None)
    }

    fn check_repository(&mut self, directory: &TreePath, origin: Option<&TreePath>) -> Result<()> {
        let in_place = origin == Some(directory);
        let take_back = if in_place { Correction::Revert } else { Correction::Remove };
        let old = |path: &TreePath| Some(origin?.join(path.below(directory)?));
        let hooks = directory.join("hooks");
        let mut paths = match self.after.item(&hooks)? {
            Some(Item::Directory { .. }) => self.after.list(&hooks)?,
            _ => vec![hooks],
        };
        paths.retain(|hook| !hook.name().ends_with(b".sample"));
        while let Some(hook) = paths.pop() {
            if matches!(self.after.item(&hook)?, Some(Item::Directory { .. })) {
                paths.extend(self.after.list(&hook)?);
            } else if self.differs(&hook, old(&hook))? {
                self.findings.insert(hook, (take_back.clone(), "a git hook".into()));
            }
        }
        for path in ["commondir", "gitdir"].map(|name| directory.join(name)) {
            let (target, was_there) =
                (text(self.after, &path)?.unwrap_or_default(), self.before.item(&path)?.is_some());
            // A pointer that has moved leads somewhere new.
            if self.differs(&path, old(&path).filter(|_| in_place))?
                && !self.pointers().is_worktree_link_safe(&path, &target, was_there)
            {
                self.findings.insert(path, (take_back.clone(), POINTER.into()));
            }
        }
        for path in SETTINGS.map(|name| directory.join(name)) {
            if self.differs(&path, old(&path))? {
                let old = if in_place { text(self.before, &path)? } else { None };
                self.check_settings(directory, path, &old.unwrap_or_default(), &take_back)?;
            }
        }
        Ok(())
    }

    fn check_settings(
        &mut self,
        repository: &TreePath,
        path: TreePath,
        old: &[u8],
        take_back: &Correction,
    ) -> Result<()> {
        let pointers = self.pointers();
        let is_inert = |setting: &config::Setting| inert::is_inert(setting, repository, &pointers);
        let finding = match text(self.after, &path)?
            .and_then(|new| config::clean(old, &new, is_inert))
        {
            None => (take_back.clone(), "git settings in a form that Sandbar cannot check".into()),
            Some(cleaned) if cleaned.dropped.is_empty() => return Ok(()),
            Some(cleaned) => {
                let correction = cleaned.text.map_or(take_back.clone(), Correction::Replace);
                (correction, format!("the git setting {}", cleaned.dropped.join(", ")))
            }
        };
        self.findings.insert(path, finding);
        Ok(())
    }

    /// Whether there is something at `path` now that is not known to be what was at `old` before.
    fn differs(&self, path: &TreePath, old: Option<TreePath>) -> Result<bool> {
        let Some(item) = self.after.item(path)? else { return Ok(false) };
        let Some(old) = old else { return Ok(true) };
        let content = text(self.after, path)?;
        let is_too_large = matches!(item, Item::File { .. }) && content.is_none();
        Ok(is_too_large
            || self.before.item(&old)? != Some(item)
            || text(self.before, &old)? != content)
    }

    fn verdict(self) -> Verdict {
        let said = |(path, (_, what)): (&TreePath, &(Correction, String))| {
            format!("reverted {what} ({path}), since git could run code on your machine through it")
        };
        let mut notes: Vec<String> = self.findings.iter().take(MAX_NOTES).map(said).collect();
        if self.findings.len() > MAX_NOTES {
            notes.push(format!(
                "reverted {} more of git's hooks, settings and pointers",
                self.findings.len() - MAX_NOTES
            ));
        }
        let corrections =
            self.findings.into_iter().map(|(path, (correction, _))| (path, correction));
        Verdict { corrections: corrections.collect(), notes }
    }
}

/// A file's bytes, unless it is no regular file or is too large to be what it claims.
fn text(state: &dyn Snapshot, path: &TreePath) -> Result<Option<Vec<u8>>> {
    match state.read(path) {
        Err(error) if error.kind == ErrorKind::Limit => Ok(None),
        read => read,
    }
}
