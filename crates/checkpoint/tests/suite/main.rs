//! Checkpoints of real directories. Each case runs twice: as a keeper with its watcher would, and
//! with a new handle for every call, as separate processes would.
#![allow(clippy::unwrap_used)]

mod actions;
mod capture;
mod crash;
mod damage;
mod format;
mod gc;
mod git;
mod map_writer;
mod model;
mod project;
mod undo;

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode, Stdio},
};

use libtest_mimic::{Arguments, Trial};
use project::Project;

/// Set in a process that was started to run one case.
const INSIDE: &str = "SANDBAR_TEST_INSIDE";
const NOBODY: u32 = 65534;

type Case = (&'static str, fn(&mut Project));

/// What a case needs besides a temporary directory.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Git,
    /// The right to give files away.
    Root,
    /// A process of its own, and no privileges.
    OrdinaryUser,
    /// A process of its own that may mount, and change its inotify limits.
    Namespace,
}

/// Lists functions with their names.
#[macro_export]
macro_rules! cases {
    ($($case:ident),* $(,)?) => { &[$((stringify!($case), $case)),*] };
}

fn main() -> ExitCode {
    map_writer::serve_if_asked();
    let groups = [
        ("actions", actions::CASES, Needs::Nothing),
        ("capture", capture::CASES, Needs::Nothing),
        ("capture", capture::AS_A_USER, Needs::OrdinaryUser),
        ("capture", capture::IN_A_NAMESPACE, Needs::Namespace),
        ("capture", capture::AS_ROOT, Needs::Root),
        ("crash", crash::CASES, Needs::Nothing),
        ("damage", damage::CASES, Needs::Nothing),
        ("damage", damage::IN_A_NAMESPACE, Needs::Namespace),
        ("format", format::CASES, Needs::Nothing),
        ("gc", gc::CASES, Needs::Nothing),
        ("git", git::CASES, Needs::Git),
        ("model", model::CASES, Needs::Nothing),
        ("undo", undo::CASES, Needs::Nothing),
    ];
    let mut trials = Vec::new();
    for (group, cases, needs) in groups {
        let is_inside = env::var_os(INSIDE).is_some();
        let can_run = is_inside || is_met(needs);
        for (&(case, run), watched) in cases.iter().flat_map(|case| [(case, true), (case, false)]) {
            let name = format!("{group}::{case}::{}", if watched { "watched" } else { "scanned" });
            let trial = Trial::test(name.clone(), move || {
                match needs {
                    Needs::OrdinaryUser | Needs::Namespace if !is_inside => run_alone(&name, needs),
                    _ => run(&mut Project::new(watched)),
                }
                Ok(())
            });
            trials.push(trial.with_ignored_flag(!can_run));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn is_met(needs: Needs) -> bool {
    let words: &[_] = match needs {
        Needs::Nothing | Needs::OrdinaryUser => return true,
        Needs::Root => return rustix::process::geteuid().is_root(),
        Needs::Git => &["git", "--version"],
        Needs::Namespace => &["unshare", "-Urm", "mount", "-t", "tmpfs", "test", "/tmp"],
    };
    let mut probe = Command::new(words[0]);
    let status = probe.args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}

fn run_alone(name: &str, needs: Needs) {
    // This path works for a user who cannot reach the build directory.
    let mut command = Command::new("/proc/self/exe");
    if needs == Needs::Namespace {
        command = Command::new("unshare");
        command.arg("-Urm").arg(env::current_exe().unwrap());
    } else if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).env("TMPDIR", "/tmp");
    }
    let output = command.args(["--exact", name]).env(INSIDE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}
