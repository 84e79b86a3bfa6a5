//! A container on an engine on another machine, which shares no file with this one.
//!
//! The guest goes there by upload, talks over the container's stdin and stdout, and serves the
//! workspace, which is a directory of the container's own.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path, sync::Arc};

use async_trait::async_trait;
use bollard::{Docker, errors::Error as DockerError, query_parameters::AttachContainerOptions};
use sandbar_api::{
    GuestLink, GuestSetup, TreeSetup,
    away::{Away, Terms},
    lease,
    line::{Connection, Line, Redial},
};
use sandbar_confine::{Host, Luggage};
use sandbar_core::{Context, ErrorKind, Instance, Launch, OsText, Result, Sandbox, Tree, text};

use crate::{
    config::{self, GUEST_DIR},
    container::{Container, Made},
    engine::{Answer, Engine},
    image,
    program::{self, GuestProgram},
    stream::{self, Complaint},
};

/// What `images/base` is built as.
const DEFAULT_IMAGE: &str = "sandbar-base";
/// Who commands are. The caller's own number means nothing over there.
const USER: u32 = 1000;
const HOME: &str = "/home/sandbar";
/// Where later connections come in, in a directory that is root's alone.
const DOOR: &str = "/.sandbar/door/socket";
const TREE_STATE: &str = "/.sandbar/tree";
/// In the sandbox's directory, it says which container has which guest.
const UPLOADED: &str = "docker-uploaded";

pub(crate) struct Running {
    container: Container,
    id: Option<String>,
    kept: bool,
    line: Line,
    link: GuestLink,
    away: Away,
}

/// Says in a line what the engine is, if it can run a sandbox with no flags.
pub(crate) async fn probe(engine: &Engine) -> Result<String> {
    check_processor(engine)?;
    require_default_image(engine).await?;
    Ok(format!("{engine}, on another machine, so sandboxes are copies"))
}

pub(crate) fn check_processor(engine: &Engine) -> Result<()> {
    let (theirs, ours) = (engine.info.architecture.as_deref(), std::env::consts::ARCH);
    theirs.filter(|theirs| *theirs != ours).map_or(Ok(()), |theirs| {
        Err(ErrorKind::Sandbox
            .error(format!(
                "the engine runs on {}, and this Sandbar is for {ours}",
                text::one_line(theirs)
            ))
            .hint("run `sandbar serve` on that machine, and use the remote driver"))
    })
}

/// It is never pulled, since no registry's image of that name is Sandbar's.
async fn require_default_image(engine: &Engine) -> Result<()> {
    image::find(&engine.docker, DEFAULT_IMAGE).await?.map(drop).ok_or_else(|| {
        ErrorKind::Sandbox
            .error(format!(
                "an engine on another machine cannot borrow this one's system, \
                 and has no image {DEFAULT_IMAGE}"
            ))
            .hint(format!(
                "pass --image, as in --image debian:13; or in Sandbar's source run \
                 `docker build --tag {DEFAULT_IMAGE} images/base`"
            ))
    })
}

pub(crate) async fn start(launch: &Launch) -> Result<Running> {
    let Luggage { mut env, files, system } = Luggage::pack(launch, &Host::current())?;
    let (container, program) = futures::try_join!(
        Container::of(&launch.id, &launch.state_dir),
        GuestProgram::find(&launch.guest),
    )?;
    let (engine, reporter) = (&container.engine, &launch.reporter);
    check_processor(engine)?;
    let image = match launch.spec.image.as_deref() {
        Some(image::HOST) => {
            return Err(ErrorKind::Usage
                .error("an engine on another machine cannot borrow this one's system")
                .hint("name another image"));
        }
        Some(image) => image,
        None if container.known => DEFAULT_IMAGE,
        None => require_default_image(engine).await.map(|()| DEFAULT_IMAGE)?,
    };
    let lease = lease::chosen()?;
    let guest = program.command(GUEST_DIR, &["__far-guest", DOOR, &lease.as_secs().to_string()]);
    let config = config::far(launch, engine, guest)?;
    let started = async {
        let Made { id, preload } = match launch.kept {
            true => container.reuse(config, image, reporter).await?,
            false => {
                container
                    .create(config, image::named(&engine.docker, image, reporter).await?)
                    .await?
            }
        };
        env.splice(..0, preload.map(|value| ("LD_PRELOAD".into(), value.into())));
        env.insert(0, ("HOME".into(), HOME.into()));
        upload(launch, &container, id.as_deref(), &program, &system).await?;
        let tree = TreeSetup {
            cache: format!("{TREE_STATE}/stat-cache").into(),
            skip: launch.skip.clone(),
            pings: false,
        };
        let workspace = OsText::from(&launch.workspace.root);
        let setup = GuestSetup { env, workspace, user: Some((USER, USER)), tree: Some(tree) };
        let way = WayBack {
            docker: engine.docker.clone(),
            address: engine.address.clone(),
            container: container.name.clone(),
            relay: program.command(GUEST_DIR, &["__relay", DOOR]),
        };
        let complaint = Complaint::default();
        let (line, stream) = Line::call(boot(&container, &complaint).await?, way, lease, reporter);
        let link =
            GuestLink::open(stream, &setup).await.map_err(|error| complaint.explain(error))?;
        Ok((id, line, link))
    };
    match started.await {
        Ok((id, line, link)) => {
            let away = Away::open(link.client(), Terms::of(launch, Vec::new()));
            away.furnish(files).await;
            Ok(Running { container, id, kept: launch.kept, line, link, away })
        }
        Err(error) => {
            container.give_up(launch.kept).await;
            Err(error)
        }
    }
}

