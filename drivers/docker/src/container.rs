//! What the engine holds of one sandbox: its container and, for a kept image, its saved files.
//!
//! Before anything is made, the engine's address goes into the sandbox's directory. That record
//! stays until all is removed again, so whatever a killed process leaves can be found.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use bollard::{
    errors::Error as DockerError,
    models::{
        ContainerConfig, ContainerCreateBody, ContainerInspectResponse, ImageInspect, Mount,
        MountType, MountVolumeOptions,
    },
    query_parameters::{
        CommitContainerOptions, CreateContainerOptions, ListVolumesOptions, RemoveContainerOptions,
        RemoveImageOptions, RemoveVolumeOptions, WaitContainerOptions,
    },
};
use futures::StreamExt;
use sandbar_core::{Context, Reporter, Result, SandboxId};
use tokio::time::{sleep, timeout};

use crate::{
    engine::{Answer, Engine, elsewhere, is_far},
    image,
};

const RECORD: &str = "docker-engine";
const SANDBOX_LABEL: &str = "sandbar.sandbox";
const CONFIG_LABEL: &str = "sandbar.config";
const PRELOAD_LABEL: &str = "sandbar.preload";
const SAVED_FILES: &str = "sandbar-saved";
const CREATION_TIME: Duration = Duration::from_secs(5);
const GRACE: Duration = Duration::from_secs(2);
const REMOVAL_TIME: Duration = Duration::from_secs(60);

/// The address of the engine that may hold something of the sandbox in `state_dir`.
pub(crate) fn recorded_engine(state_dir: &Path) -> Option<String> {
    fs::read_to_string(state_dir.join(RECORD)).ok().filter(|address| !address.is_empty())
}

/// A sandbox's container, whether or not it exists.
pub(crate) struct Container {
    pub engine: Engine,
    pub name: String,
    /// Whether an earlier start left something in the engine.
    pub known: bool,
    sandbox: SandboxId,
    record: PathBuf,
}

/// A container that is ready to start.
pub(crate) struct Made {
    pub id: Option<String>,
    /// The image's `LD_PRELOAD`. Only commands get it, since the guest has the host's C library.
    pub preload: Option<String>,
}

impl Container {
    /// Connects to the engine that holds the sandbox, or else to the user's.
    pub async fn of(sandbox: &SandboxId, state_dir: &Path) -> Result<Self> {
        let address = recorded_engine(state_dir);
        let known = address.is_some();
        let engine = Engine::connect(address).await.map_err(|error| match known {
            true => error.hint(format!("start that engine, which holds {sandbox}")),
            false => error,
        })?;
        let (name, record) = (format!("sandbar-{sandbox}"), state_dir.join(RECORD));
        let container = Self { engine, name, known, sandbox: sandbox.clone(), record };
        container.await_creation().await?;
        Ok(container)
    }

