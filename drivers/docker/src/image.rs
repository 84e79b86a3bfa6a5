//! Having an image at hand: the empty one that borrows the host's system, or one that is pulled.

use std::{collections::HashMap, path::Path, pin::pin};

use bollard::{
    Docker,
    auth::DockerCredentials,
    errors::Error as DockerError,
    models::{CreateImageInfo, ImageInspect},
    query_parameters::{CreateImageOptions, InspectImageOptions},
};
use docker_credential::DockerCredential;
use futures::TryStreamExt;
use sandbar_confine::{Content, Plan};
use sandbar_core::{ErrorKind, Notice, Reporter, Result, text};

use crate::engine::Answer;

/// The name by which users know the empty image.
pub(crate) const HOST: &str = "host";

/// Looks for an image that the engine holds.
pub(crate) async fn find(docker: &Docker, name: &str) -> Result<Option<ImageInspect>> {
    let answer = docker.inspect_image(name, None::<InspectImageOptions>).await;
    answer.found().or_cannot(format!("use the image {}", text::one_line(name)))
}

/// The links in the root, such as `/bin`. They go into the image, since `..` from a mount in their
/// place would lead somewhere else.
pub(crate) fn root_links(plan: &Plan) -> impl Iterator<Item = (&Path, &Path)> {
    plan.steps.iter().filter_map(|step| match &step.content {
        Content::Link(target) if step.path.parent() == Some(Path::new("/")) => {
            Some((step.path.as_path(), target.as_path()))
        }
        _ => None,
    })
}

/// Imports, the first time, an image that holds nothing but those links.
pub(crate) async fn host(docker: &Docker, plan: &Plan) -> Result<ImageInspect> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, target) in root_links(plan) {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        header.set_mode(0o777);
        archive.append_link(&mut header, path.strip_prefix("/").unwrap_or(path), target)?;
    }
    let archive = archive.into_inner()?;
    let name = format!("sandbar-host:{:.12}", blake3::hash(&archive).to_hex());
    if let Some(image) = find(docker, &name).await? {
        return Ok(image);
    }
    let options = CreateImageOptions {
        from_src: Some("-".into()),
        repo: Some(name.clone()),
        ..Default::default()
    };
    let import = docker.create_image(Some(options), Some(bollard::body_full(archive.into())), None);
    import.try_collect::<Vec<_>>().await.or_cannot("make the host image")?;
    fetched(docker, &name).await
}

async fn fetched(docker: &Docker, name: &str) -> Result<ImageInspect> {
    let broke_off = || format!("the engine broke off before it had {}", text::one_line(name));
    find(docker, name).await?.ok_or_else(|| ErrorKind::Sandbox.error(broke_off()))
}

/// Finds an image, and pulls it if it is missing.
pub(crate) async fn named(
    docker: &Docker,
    name: &str,
    reporter: &Reporter,
) -> Result<ImageInspect> {
    let shown = text::one_line(name);
    if name.is_empty() {
        return Err(ErrorKind::Usage
            .error("the image's name is empty")
            .hint("name one, or `host`"));
    }
    let hint = "check the name, and run `docker login` or `docker pull` first if it is private";
    let attempt = async {
        if let Some(image) = find(docker, name).await? {
            return Ok(image);
        }
        reporter.note(format!("pulling {shown}"));
        let pulled = pull(docker, name, reporter).await;
        reporter.report(Notice::ProgressDone);
        pulled.or_cannot(format!("pull the image {shown}"))?;
        fetched(docker, name).await
    };
    attempt.await.map_err(|error| error.hint(hint))
}

async fn pull(docker: &Docker, name: &str, reporter: &Reporter) -> Result<(), DockerError> {
    let options = CreateImageOptions { from_image: Some(tagged(name)), ..Default::default() };
    let mut events = pin!(docker.create_image(Some(options), None, credentials(name).await));
    let mut download = Download::default();
    while let Some(event) = events.try_next().await? {
        if let Some((done, total)) = download.note(event) {
            let task = format!("pulling {}", text::one_line(name));
            reporter.report(Notice::Progress { task, done, total });
        }
    }
    Ok(())
}

/// Given no tag, the engine would pull all of them.
fn tagged(name: &str) -> String {
    let last = name.rsplit('/').next().unwrap_or(name);
    if last.contains([':', '@']) { name.to_owned() } else { format!("{name}:latest") }
}

fn registry(name: &str) -> Option<&str> {
    let (first, _) = name.split_once('/')?;
    (first.contains(['.', ':']) || first == "localhost").then_some(first)
}

/// What `docker login` stored for the registry in the image's name.
async fn credentials(name: &str) -> Option<DockerCredentials> {
    let server = registry(name)?.to_owned();
    let known = DockerCredentials { serveraddress: Some(server.clone()), ..Default::default() };
    let stored = tokio::task::spawn_blocking(move || docker_credential::get_credential(&server));
    Some(match stored.await.ok()?.ok()? {
        DockerCredential::IdentityToken(token) => {
            DockerCredentials { identitytoken: Some(token), ..known }
        }
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..known }
        }
    })
}

/// The bytes received and expected for each layer.
#[derive(Default)]
struct Download(HashMap<String, (u64, u64)>);

impl Download {
    /// Returns the sums, if the event changed them.
    fn note(&mut self, event: CreateImageInfo) -> Option<(u64, u64)> {
        match event.status?.as_str() {
            "Downloading" => {
                let detail = event.progress_detail?;
                let done = u64::try_from(detail.current?).ok()?;
                let total = u64::try_from(detail.total?).ok()?;
                self.0.insert(event.id?, (done, total));
            }
            "Download complete" => {
                let (done, total) = self.0.get_mut(&event.id?)?;
                *done = *total;
            }
            _ => return None,
        }
        Some(self.0.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_port_is_not_a_tag() {
        assert_eq!(tagged("localhost:5000/tools"), "localhost:5000/tools:latest");
        assert_eq!(tagged("localhost:5000/tools:1"), "localhost:5000/tools:1");
        assert_eq!(tagged("tools@sha256:00"), "tools@sha256:00");
        assert_eq!(registry("localhost:5000/tools"), Some("localhost:5000"));
        assert_eq!(registry("team/tools:1.0"), None);
    }

    #[test]
    fn progress_adds_up_the_layers_and_passes_over_extraction() {
        let mut download = Download::default();
        let mut note = |id, status, current, total| {
            let detail = serde_json::json!({"current": current, "total": total});
            let event = serde_json::json!({"id": id, "status": status, "progressDetail": detail});
            download.note(serde_json::from_value(event).unwrap())
        };
        assert_eq!(note("a", "Downloading", 1, 10), Some((1, 10)));
        assert_eq!(note("b", "Downloading", 2, 20), Some((3, 30)));
        assert_eq!(note("a", "Download complete", 0, 0), Some((12, 30)));
        assert_eq!(note("a", "Extracting", 5, 10), None);
    }
}
