//! Makes, lists, stops, removes and forks sandboxes.

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use jiff::Timestamp;
use sandbar::{
    ErrorKind, Host, Limits, Network, OsText, Record, Result, SandboxId, SandboxSpec, Upkeep,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    InSandbox,
    values::{Env, Seconds, Text},
};
use crate::{Shared, bodies::Object, problem::Reply, table::Origin};

/// With less than these, the guest itself may not start.
const MEMORY: RangeInclusive<u64> = 16 << 20..=1 << 50;
const CPUS: RangeInclusive<f64> = 0.01..=8192.0;
const PIDS: RangeInclusive<u32> = 16..=1 << 22;
/// It goes into the sandbox's record, and a listing reads every record.
const MAX_BODY: u64 = 256 << 10;

/// A sandbox to make. Nothing is required.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSandbox {
    /// One of those that `/v1/health` lists. By default, the first that fits.
    #[schema(examples("local"))]
    driver: Option<String>,
    /// The image, for a driver that takes one.
    image: Option<String>,
    /// A name that works wherever its id does. A sandbox with one never expires.
    #[schema(pattern = "^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$")]
    name: Option<String>,
    /// A directory of the server's machine to work on, in place of a new, empty one.
    #[schema(inline)]
    workspace: Option<Text>,
    /// Variables for every command.
    #[serde(default)]
    env: Env,
    #[serde(default)]
    network: Reach,
    /// Hosts that it may reach, each as `HOST[:PORT]`. A host may start with `*.`.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    allow_hosts: Vec<Host>,
    /// A limit on its memory, in bytes.
    #[schema(minimum = 16777216, maximum = 1125899906842624_u64)]
    memory: Option<u64>,
    /// A limit on its processor time, in cores.
    #[schema(minimum = 0.01, maximum = 8192)]
    cpus: Option<f64>,
    /// A limit on its processes and threads.
    #[schema(minimum = 16, maximum = 4194304)]
    pids: Option<u32>,
    /// Whether its actions are checkpointed, and so can be undone. By default, yes.
    checkpoints: Option<bool>,
    /// Patterns, as in `.gitignore`, for what checkpoints leave out.
    #[serde(default)]
    skip: Vec<String>,
    /// Stops it after this many seconds with no process and no request, if the server would not sooner.
    #[schema(inline)]
    idle_timeout: Option<Seconds>,
    /// For the remote driver, whose own keeper takes the checkpoints and is the network.
    #[serde(default)]
    #[schema(ignore)]
    link: bool,
}

/// Which hosts a sandbox may reach, besides those that it names.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Reach {
    #[default]
    None,
    All,
}

/// How a fork differs from its parent.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The parent's checkpoint to start from, in place of its present state.
    checkpoint: Option<String>,
    /// Another driver.
    driver: Option<String>,
    /// Another image.
    image: Option<String>,
    /// A name for the fork.
    #[schema(pattern = "^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$")]
    name: Option<String>,
}

/// A sandbox.
#[derive(Serialize, ToSchema)]
#[schema(as = Sandbox)]
pub struct SandboxInfo {
    id: SandboxId,
    #[schema(required)]
    name: Option<String>,
    driver: String,
    state: SandboxState,
    /// Where its commands see the workspace.
    workspace: OsText,
    image: Option<String>,
    created: Timestamp,
    /// When it last started or stopped.
    last_used: Option<Timestamp>,
    checkpoints: bool,
    network: Reach,
    allow_hosts: Vec<String>,
    /// The names of its variables. Their values may be secrets.
    env: Vec<String>,
    memory: Option<u64>,
    cpus: Option<f64>,
    pids: Option<u32>,
    /// In seconds.
    idle_timeout: f64,
}

/// A stopped sandbox has its files, and no process.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SandboxState {
    Running,
    Stopped,
}

impl SandboxInfo {
    fn of(server: &Shared, record: &Record) -> Self {
        let Record { spec, upkeep, .. } = record;
        Self {
            id: record.id.clone(),
            name: upkeep.name.clone(),
            driver: record.driver.clone(),
            state: match server.table.sandbar.is_running(&record.id) {
                true => SandboxState::Running,
                false => SandboxState::Stopped,
            },
            workspace: record.root_inside().into(),
            image: spec.image.clone(),
            created: record.created,
            last_used: record.last_used,
            checkpoints: spec.checkpoints,
            network: if spec.network.all { Reach::All } else { Reach::None },
            allow_hosts: spec.network.allow.iter().map(Host::to_string).collect(),
            env: spec.env.iter().map(|(name, _)| name.to_string()).collect(),
            memory: spec.limits.memory,
            cpus: spec.limits.cpus,
            pids: spec.limits.pids,
            idle_timeout: upkeep.idle_timeout.as_secs_f64(),
        }
    }
}

impl NewSandbox {
    fn check(&self) -> Result<()> {
        within("memory, in bytes,", self.memory, MEMORY)?;
        within("cpus", self.cpus, CPUS)?;
        within("pids", self.pids, PIDS)?;
        let has_network = self.network == Reach::All || !self.allow_hosts.is_empty();
        if self.link && (self.workspace.is_some() || has_network) {
            return Err(
                ErrorKind::Usage.error("a linked sandbox has its client's files and network")
            );
        }
        Ok(())
    }
}

