//! Runs each case in a world of its own, once for each driver and user that it applies to.

mod ran;
mod server;
mod target;
mod terminal;
mod world;

use std::{
    os::unix::net::UnixStream,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use libtest_mimic::{Arguments, Trial};
pub use ran::{Ran, Run, Started};
use sandbar::Capabilities;
pub use server::Server;
pub use target::Target;
pub use terminal::Terminal;
pub use world::World;

/// The drivers that a case runs on unless it says otherwise.
pub const DRIVERS: &[&str] = &["local", "docker"];
/// How long anything may take before a test gives up on it.
const PATIENCE: Duration = Duration::from_secs(90);

/// Lists test functions as cases for the usual drivers and every user.
#[macro_export]
macro_rules! cases {
    ($($test:ident),* $(,)?) => {
        $crate::harness::Cases(vec![$($crate::harness::Case::new(module_path!(), stringify!($test), $test)),*])
    };
}

#[derive(Clone)]
pub struct Case {
    name: String,
    test: fn(&World),
    drivers: &'static [&'static str],
    every_user: bool,
    capabilities: Vec<fn(Capabilities) -> bool>,
    conditions: Vec<fn() -> bool>,
    programs: Vec<&'static str>,
}

impl Case {
    pub fn new(module: &str, name: &str, test: fn(&World)) -> Self {
        let name = format!("{}::{name}", module.trim_start_matches("suite::"));
        Self {
            name,
            test,
            drivers: DRIVERS,
            every_user: true,
            capabilities: Vec::new(),
            conditions: Vec::new(),
            programs: Vec::new(),
        }
    }
}

pub struct Cases(pub Vec<Case>);

impl Cases {
    fn each(mut self, change: impl Fn(&mut Case)) -> Self {
        self.0.iter_mut().for_each(change);
        self
    }

    /// Only on these drivers.
    pub fn on(self, drivers: &'static [&'static str]) -> Self {
        self.each(|case| case.drivers = drivers)
    }

    /// On every driver, but for cases that name their own.
    pub fn everywhere(self) -> Self {
        self.each(|case| {
            if case.drivers == DRIVERS {
                case.drivers = Target::ALL;
            }
        })
    }

    /// Only on the drivers that say they can do this.
    pub fn given(self, capability: fn(Capabilities) -> bool) -> Self {
        self.each(|case| case.capabilities.push(capability))
    }

    /// Only as the user who runs the tests.
    pub fn caller_only(self) -> Self {
        self.each(|case| case.every_user = false)
    }

    /// For what depends on neither driver nor user.
    pub fn once(self) -> Self {
        self.on(&["local"]).caller_only()
    }

    /// Skipped where one of these programs is not on `PATH`.
    pub fn needing(self, programs: &[&'static str]) -> Self {
        self.each(|case| case.programs.extend(programs))
    }

    /// Skipped where this does not hold.
    pub fn when(self, condition: fn() -> bool) -> Self {
        self.each(|case| case.conditions.push(condition))
    }

    /// These cases, and those.
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }
}

pub fn run(cases: Vec<Case>) -> ExitCode {
    let (mut trials, has_docker) = (Vec::new(), has_docker());
    for case in cases {
        let can_run = case.conditions.iter().all(|holds| holds())
            && case.programs.iter().all(|name| which(name).is_some());
        let targets = case.drivers.iter().map(|name| Target::named(name));
        for target in targets.filter(|it| case.capabilities.iter().all(|has| has(it.can()))) {
            // A copy held elsewhere is the same for every user, so one will do.
            let users: &[bool] = match case.every_user && is_root() {
                true if target.can().in_place => &[false, true],
                true if target.name == "remote" => &[true],
                _ => &[false],
            };
            for &switch_user in users {
                let user = if is_root() && !switch_user { "root" } else { "user" };
                let trial =
                    Trial::test(format!("{}::{}::{user}", case.name, target.name), move || {
                        (case.test)(&World::new(target, switch_user));
                        Ok(())
                    });
                let is_missing = !can_run || (target.needs_docker() && !has_docker);
                trials.push(trial.with_ignored_flag(is_missing));
            }
        }
    }
    let mut arguments = Arguments::from_args();
    // The cases mostly wait: for an engine, a timeout or a pause.
    arguments
        .test_threads
        .get_or_insert(std::thread::available_parallelism().map_or(2, |cores| cores.get() + 2));
    libtest_mimic::run(&arguments, trials).exit_code()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn docker_socket() -> PathBuf {
    let host =
        std::env::var("DOCKER_HOST").unwrap_or_else(|_| "unix:///var/run/docker.sock".into());
    host.trim_start_matches("unix://").into()
}

pub fn has_docker() -> bool {
    UnixStream::connect(docker_socket()).is_ok()
}

pub fn which(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
}

/// Waits for a condition, and fails the test if it never comes.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(
            (since.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

/// Whether any process on this machine has this text in its command line.
pub fn process_exists(text: &str) -> bool {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).replace('\0', " ").contains(text))
}
