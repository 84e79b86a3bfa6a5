//! A plan in the making.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use sandbar_core::{Context, Launch, Result};

use crate::{Base, Content, Host, Plan, Right, Step, stage::cannot_make};

pub(crate) struct Draft<'a> {
    pub launch: &'a Launch,
    pub host: &'a Host,
    pub home: PathBuf,
    pub env: BTreeMap<OsString, OsString>,
    steps: BTreeMap<PathBuf, Content>,
}

impl<'a> Draft<'a> {
    pub fn new(launch: &'a Launch, host: &'a Host) -> Self {
        let home = host.path("HOME").unwrap_or_else(|| "/home/sandbar".into());
        Self { launch, host, home, env: BTreeMap::new(), steps: BTreeMap::new() }
    }

    pub fn put(&mut self, path: impl AsRef<Path>, content: Content) {
        self.steps.entry(path.as_ref().to_owned()).or_insert(content);
    }

    pub fn finish(self, base: Base) -> Result<Plan> {
        let root = [Right::Chown, Right::DacOverride, Right::Fowner];
        let plan = Plan {
            base,
            steps: self.steps.into_iter().map(|(path, content)| Step { path, content }).collect(),
            env: self.env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            user: self.host.user,
            rights: if self.host.user.uid == 0 { root.into() } else { Vec::new() },
        };
        let state = &self.launch.state_dir;
        plan.stage_scratch(&fs::canonicalize(state).context(|| cannot_make(state))?)?;
        Ok(plan)
    }
}
