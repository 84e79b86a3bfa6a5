//! The host's caches as overlays that the engine mounts, and clearing up what root leaves in them.

use std::{collections::HashMap, fs, io, path::Path};

use bollard::{
    models::{
        ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions,
        MountVolumeOptionsDriverConfig,
    },
    query_parameters::ContainerArchiveInfoOptions,
};
use sandbar_confine::{Content, Layer, Lease, Plan};
use sandbar_core::Result;

use crate::{
    container::Container,
    engine::{Answer, utf8},
    image,
};

/// A volume with no name, which goes when the container does.
///
/// It is not `volatile`: the engine mounts it as root, and an ordinary user could not remove the
/// marker that this option leaves, without which the layer cannot be mounted again.
pub(crate) fn overlay(layer: &Layer, path: &Path) -> Result<Mount> {
    let escaped = |path| {
        utf8(path).map(|path| path.replace('\\', r"\\").replace(',', r"\,").replace(':', r"\:"))
    };
    let (lower, upper, work) =
        (escaped(&layer.lower)?, escaped(&layer.upper)?, escaped(&layer.work)?);
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr");
    let options = [("type", "overlay"), ("device", "overlay"), ("o", &options)];
    let driver = MountVolumeOptionsDriverConfig {
        name: Some("local".to_owned()),
        options: Some(HashMap::from(options.map(|(key, value)| (key.into(), value.into())))),
    };
    Ok(Mount {
        typ: Some(MountType::VOLUME),
        target: Some(utf8(path)?),
        volume_options: Some(MountVolumeOptions {
            no_copy: Some(true),
            driver_config: Some(driver),
            ..Default::default()
        }),
        ..Default::default()
    })
}

/// Gives up the plan's layers once their container has gone.
///
/// The kernel's directory in each is root's and closed, so the user can remove it only if it is
/// empty. A deleted file leaves a whiteout there, which nothing but the next mount takes away.
pub(crate) async fn release(plan: &Plan, _lease: Lease, container: &Container) {
    let layers = plan.steps.iter().filter_map(|step| match &step.content {
        Content::Cache(layer) => Some(layer),
        _ => None,
    });
    let stays = |layer: &&Layer| {
        let removed = fs::remove_dir(layer.work.join("work"));
        removed.is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
    };
    let littered: Vec<_> = layers.filter(stays).collect();
    if !littered.is_empty() {
        let mounted = mount_once(&littered, plan, container).await;
        let left = littered.into_iter().filter(stays).count();
        tracing::debug!(?mounted, left, "cleared the caches' work directories");
    }
}

/// To look at a container's files, the engine mounts its volumes without starting it.
async fn mount_once(layers: &[&Layer], plan: &Plan, container: &Container) -> Result<()> {
    let docker = &container.engine.docker;
    let mounts = layers.iter().zip(0..).map(|(layer, n)| overlay(layer, format!("/{n}").as_ref()));
    let mounts = Some(mounts.collect::<Result<_>>()?);
    let config = ContainerCreateBody {
        entrypoint: Some(vec!["never-started".into()]),
        host_config: Some(HostConfig { mounts, ..Default::default() }),
        ..Default::default()
    };
    container.create(config, image::host(docker, plan).await?).await?;
    let root = ContainerArchiveInfoOptions { path: "/".into() };
    let looked = docker.get_container_archive_info(&container.name, Some(root)).await;
    container.destroy().await?;
    looked.map(drop).or_cannot("mount the caches")
}
