//! The subcommands, and the flags that all of them take.
//!
//! A flag that has an `env` is a setting: its long name is also its key in `config.toml`.

use std::path::PathBuf;

use clap::{Args, Parser, builder::BoolishValueParser};

use crate::{config, exec, history, job, models, run, sandbox, serve, session};

/// Run commands and coding agents in a sandbox, and undo whatever they change.
#[derive(Parser)]
#[command(name = "sandbar", version, max_term_width = 100, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Subcommand,
    #[command(flatten)]
    pub global: Global,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Give the agent one task
    Run(Box<run::RunArgs>),
    /// Run a command, confined and undoable
    Exec(exec::ExecArgs),
    /// Open an interactive shell in a sandbox
    Shell(exec::ShellArgs),
    #[command(flatten)]
    History(history::HistoryCommand),
    /// Make, list, stop and remove sandboxes that last
    #[command(subcommand)]
    Sandbox(sandbox::SandboxCommand),
    /// List, read and end commands that run in the background
    #[command(subcommand)]
    Job(job::JobCommand),
    /// List, read, export, rewind and fork the agent's conversations
    #[command(subcommand)]
    Session(session::SessionCommand),
    /// List the models that can be asked
    Models(models::ModelsArgs),
    /// Serve sandboxes over HTTP
    Serve(Box<serve::ServeArgs>),
    /// Read and change settings, and trust a project's
    #[command(subcommand)]
    Config(config::ConfigCommand),
    /// Show which drivers work here, and the fix for each that does not
    Doctor,
}

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// Where commands start; the workspace is the project that holds it
    #[arg(short = 'C', long, global = true, value_name = "DIR", default_value = ".")]
    pub cwd: PathBuf,
    /// Keep all stored state and settings here, not in the XDG directories
    #[arg(long, global = true, value_name = "DIR", env = "SANDBAR_HOME")]
    pub home: Option<PathBuf>,
    /// Read one more settings file
    #[arg(long, global = true, value_name = "FILE", env = "SANDBAR_CONFIG")]
    pub config: Option<PathBuf>,
    /// Leave what matches this .gitignore pattern out of checkpoints
    #[arg(
        long,
        global = true,
        value_name = "PATTERN",
        env = "SANDBAR_SKIP",
        value_delimiter = ','
    )]
    pub skip: Vec<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log what Sandbar does, on stderr
    #[arg(long, global = true, env = "SANDBAR_DEBUG", value_parser = BoolishValueParser::new())]
    pub debug: bool,
}
