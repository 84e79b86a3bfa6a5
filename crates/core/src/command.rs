//! A command to run in a sandbox, what it prints, and how it ends.

use std::{fmt, time::Duration};

use bytes::Bytes;
use futures::stream::BoxStream;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ActionId, Host, OsText, Result, Step};

/// What to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// A program, found on the sandbox's `PATH`, and its arguments.
    Argv(Vec<OsText>),
    /// A script of any length, for `bash` or, where there is none, `sh`.
    Script(String),
    /// That shell, reading from its terminal.
    Shell,
}

/// A program and the way to run it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Command {
    /// What to run.
    pub program: Program,
    /// Where it starts: absolute, or relative to the workspace. By default, the workspace.
    pub cwd: Option<OsText>,
    /// Variables on top of the sandbox's own.
    pub env: Vec<(OsText, OsText)>,
    /// Whether [`Sandbox::input`](crate::Sandbox::input) will feed it. If not, it reads nothing.
    pub stdin: bool,
    /// Sends its stderr to its stdout, which keeps the two in order.
    pub merge_output: bool,
    /// Gives it a terminal, for stdin and stdout.
    pub terminal: Option<TerminalSize>,
    /// Ends it, and all that it started, after this long.
    pub timeout: Option<Duration>,
    /// Makes it a job, which runs on with nobody reading. Any other command waits for a slow
    /// reader, and is ended when its last reader goes.
    pub detach: bool,
    /// Records a step whenever its writes pause, and not only when it ends.
    pub step_at_pauses: bool,
    /// Asks, by [`Output::HostWanted`], about a host that would be refused.
    pub ask_about_hosts: bool,
    /// Runs it as root, to install system packages in an image.
    pub root: bool,
}

impl Default for Command {
    fn default() -> Self {
        Self {
            program: Program::Shell,
            cwd: None,
            env: Vec::new(),
            stdin: false,
            merge_output: false,
            terminal: None,
            timeout: None,
            detach: false,
            step_at_pauses: false,
            ask_about_hosts: false,
            root: false,
        }
    }
}

impl Command {
    /// Runs a program directly.
    pub fn argv(words: impl IntoIterator<Item: Into<OsText>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { program: Program::Argv(words), ..Self::default() }
    }

    /// Runs a shell script.
    pub fn script(script: impl Into<String>) -> Self {
        Self { program: Program::Script(script.into()), ..Self::default() }
    }
}

/// A terminal's size in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct TerminalSize {
    /// Its height.
    #[cfg_attr(feature = "schema", schema(maximum = 65535))]
    pub rows: u16,
    /// Its width.
    #[cfg_attr(feature = "schema", schema(maximum = 65535))]
    pub columns: u16,
}

/// What can be done to a running command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// Ends it and all that it started, as Ctrl-C should: by SIGINT, and soon after by force.
    Interrupt,
    /// The same, starting with SIGTERM.
    Terminate,
    /// Changes the size of its terminal.
    Resize(TerminalSize),
}

/// A command's output, which ends with [`Output::Exit`] or an error.
pub type OutputStream = BoxStream<'static, Result<Output>>;

/// One piece of a command's output. An offset counts the bytes of stdout and stderr together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Bytes from its stdout or its terminal.
    Stdout(Bytes),
    /// Bytes from its stderr.
    Stderr(Bytes),
    /// This many bytes are no longer kept.
    Skipped(u64),
    /// Sandbar's own word on the command: a refused host, a reverted hook, a limit reached.
    Note(String),
    /// The command waits to hear whether it may reach this host.
    HostWanted(Host),
    /// The command has ended.
    Exit(Exit),
}

/// How a command ended, and what it changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// How it ended.
    pub ending: Ending,
    /// Whether processes that it started live on.
    #[serde(default)]
    pub lingers: bool,
    /// The steps that it made, oldest first. There are none if it changed nothing.
    #[serde(default)]
    pub steps: Vec<Step>,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub enum Ending {
    /// It exited with this status. As in a shell, 126 is "cannot be run" and 127 "not found".
    Code(u8),
    /// This signal killed it.
    Signal(u8),
    /// It ran past its timeout.
    TimedOut,
    /// It was interrupted.
    Interrupted,
}

impl Ending {
    /// The status that a shell would report.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
            Self::TimedOut => 124,
            Self::Interrupted => 130,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

/// A command that a sandbox still knows of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// The action that started it.
    pub id: ActionId,
    /// That action's label.
    pub label: String,
    /// When it started.
    pub started: Timestamp,
    /// Whether it was started as a job.
    pub detached: bool,
    /// How it ended, once it has.
    pub ending: Option<Ending>,
    /// Whether it, or anything that it started, still runs.
    pub running: bool,
}

/// All that a finished command printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// Its stdout.
    pub stdout: Vec<u8>,
    /// Its stderr.
    pub stderr: Vec<u8>,
    /// Sandbar's notes on it.
    pub notes: Vec<String>,
    /// How it ended, and what it changed.
    pub exit: Exit,
}
