//! Puts a plan's files, links and mount points on disk, so that only mounting is left to do.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sandbar_core::{Context, OsText, Result};

use crate::{Base, Content, Plan, Step, scratch::Scratch};

impl Plan {
    /// Writes into `root` all that lies in no mount: files, links, and points to mount on.
    pub fn stage(&self, root: &Path) -> Result<()> {
        self.stage_where(root, |_| true)
    }

    /// The same view by mounts alone, for a driver that cannot write into the root. What is not a
    /// mount already is staged in `directory`, which is emptied first.
    pub fn mounts(&self, directory: &Path) -> Result<Vec<Step>> {
        let etc = Path::new("/etc");
        let whole_etc = |step: &Step| self.base == Base::Host && step.path.starts_with(etc);
        let staged = |path: &Path| Step {
            path: path.to_owned(),
            content: Content::ReadOnly(directory.join(relative(path))),
        };
        let _ = fs::remove_dir_all(directory);
        self.stage_where(directory, |step| whole_etc(step) || step.content.source().is_none())?;

        let mut mounts = Vec::from_iter((self.base == Base::Host).then(|| staged(etc)));
        for step in &self.steps {
            match &step.content {
                content if content.source().is_some() => mounts.push(step.clone()),
                _ if whole_etc(step) || self.holder(step).is_some() => {}
                Content::Link(_) => mounts.extend(fs::canonicalize(&step.path).map(|source| {
                    Step { path: step.path.clone(), content: Content::ReadOnly(source) }
                })),
                _ => mounts.push(staged(&step.path)),
            }
        }
        Ok(mounts)
    }

    /// Does the same as [`stage`](Self::stage) for what lies in the sandbox's own directories.
    pub(crate) fn stage_scratch(&self, state_dir: &Path) -> Result<()> {
        for step in &self.steps {
            if let Some(holder) = self.holder(step)
                && let Some(source) = holder.content.source()
                && source.starts_with(state_dir)
                && let Ok(inside) = step.path.strip_prefix(&holder.path)
            {
                Scratch::open(source)
                    .and_then(|scratch| put(&scratch, inside, &step.content))
                    .context(|| cannot_make(&step.path))?;
            }
        }
        Ok(())
    }

    fn stage_where(&self, root: &Path, wanted: impl Fn(&Step) -> bool) -> Result<()> {
        let scratch = Scratch::open(root).context(|| cannot_make(root))?;
        for step in self.steps.iter().filter(|step| wanted(step) && self.holder(step).is_none()) {
            put(&scratch, &relative(&step.path), &step.content)
                .context(|| cannot_make(&step.path))?;
        }
        Ok(())
    }

    /// The innermost mount that `step` lies in.
    fn holder(&self, step: &Step) -> Option<&Step> {
        step.path.ancestors().skip(1).find_map(|above| {
            let index = self.steps.binary_search_by(|step| step.path.as_path().cmp(above)).ok()?;
            Some(&self.steps[index]).filter(|step| step.content.source().is_some())
        })
    }
}

fn put(scratch: &Scratch, path: &Path, content: &Content) -> io::Result<()> {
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
