//! A sandbox from its start to its stop.

use std::sync::Arc;

use async_trait::async_trait;
use sandbar_core::{Context, ErrorKind, Instance, Launch, Result, Sandbox, Tree};
use tokio_util::sync::DropGuard;

use crate::{
    blocking,
    fs::{Cursor, Files},
    home::SavedHome,
    programs,
    quota::Quota,
    sandbox::Inside,
    shell::Site,
};

pub struct Started {
    inside: Arc<Inside>,
    home: Option<SavedHome>,
    _ends_its_commands: DropGuard,
}

impl Started {
    pub async fn new(launch: &Launch, limit: u64) -> Result<Self> {
        let sandbar_core::Files::Away(stored) = launch.files.clone() else {
            return Err(ErrorKind::Usage.error("the memory driver works only on a copy"));
        };
        let root = launch.workspace.root.clone();
        let lay_out = move || Ok(Files::new(&root, stored, programs::stubs(), Quota::new(limit))?);
        let files = blocking(lay_out).await.context(|| "cannot lay out the sandbox's files")?;
        let home = match launch.kept {
            true => Some(SavedHome::restore(&files, &launch.state_dir).await?),
            false => None,
        };
        let site = Site::new(launch, files)?;
        let _ends_its_commands = site.stopped.clone().drop_guard();
        Ok(Self { inside: Arc::new(Inside::new(site)), home, _ends_its_commands })
    }
}

#[async_trait]
impl Instance for Started {
    fn sandbox(&self) -> Arc<dyn Sandbox> {
        self.inside.clone()
    }

    fn tree(&self) -> Option<Box<dyn Tree>> {
        Some(Box::new(Cursor::new(self.inside.site.files.clone())))
    }

    fn provider_id(&self) -> Option<String> {
        None
    }

    async fn limits_reached(&self) -> Vec<String> {
        self.inside.site.files.quota.take_note().into_iter().collect()
    }

    async fn ended(&self) {
        self.inside.site.stopped.cancelled().await;
    }

    async fn stop(&self) -> Result<()> {
        self.inside.stop().await;
        match &self.home {
            Some(home) => home.save().await,
            None => Ok(()),
        }
    }
}
