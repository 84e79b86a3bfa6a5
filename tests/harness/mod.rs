//! Runs each case in a world of its own, once for each driver and user that it applies to.

mod ran;
mod server;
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
pub use server::Server;
pub use terminal::Terminal;
pub use world::World;

pub const DRIVERS: &[&str] = &["local", "docker"];
/// How long anything may take before a test gives up on it.
const PATIENCE: Duration = Duration::from_secs(90);

/// Lists test functions as cases for every driver and user.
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
        let users: &[bool] = if case.every_user && is_root() { &[false, true] } else { &[false] };
        for (&driver, &switch_user) in
            case.drivers.iter().flat_map(|driver| users.iter().map(move |user| (driver, user)))
        {
            let user = if is_root() && !switch_user { "root" } else { "user" };
            let trial = Trial::test(format!("{}::{driver}::{user}", case.name), move || {
                (case.test)(&World::new(driver, switch_user));
                Ok(())
            });
            trials.push(trial.with_ignored_flag(!can_run || (driver == "docker" && !has_docker)));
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