    /// The engine carries on with a request whose sender was interrupted a moment ago.
    async fn await_creation(&self) -> Result<()> {
        let age = || fs::metadata(self.creating()).ok()?.modified().ok()?.elapsed().ok();
        while age().is_some_and(|age| age < CREATION_TIME) && self.inspect().await?.is_none() {
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    async fn inspect(&self) -> Result<Option<ContainerInspectResponse>> {
        let answer = self.engine.docker.inspect_container(&self.name, None).await;
        answer.found().or_cannot("look at the container")
    }

    /// Makes a container that keeps nothing.
    pub async fn create(&self, config: ContainerCreateBody, image: ImageInspect) -> Result<Made> {
        if self.known {
            self.remove().await?;
        }
        self.make(config, image).await
    }

    /// Finds or makes a stopped container with this configuration and the sandbox's files.
    ///
    /// Mounts are fixed when a container is made. So if they differ, as when the workspace or the
    /// guest has moved, its files are saved as an image from which a new one is made.
    pub async fn reuse(
        &self,
        mut config: ContainerCreateBody,
        image: &str,
        reporter: &Reporter,
    ) -> Result<Made> {
        let docker = &self.engine.docker;
        let json = serde_json::to_value(&config).context(|| "cannot describe the container")?;
        let hash = blake3::hash(json.to_string().as_bytes()).to_string();
        let old = self.inspect().await?;
        if let Some(old) = &old {
            if old.state.as_ref().and_then(|state| state.running) == Some(true) {
                self.kill().await?;
            }
            let labels = old.config.as_ref().and_then(|config| config.labels.as_ref());
            let label = |name| labels.and_then(|labels| labels.get(name).cloned());
            if label(CONFIG_LABEL).as_ref() == Some(&hash) {
                return Ok(Made { id: old.id.clone(), preload: label(PRELOAD_LABEL) });
            }
            self.save().await?;
            self.remove().await?;
        }
        let (image, origin) = match image::find(docker, &self.saved()).await? {
            Some(saved) => (saved, "an earlier copy of its files"),
            None => (image::named(docker, image, reporter).await?, "its image"),
        };
        if self.known && old.is_none() {
            let rest = match is_far(&self.engine.address) {
                true => "the workspace is as its last finished action left it",
                false => "its home and the workspace are as they were",
            };
            reporter.note(format!(
                "the container of {} was removed, so it starts again from {origin}; \
                 {rest}",
                self.sandbox
            ));
        }
        self.keep_volumes(
            &image,
            config.host_config.get_or_insert_default().mounts.get_or_insert_default(),
        );
        config.labels.get_or_insert_default().insert(CONFIG_LABEL.into(), hash);
        self.make(config, image).await
    }

    async fn make(&self, mut config: ContainerCreateBody, image: ImageInspect) -> Result<Made> {
        if !self.record.exists() {
            fs::write(&self.record, &self.engine.address).context(|| "cannot record the engine")?;
        }
        let preload = image.config.and_then(|image| {
            let value = |entry: String| Some(entry.strip_prefix("LD_PRELOAD=")?.to_owned());
            let set = image.env.into_iter().flatten().find_map(value);
            set.or_else(|| image.labels?.remove(PRELOAD_LABEL))
        });
        let labels = config.labels.get_or_insert_default();
        labels.extend(self.label());
        labels.extend(preload.clone().map(|value| (PRELOAD_LABEL.to_owned(), value)));
        // A name with no value unsets the variable.
        config.env = Some(vec!["LD_PRELOAD".to_owned()]);
        config.image = image.id;
        let options =
            CreateContainerOptions { name: Some(self.name.clone()), ..Default::default() };
        fs::write(self.creating(), "").context(|| "cannot record the container")?;
        let made = self.engine.docker.create_container(Some(options), config).await;
        let _ = fs::remove_file(self.creating());
        made.map(|made| Made { id: Some(made.id), preload })
            .or_cannot("create the container")
            .map_err(|error| {
                // Every source was there a moment ago. The socket leads to a virtual machine or a tunnel.
                match error.message.split_once("bind source path does not exist: ") {
                    Some((_, path)) => elsewhere(format!("it cannot see {path}")),
                    None => error,
                }
            })
    }

    /// Names the volumes that an image asks for, since saving a container leaves them out.
    fn keep_volumes(&self, image: &ImageInspect, mounts: &mut Vec<Mount>) {
        for path in image.config.iter().flat_map(|config| &config.volumes).flatten() {
            let taken =
                |mount: &Mount| mount.target.as_deref().map(Path::new) == Some(path.as_ref());
            if !mounts.iter().any(taken) {
                let options =
                    MountVolumeOptions { labels: Some(self.label()), ..Default::default() };
                mounts.push(Mount {
                    typ: Some(MountType::VOLUME),
                    source: Some(format!(
                        "{}-{:.8}",
                        self.name,
                        blake3::hash(path.as_bytes()).to_hex()
                    )),
                    target: Some(path.clone()),
                    volume_options: Some(options),
                    ..Default::default()
                });
            }
        }
    }

    async fn save(&self) -> Result<()> {
        let options = CommitContainerOptions {
            container: Some(self.name.clone()),
            repo: Some(SAVED_FILES.into()),
            tag: Some(self.sandbox.to_string()),
            ..Default::default()
        };
        let saved = self.engine.docker.commit_container(options, ContainerConfig::default()).await;
        saved.map(drop).or_cannot("save the container's files")
    }

    /// Ends the container's processes, if it has any.
    pub async fn kill(&self) -> Result<()> {
        // It fails if the container has stopped already, and the wait tells the rest.
        let _ = self.engine.docker.kill_container(&self.name, None).await;
        self.wait("not-running").await
    }

    /// Removes the container, and the volumes that have no name.
    async fn remove(&self) -> Result<()> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        match self.engine.docker.remove_container(&self.name, Some(options)).await {
            // The engine is removing it already.
            Err(DockerError::DockerResponseServerError { status_code: 409, .. }) => {
                self.wait("removed").await
            }
            answer => answer.found().map(drop).or_cannot("remove the container"),
        }
    }

    /// Waits for a container whose guest has been told to go, and removes it unless it is `kept`.
    pub async fn finish(&self, kept: bool) -> Result<()> {
        let condition = if kept { "not-running" } else { "removed" };
        if !matches!(timeout(GRACE, self.wait(condition)).await, Ok(Ok(()))) {
            if kept { self.kill().await? } else { self.remove().await? }
        }
        if !kept {
            let _ = fs::remove_file(&self.record);
        }
        Ok(())
    }

    /// Clears up after a start that failed. That failure is the one to tell, and the record remains
    /// if this fails too.
    pub async fn give_up(&self, keeps_files: bool) {
        let has_files = keeps_files && self.known;
        let _ = if has_files { self.kill().await } else { self.destroy().await };
    }

    /// Removes all that the engine holds of the sandbox.
    pub async fn destroy(&self) -> Result<()> {
        let docker = &self.engine.docker;
        self.remove().await?;
        let removed = docker.remove_image(&self.saved(), None::<RemoveImageOptions>, None).await;
        removed.found().or_cannot("remove the container's saved files")?;
        let label = ("label".to_owned(), vec![format!("{SANDBOX_LABEL}={}", self.sandbox)]);
        let volumes =
            docker.list_volumes(Some(ListVolumesOptions { filters: Some([label].into()) }));
        for volume in volumes.await.or_cannot("list volumes")?.volumes.unwrap_or_default() {
            let removed = docker.remove_volume(&volume.name, None::<RemoveVolumeOptions>).await;
            removed.found().or_cannot("remove the container's volumes")?;
        }
        let _ = fs::remove_file(&self.record);
        Ok(())
    }

    async fn wait(&self, condition: &str) -> Result<()> {
        let options = WaitContainerOptions { condition: condition.into() };
        let mut ends = pin!(self.engine.docker.wait_container(&self.name, Some(options)));
        match timeout(REMOVAL_TIME, ends.next()).await {
            // bollard makes an error of any status but 0.
            Ok(Some(Err(DockerError::DockerContainerWaitError { .. })) | None) => Ok(()),
            Ok(Some(answer)) => answer.found().map(drop),
            Err(_) => Err(DockerError::RequestTimeoutError),
        }
        .or_cannot("wait for the container to end")
    }

    /// A file that exists while a request to create the container has had no answer.
    fn creating(&self) -> PathBuf {
        self.record.with_extension("creating")
    }

    fn saved(&self) -> String {
        format!("{SAVED_FILES}:{}", self.sandbox)
    }

    fn label(&self) -> HashMap<String, String> {
        [(SANDBOX_LABEL.to_owned(), self.sandbox.to_string())].into()
    }
}
