//! A keeper in a process of its own, which outlives the command that started it.
//!
//! The starter writes an [`Order`] to the keeper's stdin and reads [`Word`]s from its stdout, a
//! line of JSON each. If the starter goes before the sandbox is ready, the start is called off.

use std::{fs::File, io::Write, os::fd::AsFd, process::Stdio, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use rustix::{
    process::Pid,
    stdio::{dup2_stderr, dup2_stdout},
};
use sandbar_core::{
    Context, ErrorKind, Notice, Reporter, Result, SandboxId, SandboxSpec, Workspace,
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    signal::unix::{SignalKind, signal},
};

use crate::{Controls, Home, Keeper, Site, Upkeep, socket};

/// The first argument that makes the `sandbar` program a keeper.
pub const ARGUMENT: &str = "__keeper";
/// A second argument, which has it log on stderr until the sandbox is ready.
pub const DEBUG: &str = "--debug";

/// Which sandbox to keep.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// A new one.
    Create(Workspace, Box<SandboxSpec>, Upkeep),
    /// A stopped one.
    Resume(SandboxId),
}

#[derive(Serialize, Deserialize)]
enum Word {
    Notice(Notice),
    /// The sandbox runs, or another process has claimed it.
    Done(Result<SandboxId>),
}

/// Starts a keeper, and waits until its sandbox is ready or another process has claimed it.
pub async fn start(site: &Site, order: Order, reporter: &Reporter) -> Result<SandboxId> {
    let debug = tracing::enabled!(tracing::Level::DEBUG);
    let mut command = tokio::process::Command::new(&site.program);
    command
        .arg(ARGUMENT)
        .args(debug.then_some(DEBUG))
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    command.stderr(if debug { Stdio::inherit() } else { Stdio::null() });
    let mut keeper =
        command.spawn().context(|| format!("cannot run {} as a keeper", site.program.display()))?;
    if let (Some(mut orders), Some(words)) = (keeper.stdin.take(), keeper.stdout.take()) {
        orders.write_all(&line(&(&site.home, order))?).await?;
        let mut words = BufReader::new(words).lines();
        while let Some(word) = words.next_line().await? {
            match serde_json::from_str(&word).context(|| "cannot read what the keeper says")? {
                Word::Notice(notice) => reporter.report(notice),
                Word::Done(started) => return started,
            }
        }
    }
    Err(ErrorKind::Sandbox
        .error(format!("the keeper died as it started: {}", keeper.wait().await?)))
}

/// The keeper's process: runs the sandbox that stdin orders, until it is stopped or unused.
pub async fn keep(site_at: impl FnOnce(Home) -> Result<Site>) -> Result<()> {
    rustix::process::setsid().context(|| "cannot leave the terminal")?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut orders = BufReader::new(pipe::Receiver::from_owned_fd(
        std::io::stdin().as_fd().try_clone_to_owned()?,
    )?);
    let mut order = String::new();
    orders.read_line(&mut order).await?;
    let (home, order) =
        serde_json::from_str(&order).context(|| "cannot read the keeper's order")?;
    let site = site_at(home)?;

    let reporter = Reporter::new(|notice| say(&Word::Notice(notice)));
    let called_off = async {
        tokio::select! {
            _ = orders.read_u8() => {}
            _ = terminate.recv() => {}
        }
    };
    let started = obey(&site, order, &reporter, called_off).await;
    let retired = match &started {
        Ok((id, Some(keeper))) => {
            socket::until_retired(&site.registry().directory(id), keeper.clone()).ok()
        }
        _ => None,
    };
    say(&Word::Done(started.as_ref().map(|(id, _)| id.clone()).map_err(Clone::clone)));
    let null = File::create("/dev/null")?;
    dup2_stdout(&null).and_then(|()| dup2_stderr(&null)).context(|| "cannot leave the starter")?;
    let (_, Some(keeper)) = started? else { return Ok(()) };

    let tidy = async {
        loop {
            site.tidy_if_due();
            tokio::time::sleep(Duration::from_hours(1)).await;
        }
    };
    tokio::select! {
        () = keeper.until_unused() => {}
        Some(()) = OptionFuture::from(retired) => {}
        _ = terminate.recv() => {}
        _ = tidy => {}
    }
    let stopped = keeper.stop().await;
    // Whoever asked for the stop is still waiting to hear how it went.
    keeper.clients.close();
    drop(tokio::time::timeout(Duration::from_secs(1), keeper.clients.wait()).await);
    stopped
}

/// Whether a process is a detached keeper, and so has nothing to lose but its one sandbox.
pub fn is_keeper(process: Pid) -> bool {
    std::fs::read(format!("/proc/{}/cmdline", process.as_raw_nonzero()))
        .is_ok_and(|line| line.split(|byte| *byte == 0).nth(1) == Some(ARGUMENT.as_bytes()))
}

async fn obey(
    site: &Site,
    order: Order,
    reporter: &Reporter,
    called_off: impl Future<Output = ()>,
) -> Result<(SandboxId, Option<Arc<Keeper>>)> {
    let (record, claim) = match order {
        Order::Create(workspace, spec, upkeep) => site.add(workspace, *spec, upkeep)?,
        Order::Resume(id) => match site.reclaim(&id)? {
            Some(claimed) => claimed,
            None => return Ok((id, None)),
        },
    };
    Ok((
        record.id.clone(),
        Some(Keeper::start(site, record, claim, None, reporter, called_off).await?),
    ))
}

/// If the starter has gone, the end of stdin says so.
fn say(word: &Word) {
    drop(line(word).map(|line| std::io::stdout().write_all(&line)));
}

fn line(value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_string(value).context(|| "cannot write a message")?;
    Ok((json + "\n").into_bytes())
}
