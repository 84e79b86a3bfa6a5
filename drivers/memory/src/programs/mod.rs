//! The programs that a sandbox has: bashkit's, where they do what they say, and some of our own.

mod apart;
mod copy;
mod corrections;
mod diff;
mod files;
mod filters;
mod ls;
mod missing;
mod modes;
mod paths;
mod pieces;
mod sources;
mod system;
mod tar;

use std::{
    collections::HashSet,
    path::Path,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use bashkit::{
    BashBuilder, Builtin, BuiltinContext, BuiltinRegistry, Error, ExecResult, ExecutionPlan,
    SubCommand, hooks::HookAction,
};

use self::files::on_files;
pub use self::{
    filters::reads_stdin,
    missing::{check_before_running, check_runnable},
};
use crate::fs::View;

/// The shell's own commands.
const BUILTINS: &str = ". : alias bg bind break caller cd compgen complete compopt continue dirs \
    disown enable eval exit export fc fg hash history jobs local mapfile popd pushd read readarray \
    readonly return set shift shopt source trap type unalias unset wait";

/// What is taken from bashkit. Left out is whatever only makes up an answer (`df`, `ps`, `bc`, `chown`,
/// `flock`, `sudo`, `parallel`, `curl`…), and whatever no real system has.
const BORROWED: &str = "[ awk b2sum base32 base64 basename basenc bunzip2 bzcat bzip2 cat cksum \
    clear cmp column comm cut date dd dirname du echo egrep env envsubst expand expr factor false \
    fgrep file find fmt fold gawk grep groups gunzip gzip head hexdump hostname iconv id install \
    join kill less make md5sum nice nl nohup numfmt od paste patch pr printenv printf \
    pwd readlink rev rg rmdir sed sha1sum sha224sum sha256sum sha384sum sha512sum shasum \
    shuf sort stat strings sum sync tac tail test touch tr tree true truncate tsort \
    unexpand uniq unlink unzip uuidgen wc which whoami xargs xxd zip";

/// Those that [`install`] adds, and the shells.
const OWN: &str = "bash chmod cp diff jq ln ls mkdir mktemp mv nproc realpath rm seq sh sleep \
    split tar tee timeout uname yes";

/// The files of `/usr/bin`. By the second line, the interpreter knows one of its own programs.
pub fn stubs() -> impl Iterator<Item = (&'static str, String)> {
    names()
        .map(|name| (name, format!("#!/bin/sh\n# bashkit builtin: {name}\nexec {name} \"$@\"\n")))
}

/// The bare name, if this is the path of one of the programs.
pub fn own_name(path: &str) -> &str {
    let name = ["/usr/bin/", "/bin/"].iter().find_map(|directory| path.strip_prefix(directory));
    name.filter(|name| has(name)).unwrap_or(path)
}

/// Whether there is a program of this name.
pub fn has(name: &str) -> bool {
    PROGRAMS.contains(name)
}

/// Whether the shell does this itself.
pub fn is_builtin(name: &str) -> bool {
    let also = "[ declare echo exec false getopts let printf test true typeset umask";
    BUILTINS.split(' ').chain(also.split(' ')).any(|it| it == name)
}

static PROGRAMS: LazyLock<HashSet<&str>> = LazyLock::new(|| names().collect());

fn names() -> impl Iterator<Item = &'static str> {
    BORROWED.split(' ').chain(OWN.split(' '))
}

/// Gives an interpreter its programs. `way_on` tells how to get any other.
pub fn install(builder: BashBuilder, view: &View, way_on: &Arc<str>) -> BashBuilder {
    static KEPT: LazyLock<HashSet<&str>> =
        LazyLock::new(|| BUILTINS.split(' ').chain(BORROWED.split(' ')).collect());
    builder
        .builtin_filter(|name| KEPT.contains(name))
        .before_tool(Box::new(|call| HookAction::Continue(corrections::correct(call))))
        .command_resolver(Arc::new(missing::Resolver(way_on.clone())))
        .builtin("chmod", on_files::<modes::Chmod>(view))
        .builtin("cp", on_files::<copy::Cp>(view))
        .builtin("ln", on_files::<copy::Ln>(view))
        .builtin("ls", on_files::<ls::Ls>(view))
        .builtin("mkdir", on_files::<files::Mkdir>(view))
        .builtin("mktemp", on_files::<paths::Mktemp>(view))
        .builtin("mv", on_files::<copy::Mv>(view))
        .builtin("nproc", on_files::<system::Nproc>(view))
        .builtin("realpath", on_files::<paths::Realpath>(view))
        .builtin("split", on_files::<pieces::Split>(view))
        .builtin("tar", on_files::<tar::Tar>(view))
        .builtin("rm", on_files::<files::Rm>(view))
        .builtin("umask", on_files::<modes::Umask>(view))
        .builtin("uname", on_files::<system::Uname>(view))
        .builtin("diff", Box::new(diff::Diff))
        .builtin("jq", Box::new(apart::Jq))
        .builtin("sleep", Box::new(system::Sleep))
        .builtin("tee", Box::new(pieces::Tee))
        .builtin("timeout", Box::new(system::Timeout))
        .command("seq", sources::Seq)
        .command("yes", sources::Yes)
        .command(sources::DEVICE, sources::FromDevice)
}

