//! Sets bashkit up for one command, and runs scripts in it.

use std::{
    convert::Infallible,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bashkit::{
    Bash, BuiltinRegistry, CommandContext, CommandStatus, Error, ExecOptions,
    ExecutionBudgetExceeded, ExecutionExtensions, ExecutionLimits, LimitExceeded, MemoryLimits,
    SessionLimits, hooks::HookAction, parser::Parser,
};
use sandbar_api::commands::Channel;
use sandbar_core::Ending;
use tokio_util::sync::CancellationToken;

use super::{
    KILLED,
    adapter::Adapter,
    depth,
    job::Job,
    outline::{MAX_RANGE, Outline},
    stand_ins,
    streams::Stdin,
};
use crate::{fs::HOME, programs};

const USER: &str = "sandbar";
const DEFAULTS: [(&str, &str); 4] = [
    ("HOME", HOME),
    ("LANG", "C.UTF-8"),
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("SHELL", "/bin/bash"),
];
pub const MAX_SCRIPT: usize = 64 << 20;
/// How long a script's background jobs may take before the command ends without them.
const LINGERING: Duration = Duration::from_millis(5);

/// This deep in subshells, the interpreter runs the stages of a pipeline one after another.
const WITHOUT_STREAMS: usize = 4;

/// Commands that put a script's stdin in front of it, and that mark its end.
const FEED: &str = "/usr/lib/sandbar/feed";
const DONE: &str = "/usr/lib/sandbar/done";

pub struct Script {
    pub text: String,
    /// Its `$0`.
    pub name: String,
    pub arguments: Vec<String>,
}

impl Script {
    pub fn of(text: &str) -> Self {
        Self { text: text.into(), name: "bash".into(), arguments: Vec::new() }
    }
}

pub struct Interpreter<'a> {
    job: &'a Job,
    pub bash: Bash,
    extra: BuiltinRegistry,
    /// Whether it runs one typed line after another, and so has to keep what each defines.
    pub is_interactive: bool,
    /// Cancelled by `exit`.
    pub exited: CancellationToken,
}

impl<'a> Interpreter<'a> {
    pub fn new(job: &'a Job, env: Vec<(String, String)>) -> Self {
        let (is_merged, exited) = (job.command.merge_output, CancellationToken::new());
        let limit = usize::try_from(job.view.files.quota.limit).unwrap_or(usize::MAX);
        let (extra, on_exit) = (programs::wrappers(&job.view), exited.clone());
        let (brake, screen) = (job.brake.clone(), job.screen.clone());
        let mut builder = Bash::builder()
            .fs(Arc::new(Adapter::for_command(job)))
            .rootfs(false)
            .username(USER)
            .hostname(USER)
            .cwd(stand_ins::name(job.cwd.as_os_str()))
            .limits(limits(limit))
            .session_limits(SessionLimits::unlimited())
            .memory_limits(MemoryLimits {
                max_total_variable_bytes: limit,
                ..MemoryLimits::unlimited()
            })
            .builtin_registry(extra.clone())
            .before_tool(Box::new(move |call| depth::before_program(call, &brake, &screen)))
            .on_exit(Box::new(move |event| {
                on_exit.cancel();
                HookAction::Continue(event)
            }));
        for fd in 0..3 {
            builder = builder.tty(fd, job.command.terminal.is_some() && (fd < 2 || is_merged));
        }
        let defaults = DEFAULTS.map(|(name, value)| (name.into(), value.into()));
        for (name, value) in defaults.into_iter().chain(job.site.env.iter().cloned()).chain(env) {
            builder = builder.env(name, value);
        }
        let bash = programs::install(builder, &job.view, &job.site.way_on).build();
        *job.brake.flag.lock() = bash.cancellation_token();
        Self { job, bash, extra, is_interactive: false, exited }
    }

    pub async fn run(&mut self, script: Script) -> Ending {
        let (job, end) = (self.job, Arc::new(End::default()));
        let outline = self.outline(&script);
        if outline.has_long_range {
            let why = format!("a brace range may have at most {MAX_RANGE} words here; use seq");
            job.screen.put(Channel::Stderr, format!("{}: {why}\n", script.name));
            return Ending::Code(2);
        }
        let text = self.prepare(&script, &outline, &end);
        let print = |channel| {
            move |bytes| async move {
                job.screen.print(channel, bytes).await;
                Ok(())
            }
        };
        let options = ExecOptions::new().arg0(&script.name).positional(&script.arguments);
        let execution = (self.bash.execute(text.as_deref().unwrap_or(&script.text)))
            .options(options.extensions(ExecutionExtensions::new().with(self.extra.clone())))
            .stdout_fn(print(Channel::Stdout))
            .stderr_fn(print(Channel::Stderr));
        let result = tokio::select! {
            biased;
            result = execution => result,
            never = linger(job, &end), if !self.is_interactive => match never {},
        };
        let (ending, why) = match result {
            Ok(result) => return Ending::Code(result.exit_code as u8),
            Err(Error::Cancelled) => return Ending::Interrupted,
            Err(Error::ResourceLimit(
                LimitExceeded::Memory(_)
                | LimitExceeded::ExecutionBudget(ExecutionBudgetExceeded::LiveBytes { .. }),
            )) => {
                job.view.files.quota.reach();
                return KILLED;
            }
            Err(error) => match error.syntax_report(&script.name, &script.text) {
                Some(report) => (Ending::Code(2), report),
                None => (Ending::Code(1), format!("{}: {error}\n", script.name)),
            },
        };
        if !job.view.has_ended() {
            job.screen.put(Channel::Stderr, why);
        }
        ending
    }

