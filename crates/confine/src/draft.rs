//! A plan in the making. Its parts add what they need in any order; `finish` makes it consistent.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use sandbar_core::{Context, Launch, Result};

use crate::{
    Base, Content, Host, Plan, Step,
    bounds::{Bounds, Found, within},
    scratch::Scratch,
    stage::cannot_make,
};

const FALLBACK_HOME: &str = "/home/sandbar";

pub(crate) struct Draft<'a> {
    pub launch: &'a Launch,
    pub host: &'a Host,
    pub base: Base,
    pub bounds: Bounds,
    /// The sandbox's home, as seen inside.
    pub home: PathBuf,
    /// The sandbox's own directory on the host, with links resolved.
    pub state_dir: PathBuf,
    env: BTreeMap<OsString, OsString>,
    steps: BTreeMap<PathBuf, Content>,
    /// Paths of the host that must not show through any mount, and what a file reads as instead.
    covers: BTreeMap<PathBuf, String>,
}

impl<'a> Draft<'a> {
    pub fn new(launch: &'a Launch, host: &'a Host, base: Base) -> Result<Self> {
        let state_dir = &launch.state_dir;
        let state_dir = fs::canonicalize(state_dir).context(|| cannot_make(state_dir))?;
        let bounds = Bounds::new(launch, host);
        // Toolchains know their own paths, so a borrowed one needs the home that it has outside.
        let home = bounds.home.clone().filter(|_| base == Base::Host);
        let covers = bounds.hidden.iter().chain(&bounds.home);
        Ok(Self {
            home: home.unwrap_or_else(|| FALLBACK_HOME.into()),
            covers: covers.map(|path| (path.clone(), String::new())).collect(),
            env: BTreeMap::new(),
            steps: BTreeMap::new(),
            launch,
            host,
            base,
            bounds,
            state_dir,
        })
    }

    /// Adds a step. The first one for a path stands.
    pub fn put(&mut self, path: impl AsRef<Path>, content: Content) {
        self.steps.entry(path.as_ref().to_owned()).or_insert(content);
    }

    /// Mounts a directory of the sandbox's own, which is kept under `name`.
    pub fn put_private(&mut self, path: &Path, name: &str) -> Result<()> {
        let source = self.state_dir.join(name);
        Scratch::open(&source).context(|| cannot_make(path))?;
        self.put(path, Content::Writable(source));
        Ok(())
    }

    /// Shows something of the host, read-only, under each name that led to it.
    pub fn show(&mut self, found: &Found) {
        self.put(&found.real, Content::ReadOnly(found.real.clone()));
        self.alias(found);
    }

    /// Makes each name that led to something lead there inside too.
    pub fn alias(&mut self, found: &Found) {
        for alias in &found.aliases {
            self.put(alias, Content::Link(found.real.clone()));
        }
    }

    /// Whether a path of the host shows already, as itself.
    pub fn shows(&self, real: &Path) -> bool {
        let innermost = real.ancestors().find_map(|path| Some((path, self.steps.get(path)?)));
        innermost.is_some_and(|(path, content)| content.source() == Some(path))
    }

    /// Whether a directory of the host lies beneath a layer.
    pub fn is_overlaid(&self, real: &Path) -> bool {
        matches!(self.steps.get(real), Some(Content::Cache(_)))
    }

    /// Makes a path of the host, if it exists, look empty wherever it would show.
    pub fn hide(&mut self, real: PathBuf) {
        self.covers.entry(real).or_default();
    }

    /// Makes a file of the host read as `text` wherever it would show.
    pub fn cover(&mut self, real: PathBuf, text: String) {
        self.covers.insert(real, text);
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
    }

    /// The variables and the steps as they are, for a sandbox that gets no mounts.
    pub fn into_parts(self) -> (BTreeMap<OsString, OsString>, BTreeMap<PathBuf, Content>) {
        (self.env, self.steps)
    }

    pub fn finish(mut self) -> Result<Plan> {
        self.add_covers().context(|| cannot_make(&self.state_dir))?;
        let mut steps: Vec<Step> = Vec::with_capacity(self.steps.len());
        for (path, content) in self.steps {
            let step = Step { path, content };
            let outer = steps.iter().rev().find(|outer| within(&step.path, &outer.path));
            if outer.is_none_or(|outer| adds_to(outer, &step, &self.state_dir)) {
                steps.push(step);
            }
        }
        let env = self.env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let plan = Plan { steps, env, ..Plan::empty(self.base, self.host.user) };
        plan.stage_scratch(&self.state_dir, self.launch.kept)?;
        Ok(plan)
    }

    fn add_covers(&mut self) -> std::io::Result<()> {
        let mut added = Vec::new();
        for (real, text) in &self.covers {
            let places = self.steps.iter().filter_map(|(path, content)| {
                let source = content.source().filter(|source| within(real, source))?;
                let rest = real.strip_prefix(source).ok()?;
                (rest != Path::new("")).then(|| path.join(rest))
            });
            // What the user named, or what has a step of its own, stays.
            for place in places.filter(|place| !self.steps.contains_key(place)) {
                let name = PathBuf::from(format!("cover-{}", added.len()));
                match fs::symlink_metadata(real) {
                    Ok(found) if found.is_dir() => {
                        crate::remove_tree(&self.state_dir.join(&name))?;
                        Scratch::open(&self.state_dir.join(&name))?;
                    }
                    Ok(found) if !found.is_symlink() => {
                        Scratch::open(&self.state_dir)?.file(&name, text.as_bytes())?;
                    }
                    _ => continue,
                }
                added.push((place, Content::ReadOnly(self.state_dir.join(name))));
            }
        }
        self.steps.extend(added);
        Ok(())
    }
}

/// Whether `step` is both possible and needed inside `outer`.
fn adds_to(outer: &Step, step: &Step, state_dir: &Path) -> bool {
    let Some(source) = outer.content.source() else { return false };
    if source.starts_with(state_dir) {
        return true;
    }
    // Nothing is ever made in a directory of the host, so a mount point must be there already.
    let point = source.join(step.path.strip_prefix(&outer.path).unwrap_or(&step.path));
    match (&outer.content, &step.content) {
        (_, Content::Link(_) | Content::Copy(_) | Content::Text(_)) => false,
        (Content::ReadOnly(_) | Content::Cache(_), Content::ReadOnly(same)) if *same == point => {
            false
        }
        _ => fs::symlink_metadata(point).is_ok_and(|found| !found.is_symlink()),
    }
}