fn within<T: PartialOrd + Display>(
    name: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    match value.is_none_or(|value| range.contains(&value)) {
        true => Ok(()),
        false => Err(ErrorKind::Usage.error(format!(
            "{name} must be from {} to {}",
            range.start(),
            range.end()
        ))),
    }
}

/// Make a sandbox and start it
///
/// Its workspace is a new, empty directory at `/workspace`, unless the request names another.
#[utoipa::path(post, path = "/v1/sandboxes", tag = "sandboxes", request_body = NewSandbox,
    responses((status = 201, description = "It runs", body = SandboxInfo)))]
pub async fn create_sandbox(
    server: State<Shared>,
    Object(new): Object<NewSandbox, MAX_BODY>,
) -> Reply<(StatusCode, Json<SandboxInfo>)> {
    new.check()?;
    let spec = SandboxSpec {
        driver: new.driver,
        image: new.image,
        env: new.env.pairs().map(|(name, value)| (name, Some(value))).collect(),
        network: Network {
            all: new.network == Reach::All,
            allow: new.allow_hosts,
            ..Network::default()
        },
        limits: Limits { memory: new.memory, cpus: new.cpus, pids: new.pids },
        checkpoints: new.checkpoints.unwrap_or(true) && !new.link,
        linked: new.link,
        ..SandboxSpec::default()
    };
    let idle_timeout =
        new.idle_timeout.map_or(Duration::MAX, Into::into).min(server.policy.idle_timeout);
    let upkeep = Upkeep { name: new.name, skip: new.skip, idle_timeout, ..Upkeep::default() };
    let origin = new.workspace.map_or(Origin::Empty, |path| Origin::Directory(path.0.into()));
    let sandbox = server.table.create(origin, spec, upkeep).await?;
    if new.link {
        server.links.expect(&server, &sandbox.record.id);
    }
    Ok((StatusCode::CREATED, Json(SandboxInfo::of(&server, &sandbox.record))))
}

/// List the sandboxes
#[utoipa::path(get, path = "/v1/sandboxes", tag = "sandboxes",
    responses((status = 200, description = "Newest first", body = Vec<SandboxInfo>)))]
pub async fn list_sandboxes(server: State<Shared>) -> Reply<Json<Vec<SandboxInfo>>> {
    let records = server.table.list().await?;
    Ok(Json(records.iter().map(|record| SandboxInfo::of(&server, record)).collect()))
}

/// Show a sandbox, without starting it
#[utoipa::path(get, path = "/v1/sandboxes/{id}", tag = "sandboxes", params(InSandbox),
    responses((status = 200, description = "The sandbox", body = SandboxInfo)))]
pub async fn get_sandbox(server: State<Shared>, path: Path<InSandbox>) -> Reply<Json<SandboxInfo>> {
    Ok(Json(SandboxInfo::of(&server, &server.table.find(&path.id).await?)))
}

/// End a sandbox's processes, and keep its files
#[utoipa::path(post, path = "/v1/sandboxes/{id}/stop", tag = "sandboxes", params(InSandbox),
    responses((status = 200, description = "It has stopped", body = SandboxInfo)))]
pub async fn stop_sandbox(
    server: State<Shared>,
    path: Path<InSandbox>,
) -> Reply<Json<SandboxInfo>> {
    Ok(Json(SandboxInfo::of(&server, &server.table.stop(&path.id).await?)))
}

/// Remove a sandbox
///
/// A workspace that the server made for it goes too, with its history.
#[utoipa::path(delete, path = "/v1/sandboxes/{id}", tag = "sandboxes", params(InSandbox),
    responses((status = 204, description = "It is gone")))]
pub async fn remove_sandbox(server: State<Shared>, path: Path<InSandbox>) -> Reply<StatusCode> {
    server.table.remove(&path.id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a sandbox from a copy of this one's workspace
///
/// It has the same variables, network and limits, and none of the processes.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/fork", tag = "sandboxes", params(InSandbox),
    request_body = Fork,
    responses((status = 201, description = "The fork runs", body = SandboxInfo)))]
pub async fn fork_sandbox(
    server: State<Shared>,
    path: Path<InSandbox>,
    Object(fork): Object<Fork>,
) -> Reply<(StatusCode, Json<SandboxInfo>)> {
    let parent = server.table.open(&path.id).await?;
    let record = parent.record.clone();
    let Fork { checkpoint: from, driver, image, name } = fork;
    server.policy.check_driver(driver.as_deref())?;
    let changes = sandbar::Fork { from, driver, image, ..Default::default() };
    let spec = server.table.sandbar.spec_of_fork(&record, &changes)?;
    let upkeep = Upkeep { name, ..record.upkeep.clone() };
    let sandbox = server.table.create(Origin::Fork(record.into()), spec, upkeep).await?;
    Ok((StatusCode::CREATED, Json(SandboxInfo::of(&server, &sandbox.record))))
}
