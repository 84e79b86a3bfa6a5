//! The providers.

use std::str::FromStr;

use sandbar_core::{Error, ErrorKind, Result};

use crate::format::{Anthropic, Chat, Format, Responses};

/// A company or a program that serves models.
#[derive(Clone, Copy, Debug)]
pub struct Provider {
    /// The name that `--provider` takes.
    pub name: &'static str,
    /// What people call it.
    pub title: &'static str,
    /// The variable that holds its key.
    pub key_variable: &'static str,
    /// Whether it is of no use without a key.
    pub needs_key: bool,
    /// Its server. With none, the user must give one.
    pub base_url: Option<&'static str>,
    /// The model that is asked when none is named.
    pub default_model: Option<&'static str>,
    pub(crate) format: &'static dyn Format,
    pub(crate) model_prefix: Option<&'static str>,
}

impl Provider {
    /// Any Chat Completions server. No other provider's key is ever sent there.
    pub const COMPATIBLE: Self = Self {
        name: "compatible",
        title: "Any Chat Completions server",
        key_variable: "SANDBAR_API_KEY",
        needs_key: false,
        base_url: None,
        default_model: Some("default"),
        format: &Chat,
        model_prefix: None,
    };

    /// Every provider. With none named, the first one that has a key is used.
    pub const ALL: &[Self] = &[
        Self {
            name: "anthropic",
            title: "Anthropic",
            needs_key: true,
            format: &Anthropic,
            base_url: Some("https://api.anthropic.com"),
            key_variable: "ANTHROPIC_API_KEY",
            default_model: Some("claude-opus-5-6"),
            model_prefix: Some("claude-"),
        },
        Self {
            name: "openai",
            title: "OpenAI",
            needs_key: true,
            format: &Responses,
            base_url: Some("https://api.openai.com/v1"),
            key_variable: "OPENAI_API_KEY",
            default_model: Some("gpt-6.2-sol"),
            model_prefix: Some("gpt-"),
        },
        Self::COMPATIBLE,
    ];
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Provider {}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|it| it.name.eq_ignore_ascii_case(name.trim())).ok_or_else(
            || {
                let known: Vec<_> = Self::ALL.iter().map(|provider| provider.name).collect();
                ErrorKind::Usage
                    .error(format!("there is no provider {name:?}"))
                    .hint(format!("use one of {}", known.join(", ")))
            },
        )
    }
}