    fn outline(&self, script: &Script) -> Outline {
        let job = self.job;
        let cwd = self.is_interactive.then(|| self.bash.shell_state_view().cwd);
        Outline::of(script, &job.view, cwd.as_deref().unwrap_or(&job.cwd))
    }

    /// Provides what a script needs beyond the interpreter, and returns any other text to run.
    fn prepare(&self, script: &Script, outline: &Outline, end: &Arc<End>) -> Option<String> {
        let job = self.job;
        for path in &outline.programs {
            programs::check_before_running(&self.extra, path, &job.view, &job.site.way_on);
        }
        let is_read =
            outline.reads_stdin || outline.may_read_stdin && job.command.terminal.is_none();
        let stdin = job.stdin.clone().filter(|_| is_read);
        let is_live = stdin.is_some() && !outline.shares_stdin;
        programs::keep_order(&self.extra, job.command.merge_output && !is_live);
        if stdin.is_none() && !outline.shares_a_pipe && (!outline.has_jobs || self.is_interactive) {
            return None;
        }
        self.extra.insert_command(DONE, Done(end.clone()));
        let depth = if outline.shares_a_pipe { WITHOUT_STREAMS } else { 1 };
        let (open, close) = ("( ".repeat(depth), ") ".repeat(depth));
        let enclose = |inner: &str| format!("{open}{inner}\n\n{close}; {DONE} $?");
        // `eval` would wait for the end of stdin, so it is only for what cannot be enclosed.
        let parses = |text: &str| Parser::new(text).parse().is_ok();
        let text = Some(enclose(&script.text)).filter(|text| parses(&script.text) && parses(text));
        let text = text.unwrap_or_else(|| enclose(&format!("eval {}", quote(&script.text))));
        let Some(stdin) = stdin else { return Some(text) };
        self.extra.insert_command(FEED, Feed(stdin, end.clone()));
        // A program with no use for its stdin has the interpreter collect all of it.
        let collect = if is_live { "" } else { "/usr/bin/true;" };
        Some(format!("{FEED} | {{ {collect} {text}; }}"))
    }
}

pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Only memory and depth are limited: a command may work and print for as long as it is let.
fn limits(memory: usize) -> ExecutionLimits {
    const ENDLESS: usize = usize::MAX / 4;
    ExecutionLimits {
        max_live_intermediate_bytes: memory as u64,
        max_word_split_bytes: memory,
        max_word_split_fields: memory / 64,
        max_input_bytes: MAX_SCRIPT,
        max_work_units: u64::MAX,
        max_aggregate_input_bytes: u64::MAX,
        max_stdout_bytes: ENDLESS,
        max_stderr_bytes: ENDLESS,
        // Nothing else ends a loop of awk's that has no body.
        max_loop_iterations: 1_000_000_000,
        max_subshell_depth: 64,
        max_background_jobs: 1024,
        parser_timeout: Duration::from_secs(60),
        ..ExecutionLimits::cli()
    }
}

/// Ends the command when its script has ended but jobs run on, which the interpreter waits for.
async fn linger(job: &Job, end: &End) -> Infallible {
    end.reached.cancelled().await;
    // The script's last output goes out first.
    let mut was_behind = true;
    while was_behind || job.screen.is_behind() {
        was_behind = job.screen.is_behind();
        tokio::time::sleep(LINGERING).await;
    }
    job.brake.lingers.store(!job.command.detach, Relaxed);
    job.screen.finish(Ending::Code(end.status.load(Relaxed)), true);
    pending().await
}

#[derive(Default)]
struct End {
    reached: CancellationToken,
    status: AtomicU8,
}

struct Done(Arc<End>);

#[async_trait]
impl bashkit::Command for Done {
    async fn execute(&self, context: CommandContext<'_>) -> bashkit::Result<CommandStatus> {
        let status = context.args.first().and_then(|it| it.parse::<i32>().ok()).unwrap_or(1);
        self.0.status.store(status as u8, Relaxed);
        self.0.reached.cancel();
        Ok(CommandStatus::with_code(status))
    }
}

struct Feed(Stdin, Arc<End>);

#[async_trait]
impl bashkit::Command for Feed {
    async fn execute(&self, context: CommandContext<'_>) -> bashkit::Result<CommandStatus> {
        let feed = async {
            let mut stdin = self.0.lock().await;
            while let Some(bytes) = stdin.recv().await
                && !bytes.is_empty()
                && context.stdout.write_all(&bytes).await.is_ok()
            {}
        };
        self.1.reached.run_until_cancelled(feed).await;
        Ok(CommandStatus::success())
    }
}
