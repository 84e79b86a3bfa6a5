//! The flags of `run`.

use std::{path::PathBuf, time::Duration};

use clap::{ValueEnum, value_parser};
use sandbar::Result;
use sandbar_model::{Model, ModelSpec, Replay};

use crate::{
    app::App,
    choice::{self, Choice},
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

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing a model")]
pub struct ModelArgs {
    /// anthropic or openai [default: the first whose key is set]
    #[arg(long, value_name = "NAME", env = "SANDBAR_PROVIDER")]
    pub provider: Option<String>,
    /// The model's id
    #[arg(short, long, value_name = "ID", env = "SANDBAR_MODEL")]
    pub model: Option<String>,
    /// The server; with no --provider, any that speaks Chat Completions, with SANDBAR_API_KEY
    #[arg(long, value_name = "URL", env = "SANDBAR_BASE_URL", hide_env_values = true)]
    pub base_url: Option<String>,
    /// Take the model's replies from a file, one a line; the tools really run
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// The most tokens in one reply
    #[arg(long, value_name = "N", env = "SANDBAR_MAX_TOKENS", value_parser = value_parser!(u32).range(1..))]
    max_tokens: Option<u32>,
    /// Ask again when the server has been silent for this long [default: 300]
    #[arg(long, value_name = "SECS", env = "SANDBAR_STALL_TIMEOUT", value_parser = choice::seconds)]
    stall_timeout: Option<Duration>,
}

impl ModelArgs {
    pub fn is_scripted(&self) -> bool {
        self.replay.is_some()
    }

    pub fn open(&self) -> Result<Box<dyn Model>> {
        if let Some(path) = &self.replay {
            return Ok(Box::new(Replay::open(path)?));
        }
        let spec = ModelSpec {
            provider: self
                .provider
                .as_deref()
                .map(|name| name.to_ascii_lowercase().parse())
                .transpose()?,
            model: self.model.clone(),
            base_url: self.base_url.clone(),
            max_tokens: self.max_tokens,
            stall_timeout: self.stall_timeout,
        };
        spec.connect()
    }
}
