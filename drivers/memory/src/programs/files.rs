//! `rm` and `mkdir`, and what all programs that work on the files themselves have in common.

use std::{
    collections::HashMap,
    fmt::Display,
    io::{self, Write},
    marker::PhantomData,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult};
use clap::Parser;

use super::{modes, parse};
use crate::{
    fs::{Fault, Kind, Node, View},
    shell::stand_ins::real_path,
};

pub trait Program: Parser + 'static {
    /// Its status when anything fails.
    const FAILURE: i32 = 1;

    /// Puts its arguments in the form that it parses.
    fn arguments(given: &[String]) -> Vec<String> {
        given.into()
    }

    fn run(self, run: &mut Run<'_>);
}

/// One run of a program.
pub struct Run<'a> {
    pub view: &'a View,
    pub env: &'a HashMap<String, String>,
    pub stdin: &'a [u8],
    pub stdout: Vec<u8>,
    cwd: &'a Path,
    failures: Vec<String>,
}

impl Run<'_> {
    /// The file that an argument names. An empty one names none.
    pub fn path(&self, argument: &str) -> PathBuf {
        if argument.is_empty() { PathBuf::new() } else { real_path(&self.cwd.join(argument)) }
    }

    pub fn print(&mut self, line: impl Display) {
        let _ = writeln!(self.stdout, "{line}");
    }

    pub fn fail(&mut self, why: impl Display) {
        self.failures.push(why.to_string());
    }

    /// Reports a failure as "cannot VERB 'NAME': why".
    pub fn check<T>(&mut self, verb: &str, name: &str, result: io::Result<T>) -> Option<T> {
        result.map_err(|why| self.fail(format!("cannot {verb} '{name}': {why}"))).ok()
    }
}

pub fn on_files<P: Program>(view: &View) -> Box<dyn Builtin> {
    Box::new(OnFiles::<P>(view.clone(), PhantomData))
}

struct OnFiles<P>(View, PhantomData<fn() -> P>);

#[async_trait]
impl<P: Program> Builtin for OnFiles<P> {
    async fn execute(&self, context: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        // Output that is on its way goes out before any of this program's.
        drop(context.fs.stat("/".as_ref()).await);
        let (stdout, failures) = Default::default();
        let mut run = Run {
            view: &self.0,
            env: context.env,
            stdin: context.stdin_bytes().unwrap_or_default(),
            cwd: context.cwd,
            stdout,
            failures,
        };
        match parse::<P>(&P::arguments(context.args), P::FAILURE) {
            Ok(program) => program.run(&mut run),
            Err(refusal) => return Ok(refusal),
        }
        let line = |why: &String| format!("{}: {why}\n", P::command().get_name());
        let stderr: String = run.failures.iter().map(line).collect();
        let status = if stderr.is_empty() { 0 } else { P::FAILURE };
        Ok(ExecResult { stdout: run.stdout.into(), ..ExecResult::err(stderr, status) })
    }
}

/// Removes files
#[derive(Parser)]
#[command(name = "rm")]
pub struct Rm {
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[arg(short, long)]
    force: bool,
    #[arg(short, long)]
    dir: bool,
    #[arg(short, long)]
    verbose: bool,
    #[arg(required_unless_present = "force")]
    files: Vec<String>,
}

impl Program for Rm {
    fn run(self, run: &mut Run<'_>) {
        for name in &self.files {
            let path = run.path(name);
            let is_dots = matches!(name.trim_end_matches('/').rsplit('/').next(), Some("." | ".."));
            let removed = match run.view.stat(&path, false) {
                Err(why) if self.force && why.kind() == io::ErrorKind::NotFound => continue,
                Ok(node) if node.is_directory() && !self.recursive && !self.dir => {
                    Err(Fault::IsDirectory.into())
                }
                Ok(_) if is_dots => Err(Fault::Invalid.into()),
                Ok(node) => run.view.remove(&path, self.recursive).map(|()| node.is_directory()),
                Err(why) => Err(why),
            };
            if let Some(was_directory) = run.check("remove", name, removed).filter(|_| self.verbose)
            {
                let kind = if was_directory { "directory " } else { "" };
                run.print(format!("removed {kind}'{name}'"));
            }
        }
    }
}

/// Makes directories
#[derive(Parser)]
#[command(name = "mkdir")]
pub struct Mkdir {
    #[arg(short, long)]
    parents: bool,
    #[arg(short, long)]
    mode: Option<String>,
    #[arg(short, long)]
    verbose: bool,
    #[arg(required = true)]
    directories: Vec<String>,
}

impl Program for Mkdir {
    fn run(self, run: &mut Run<'_>) {
        let (view, usual) = (run.view, run.view.masked(0o777));
        let mode =
            self.mode.as_ref().map_or(Some(usual), |it| modes::apply(it, 0o777, true, usual));
        let Some(mode) = mode else {
            return run.fail(format!("invalid mode '{}'", self.mode.unwrap_or_default()));
        };
        for name in &self.directories {
            let path = run.path(name);
            let above = path.parent().filter(|_| self.parents);
            let made = above.map_or(Ok(()), |above| view.make_directories(above));
            if self.parents && view.stat(&path, true).is_ok_and(|node| node.is_directory()) {
                continue;
            }
            let made =
                made.and_then(|()| view.create(&path, Node::new(Kind::EMPTY_DIRECTORY, mode)));
            if run.check("create directory", name, made).is_some() && self.verbose {
                run.print(format!("mkdir: created directory '{name}'"));
            }
        }
    }
}