/// Brings in the guest and makes the sandbox's directories, unless the container has both.
async fn upload(
    launch: &Launch,
    container: &Container,
    id: Option<&str>,
    program: &GuestProgram,
    system: &[(std::path::PathBuf, String)],
) -> Result<()> {
    let files = program.files.iter().filter_map(|(_, path)| fs::metadata(path).ok());
    let stamps: Vec<_> = files.map(|file| (file.ino(), file.len(), file.ctime())).collect();
    let (mark, stamp) = (launch.state_dir.join(UPLOADED), format!("{id:?} {stamps:?}"));
    if fs::read_to_string(&mark).is_ok_and(|old| old == stamp) {
        return Ok(());
    }
    let pack = || -> io::Result<Vec<u8>> {
        let mut archive = program.pack(GUEST_DIR)?;
        let mut add = |kind, path: &Path, mode, owner: u32, text: &str| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_uid(owner.into());
            header.set_gid(owner.into());
            header.set_size(text.len() as u64);
            archive.append_data(
                &mut header,
                path.strip_prefix("/").unwrap_or(path),
                text.as_bytes(),
            )
        };
        for own in [&launch.workspace.root, Path::new(HOME), Path::new(TREE_STATE)] {
            add(tar::EntryType::Directory, own, 0o755, USER, "")?;
        }
        add(tar::EntryType::Directory, &Path::new(DOOR).with_file_name(""), 0o700, 0, "")?;
        add(tar::EntryType::Directory, Path::new("/tmp"), 0o1777, 0, "")?;
        for (path, text) in system {
            add(tar::EntryType::Regular, path, 0o644, 0, text)?;
        }
        archive.into_inner()
    };
    let archive = pack().context(|| "cannot read the guest")?;
    program::upload(&container.engine.docker, &container.name, archive).await?;
    fs::write(mark, stamp).context(|| "cannot record the guest")
}

/// Starts the container, and returns its stdin and stdout as one stream.
async fn boot(container: &Container, complaint: &Complaint) -> Result<Connection> {
    let docker = &container.engine.docker;
    let options = AttachContainerOptions {
        stream: true,
        stdin: true,
        stdout: true,
        stderr: true,
        ..Default::default()
    };
    let attached = docker.attach_container(&container.name, Some(options)).await;
    let attached = attached.or_cannot("attach to the container")?;
    docker.start_container(&container.name, None).await.or_cannot("start the container")?;
    Ok(stream::relay(attached.output, attached.input, complaint))
}

/// A container's stdin does not open twice, so each later connection is a process beside the guest.
struct WayBack {
    docker: Docker,
    address: String,
    container: String,
    relay: Vec<String>,
}

#[async_trait]
impl Redial for WayBack {
    fn peer(&self) -> String {
        text::one_line(&self.address)
    }

    async fn redial(&self) -> Result<Connection> {
        let Self { docker, container, relay, .. } = self;
        match stream::execute(docker, container, relay.clone(), None, &Complaint::default()).await {
            Err(DockerError::DockerResponseServerError { status_code: 404 | 409, .. }) => {
                Err(ErrorKind::NotFound.error("the container has stopped"))
            }
            started => started.map(|(_, stream)| stream).or_cannot("reach the guest"),
        }
    }
}

#[async_trait]
impl Instance for Running {
    fn sandbox(&self) -> Arc<dyn Sandbox> {
        self.away.sandbox()
    }

    fn tree(&self) -> Option<Box<dyn Tree>> {
        Some(self.away.tree())
    }

    fn provider_id(&self) -> Option<String> {
        self.id.clone()
    }

    /// The container's control group is out of reach.
    async fn limits_reached(&self) -> Vec<String> {
        Vec::new()
    }

    async fn ended(&self) {
        self.link.ended().await;
    }

    /// With the engine out of reach, the guest still goes, when its lease is over.
    async fn stop(&self) -> Result<()> {
        self.line.close(&self.link).await;
        if let Err(error) = self.container.finish(self.kept).await {
            tracing::debug!(%error, "the engine did not confirm the stop");
        }
        Ok(())
    }
}
