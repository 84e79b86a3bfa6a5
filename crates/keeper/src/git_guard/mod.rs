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

const SETTINGS: [&[u8]; 2] = [b"config", b"config.worktree"];
/// The names by which git knows a directory for a repository, and that lead it to another.
const MARKERS: [&[u8]; 6] = [b"HEAD", b"objects", b"refs", b"worktrees", b"commondir", b"gitdir"];
/// How many corrections are named one by one.
const MAX_NOTES: usize = 10;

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
        let mut repositories = BTreeSet::new();
        for Edit { path, after: item, .. } in changes {
            let Some(item) = item else { continue };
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
                case.check_repository(&directory)?;
            }
        }
        Ok(case.verdict())
    }
}

/// Whether git could take this directory for a repository, a bare one too, or for the common part
/// of one.
fn is_repository(state: &dyn Snapshot, directory: &TreePath) -> Result<bool> {
    let has = |name: &str| state.item(&directory.join(name)).map(|item| item.is_some());
    Ok(TreePath::is_git_name(directory.name())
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
            "a pointer to a repository elsewhere"
        } else {
            return Ok(());
        };
        self.findings.insert(path.clone(), (Correction::Revert, what.into()));
        Ok(())
    }

    fn check_repository(&mut self, directory: &TreePath) -> Result<()> {
        // What lay in wait in a plain directory is as new as the repository around it.
        let is_new = !is_repository(self.before, directory)?;
        let take_back = if is_new { Correction::Remove } else { Correction::Revert };
        let hooks = directory.join("hooks");
        let mut paths = match self.after.item(&hooks)? {
            Some(Item::Directory { .. }) => self.after.list(&hooks)?,
            _ => vec![hooks],
        };
        paths.retain(|hook| !hook.name().ends_with(b".sample"));
        while let Some(hook) = paths.pop() {
            if matches!(self.after.item(&hook)?, Some(Item::Directory { .. })) {
                paths.extend(self.after.list(&hook)?);
            } else if self.has_changed(&hook, is_new)? {
                self.findings.insert(hook, (take_back.clone(), "a git hook".into()));
            }
        }
        for name in ["commondir", "gitdir"] {
            let path = directory.join(name);
            if self.has_changed(&path, is_new)? {
                let (target, was_there) = (
                    text(self.after, &path)?.unwrap_or_default(),
                    self.before.item(&path)?.is_some(),
                );
                if !self.pointers().is_worktree_link_safe(&path, &target, was_there) {
                    self.findings.insert(
                        path,
                        (take_back.clone(), "a pointer to a repository elsewhere".into()),
                    );
                }
            }
        }
        for path in SETTINGS.map(|name| directory.join(name)) {
            if self.has_changed(&path, is_new)? {
                self.check_settings(directory, path, is_new, &take_back)?;
            }
        }
        Ok(())
    }

    fn check_settings(
        &mut self,
        repository: &TreePath,
        path: TreePath,
        is_new: bool,
        take_back: &Correction,
    ) -> Result<()> {
        let old = if is_new { None } else { text(self.before, &path)? }.unwrap_or_default();
        let pointers = self.pointers();
        let is_inert = |setting: &config::Setting| inert::is_inert(setting, repository, &pointers);
        let finding = match text(self.after, &path)?
            .and_then(|new| config::clean(&old, &new, is_inert))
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

    fn has_changed(&self, path: &TreePath, is_new: bool) -> Result<bool> {
        let Some(item) = self.after.item(path)? else { return Ok(false) };
        let is_too_large = matches!(item, Item::File { .. }) && text(self.after, path)?.is_none();
        Ok(is_new
            || self.before.item(path)? != Some(item)
            || is_too_large
            || text(self.before, path)? != text(self.after, path)?)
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
