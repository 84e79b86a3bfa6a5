//! Puts a plan's files, links and mount points on disk, so that only mounting is left to do.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use sandbar_core::{Context, OsText, Result};

use crate::{Base, Content, Plan, Step, bounds::within, remove_tree, scratch::Scratch};

impl Plan {
    /// Writes into `root` all that lies in no mount: files, links, and points to mount on.
    pub fn stage(&self, root: &Path) -> Result<()> {
        self.stage_where(root, |_| true)
    }

    /// The same view by mounts alone, for a driver that cannot write into the root. What is not a
    /// mount already is staged in `directory`, which is emptied first.
    pub fn mounts(&self, directory: &Path) -> Result<Vec<Step>> {
        // Over an empty root, a whole top-level directory such as `/etc` is staged as one mount.
        let unit = |step: &Step| match self.base {
            Base::Host => step.path.iter().take(2).collect(),
            Base::Image => step.path.clone(),
        };
        let is_top_link =
            |step: &Step| matches!(step.content, Content::Link(_)) && step.path.iter().count() == 2;
        let (mounts, loose): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|step| step.content.source().is_some());
        let mut mounts: Vec<Step> = mounts.into_iter().cloned().collect();
        let loose = loose.into_iter().filter(|step| self.holder(step).is_none());
        let (links, files): (Vec<_>, Vec<_>) = loose.partition(|step| is_top_link(step));
        let units: BTreeSet<PathBuf> = files.into_iter().map(unit).collect();

        remove_tree(directory).context(|| cannot_make(directory))?;
        self.stage_where(directory, |step| units.contains(&unit(step)))?;
        mounts.extend(units.into_iter().map(|path| Step {
            content: Content::ReadOnly(directory.join(relative(&path))),
            path,
        }));
        mounts.extend(links.into_iter().flat_map(|link| self.through(link)));
        mounts.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(mounts)
    }

    /// The read-only mounts that show, at a link's own path, what the link leads to.
    fn through(&self, link: &Step) -> Vec<Step> {
        let Ok(target) = fs::canonicalize(&link.path) else { return Vec::new() };
        let mounts = self.steps.iter().filter_map(|step| match &step.content {
            Content::ReadOnly(source) => Some((&step.path, source)),
            _ => None,
        });
        let around = mounts.clone().rev().find_map(|(path, source)| {
            Some((link.path.clone(), source.join(target.strip_prefix(path).ok()?)))
        });
        let within = mounts.filter(|(path, _)| **path != target).filter_map(|(path, source)| {
            Some((link.path.join(path.strip_prefix(&target).ok()?), source.clone()))
        });
        let steps = around.into_iter().chain(within);
        steps.map(|(path, source)| Step { path, content: Content::ReadOnly(source) }).collect()
    }

    /// Does the same as [`stage`](Self::stage) for what lies in the sandbox's own directories.
    ///
    /// A command may edit the settings in its home. In a sandbox that is `kept` they stay as it
    /// left them, until the host's change.
    pub(crate) fn stage_scratch(&self, state_dir: &Path, kept: bool) -> Result<()> {
        let is_text = |step: &&Step| matches!(step.content, Content::Text(_));
        let record = state_dir.join("settings");
        let texts =
            kept.then(|| format!("{:?}", Vec::from_iter(self.steps.iter().filter(is_text))));
        let unchanged = kept && fs::read_to_string(&record).ok() == texts;
        for holder in &self.steps {
            let Some(source) = holder.content.source().filter(|path| within(path, state_dir))
            else {
                continue;
            };
            let held = self.steps.iter().filter(|step| within(&step.path, &holder.path));
            let mut held = held.filter(|step| self.holder(step) == Some(holder)).peekable();
            if held.peek().is_none() {
                continue;
            }
            let mut scratch = Scratch::open(source).context(|| cannot_make(&holder.path))?;
            for step in held {
                let inside = step.path.strip_prefix(&holder.path).unwrap_or(&step.path);
                if !(unchanged && is_text(&step) && source.join(inside).exists()) {
                    put(&mut scratch, inside, &step.content).context(|| cannot_make(&step.path))?;
                }
            }
        }
        match texts {
            Some(texts) if !unchanged => fs::write(&record, texts).context(|| cannot_make(&record)),
            _ => Ok(()),
        }
    }

    fn stage_where(&self, root: &Path, wanted: impl Fn(&Step) -> bool) -> Result<()> {
        let mut scratch = Scratch::open(root).context(|| cannot_make(root))?;
        for step in self.steps.iter().filter(|step| wanted(step) && self.holder(step).is_none()) {
            put(&mut scratch, &relative(&step.path), &step.content)
                .context(|| cannot_make(&step.path))?;
        }
        Ok(())
    }

    /// The innermost mount that `step` lies in.
    fn holder(&self, step: &Step) -> Option<&Step> {
        let mounts = self.steps.iter().rev().filter(|outer| outer.content.source().is_some());
        mounts
            .filter(|outer| outer.path.as_os_str() != step.path.as_os_str())
            .find(|outer| within(&step.path, &outer.path))
    }
}

fn put(scratch: &mut Scratch, path: &Path, content: &Content) -> io::Result<()> {
    match content {
        Content::Link(target) => scratch.link(path, target),
        Content::Copy(source) => scratch.file(path, &fs::read(source)?),
        Content::Text(text) => scratch.file(path, text.as_bytes()),
        Content::ReadOnly(source) if !source.is_dir() => scratch.file(path, &[]),
        _ => scratch.directory(path).map(drop),
    }
}

fn relative(path: &Path) -> PathBuf {
    path.iter().skip(1).collect()
}

pub(crate) fn cannot_make(path: &Path) -> String {
    format!("cannot make {} for the sandbox", OsText::from(path))
}
