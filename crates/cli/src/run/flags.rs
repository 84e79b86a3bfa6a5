//! The flags of `run`.

use std::{path::PathBuf, time::Duration};

use clap::{ValueEnum, value_parser};

use crate::{
    app::App,
    choice::{self, Choice},
    models::ModelArgs,
};

#[derive(clap::Args)]
pub struct RunArgs {
    /// The task; piped text comes along as data, or with no PROMPT is the task
    pub prompt: Option<String>,
    /// Read the task from a file, or from stdin with -
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    pub prompt_file: Option<PathBuf>,
    /// json prints the result, and stream-json each event, as --json does
    #[arg(long, value_name = "FORMAT", env = "SANDBAR_OUTPUT_FORMAT", default_value = "text")]
    output_format: Format,
    /// Stop after this many replies of the model
    #[arg(long, value_name = "N", env = "SANDBAR_MAX_STEPS", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    pub max_steps: u32,
    /// Stop after this long
    #[arg(long, value_name = "SECS", env = "SANDBAR_TIMEOUT", value_parser = choice::seconds)]
    pub timeout: Option<Duration>,
    /// End a command after this long, unless the model asks for more
    #[arg(long, value_name = "SECS", env = "SANDBAR_COMMAND_TIMEOUT", default_value = "300", value_parser = choice::seconds)]
    pub command_timeout: Duration,
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub choice: Choice,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    StreamJson,
}

impl RunArgs {
    pub fn format(&self, app: &App) -> Format {
        if app.json && self.output_format == Format::Text {
            Format::StreamJson
        } else {
            self.output_format
        }
    }
}
