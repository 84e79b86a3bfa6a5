//! Runs commands: each in a new interpreter on a worker's thread, watched from the caller's runtime.

mod adapter;
mod depth;
mod interactive;
mod interpreter;
mod job;
mod outline;
pub mod stand_ins;
mod streams;
mod workers;

use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use sandbar_api::commands::{Orders, Running};
use sandbar_confine::{Host, shell_variables};
use sandbar_core::{Action, Command, Control, Ending, ErrorKind, Launch, OsText, Result};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

pub use self::adapter::Adapter;
use self::{job::Job, workers::Workers};
use crate::{fs::Files, quota::Growth};

const KILLED: Ending = Ending::Signal(9);
const TERMINATED: Ending = Ending::Signal(15);
/// How often a command's memory is looked at.
const TICK: Duration = Duration::from_millis(20);
/// How long a thread has to notice that its command was ended, before it is left behind.
const GRACE: Duration = Duration::from_secs(2);

/// What all of a sandbox's commands share.
pub struct Site {
    pub files: Arc<Files>,
    pub workspace: PathBuf,
    pub stopped: CancellationToken,
    env: Vec<(String, String)>,
    /// How to get at the programs that are not here.
    way_on: Arc<str>,
    workers: Arc<Workers>,
}

impl Site {
    pub fn new(launch: &Launch, files: Arc<Files>) -> Result<Self> {
        let host = Host::current();
        let env = shell_variables(&launch.spec, &host).map(|(name, value)| {
            let text = name.to_str().zip(value.to_str());
            text.map(|(name, value)| (name.into(), value.into())).ok_or_else(|| {
                let name = OsText::from(&name);
                ErrorKind::Usage
                    .error(format!("the memory driver takes only UTF-8 in --env {name}"))
            })
        });
        let way_on = match launch.kept {
            // Its user is a client of the server, and has no command line.
            _ if launch.spec.impersonal && !launch.spec.linked => {
                format!(r#"POST /v1/sandboxes/{}/fork {{"driver": "local"}}"#, launch.id)
            }
            true => format!("sandbar sandbox fork {} --sandbox-driver local", launch.id),
            false => "--sandbox-driver local".into(),
        };
        Ok(Self {
            files,
            workspace: launch.workspace.root.clone(),
            stopped: CancellationToken::new(),
            env: env.collect::<Result<_>>()?,
            way_on: way_on.into(),
            workers: Arc::default(),
        })
    }
}

/// The ways to stop a command from another thread.
struct Brake {
    /// Takes the files away from it.
    ended: CancellationToken,
    cause: OnceLock<Ending>,
    /// The flag that its interpreter looks at in every loop.
    flag: Mutex<Arc<AtomicBool>>,
    thread: OnceLock<i32>,
    /// Whether only its background jobs are left, to which its timeout does not apply.
    lingers: AtomicBool,
}

impl Brake {
    fn end(&self, cause: Ending) {
        self.cause.get_or_init(|| cause);
        self.ended.cancel();
        self.interrupt();
    }

    /// Stops only what the interpreter is running now.
    fn interrupt(&self) {
        self.flag.lock().store(true, Relaxed);
    }
}

/// A command, and what runs it until it has gone.
pub fn prepare(
    site: &Arc<Site>,
    action: &Action,
    command: &Command,
    cwd: PathBuf,
) -> (Arc<Running>, impl Future<Output = ()> + use<>) {
    let (cause, flag, thread, lingers) = Default::default();
    let brake = Arc::new(Brake { ended: site.stopped.child_token(), cause, flag, thread, lingers });
    let (job, orders) = Job::new(site, action, command, cwd, &brake);
    let (process, site, timeout) = (job.screen.process.clone(), site.clone(), command.timeout);
    (process.clone(), async move {
        site.workers.run(job);
        let ending = async {
            brake.end(reason_to_end(&site, &brake, orders, timeout).await);
            sleep(GRACE).await;
            let cause = brake.cause.get().copied().unwrap_or(KILLED);
            process.log.send_modify(|log| log.finish(cause, false));
        };
        tokio::select! {
            biased;
            _ = process.wait() => {}
            () = ending => {}
        }
    })
}

async fn reason_to_end(
    site: &Site,
    brake: &Brake,
    mut orders: Orders,
    timeout: Option<Duration>,
) -> Ending {
    let mut deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut growth: Option<Growth> = None;
    loop {
        tokio::select! {
            Some(order) = orders.recv() => match order {
                Control::Interrupt => return Ending::Interrupted,
                Control::Terminate => return TERMINATED,
                Control::Resize(_) => {}
            },
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                if !brake.lingers.load(Relaxed) {
                    return Ending::TimedOut;
                }
                deadline = None;
            }
            () = brake.ended.cancelled() => return KILLED,
            () = sleep(TICK) => match (&growth, brake.thread.get()) {
                (Some(growth), _) if growth.is_too_much() => {
                    site.files.quota.reach();
                    return KILLED;
                }
                (None, Some(&thread)) => growth = Growth::of_thread(thread, &site.files.quota),
                _ => {}
            },
        }
    }
}