/// What stands in front of some of bashkit's programs.
pub fn wrappers(view: &View) -> BuiltinRegistry {
    let wrappers = BuiltinRegistry::new();
    let head = |context: &BuiltinContext<'_>| match sources::device_request(context.args) {
        Some(args) => run_instead(sources::DEVICE, SubCommand { args, ..same_call(context) }),
        None => run_instead("/usr/bin/head", same_call(context)),
    };
    wrappers.insert("head", Arc::new(Wrapper(head)));
    // With no table of time zones it would fail for any caller who has set `TZ`.
    let date = |context: &BuiltinContext<'_>| {
        let assignments = vec![("TZ".into(), "UTC".into())];
        run_instead("/usr/bin/date", SubCommand { assignments, ..same_call(context) })
    };
    wrappers.insert("date", Arc::new(Wrapper(date)));
    for name in apart::TEXT_TOOLS.split(' ') {
        wrappers.insert(name, Arc::new(apart::TextTool(name, view.clone())));
    }
    wrappers
}

/// Sets whether the programs that look at no file pause all the same, which keeps stdout and stderr
/// in order. They do when they are found by their paths.
pub fn keep_order(wrappers: &BuiltinRegistry, is_wanted: bool) {
    for path in ["/usr/bin/echo", "/usr/bin/printf", "/usr/bin/pwd"] {
        let wrapper = move |context: &BuiltinContext<'_>| run_instead(path, same_call(context));
        match is_wanted {
            true => wrappers.insert(own_name(path), Arc::new(Wrapper(wrapper))),
            false => drop(wrappers.remove(own_name(path))),
        }
    }
}

/// A program that has the interpreter run another.
struct Wrapper<F>(F);

#[async_trait]
impl<F: Fn(&BuiltinContext<'_>) -> ExecutionPlan + Send + Sync> Builtin for Wrapper<F> {
    async fn execute(&self, _: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        Err(Error::Internal("a wrapper has only a plan".into()))
    }

    async fn execution_plan(
        &self,
        context: &BuiltinContext<'_>,
    ) -> bashkit::Result<Option<ExecutionPlan>> {
        Ok(Some(self.0(context)))
    }
}

fn same_call(context: &BuiltinContext<'_>) -> SubCommand {
    let (args, stdin) = (context.args.to_vec(), context.stdin.cloned());
    SubCommand { name: String::new(), args, stdin, assignments: Vec::new() }
}

fn run_instead(name: &str, call: SubCommand) -> ExecutionPlan {
    ExecutionPlan::Batch { commands: vec![SubCommand { name: name.into(), ..call }] }
}

/// Reads a program's arguments. An option that it lacks is an error, and never passed over.
#[allow(clippy::result_large_err, reason = "it is what the program returns")]
fn parse<P: clap::Parser>(args: &[String], failure: i32) -> Result<P, ExecResult> {
    let mut command = P::command().no_binary_name(true).args_override_self(true);
    let parsed = command.try_get_matches_from_mut(args).and_then(|it| P::from_arg_matches(&it));
    parsed.map_err(|error| match error.use_stderr() {
        true => ExecResult::err(format!("{}: {error}", command.get_name()), failure),
        false => ExecResult::ok(error.to_string()),
    })
}

/// Words a failure of the interpreter's files.
fn about(path: &Path) -> impl Fn(Error) -> String {
    move |error| match error {
        Error::Io(why) => format!("{}: {why}", path.display()),
        why => format!("{}: {why}", path.display()),
    }
}
