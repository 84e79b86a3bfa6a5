//! The providers, and how the user's choices turn into a model.

use std::{str::FromStr, time::Duration};

use reqwest::Url;
use sandbar_core::{Error, ErrorKind, Result};

use crate::{
    Model,
    format::{Anthropic, Chat, Format, Responses},
    server::{Endpoint, Server},
};

/// The key for a server that is given by its address alone. No provider's key is ever sent there.
const OTHER_KEY: &str = "SANDBAR_API_KEY";

/// A company that serves models.
#[derive(Clone, Copy, Debug)]
pub struct Provider {
    /// The name that `--provider` takes.
    pub name: &'static str,
    format: &'static dyn Format,
    base_url: &'static str,
    key_variable: &'static str,
    default_model: &'static str,
    model_prefix: &'static str,
}

impl Provider {
    /// Every provider. With none named, the first one that has a key is used.
    pub const ALL: [Self; 2] = [
        Self {
            name: "anthropic",
            format: &Anthropic,
            base_url: "https://api.anthropic.com",
            key_variable: "ANTHROPIC_API_KEY",
            default_model: "claude-opus-5-6",
            model_prefix: "claude-",
        },
        Self {
            name: "openai",
            format: &Responses,
            base_url: "https://api.openai.com/v1",
            key_variable: "OPENAI_API_KEY",
            default_model: "gpt-6.2-sol",
            model_prefix: "gpt-",
        },
    ];
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|provider| provider.name == name).ok_or_else(|| {
            let known = Self::ALL.map(|provider| provider.name).join(" or ");
            ErrorKind::Usage
                .error(format!("there is no provider {name:?}"))
                .hint(format!("use {known}, or --base-url alone for any Chat Completions server"))
        })
    }
}

/// What the user chose about the model.
#[derive(Clone, Debug, Default)]
pub struct ModelSpec {
    /// The provider. With none, a `base_url` means any Chat Completions server.
    pub provider: Option<Provider>,
    /// The model's id.
    pub model: Option<String>,
    /// The server, in place of the provider's own.
    pub base_url: Option<String>,
    /// The most tokens in one reply.
    pub max_tokens: Option<u32>,
    /// How long the server may stay silent before the request is made again.
    pub stall_timeout: Option<Duration>,
}

impl ModelSpec {
    /// The model, with its key from the environment. Nothing is sent yet. Call it in a runtime.
    pub fn connect(&self) -> Result<Box<dyn Model>> {
        let key = |name: &str| std::env::var(name).ok();
        Ok(Box::new(Server::new(self.endpoint(&key)?)?))
    }

    fn endpoint(&self, variable: &dyn Fn(&str) -> Option<String>) -> Result<Endpoint> {
        // A key that was pasted or read from a file often ends in a newline.
        let key = |name| variable(name).map(|key| key.trim().to_owned()).filter(|k| !k.is_empty());
        let provider = match (self.provider, &self.base_url) {
            (None, None) => Some(self.likely_provider(|it| key(it.key_variable).is_some())?),
            (named, _) => named,
        };
        let key_variable = provider.map_or(OTHER_KEY, |provider| provider.key_variable);
        let key = key(key_variable);
        if let (Some(provider), None, None) = (provider, &key, &self.base_url) {
            return Err(ErrorKind::Usage
                .error(format!("there is no key for {}", provider.name))
                .hint(format!("set {key_variable}")));
        }
        let format = provider.map_or(&Chat as &dyn Format, |provider| provider.format);
        let base = self.base_url.as_deref().or(provider.map(|provider| provider.base_url));
        // A server that has one model takes any name for it.
        let default_model = provider.map_or("default", |provider| provider.default_model);
        Ok(Endpoint {
            format,
            url: url(base.unwrap_or_default(), format.path())?,
            key,
            key_variable,
            model: self.model.clone().unwrap_or_else(|| default_model.to_owned()),
            max_tokens: self.max_tokens,
            stall_timeout: self.stall_timeout.unwrap_or(Duration::from_secs(300)),
        })
    }

    fn likely_provider(&self, has_key: impl Fn(&Provider) -> bool) -> Result<Provider> {
        let model = self.model.as_deref().unwrap_or_default();
        let by_model = Provider::ALL.into_iter().find(|it| model.starts_with(it.model_prefix));
        by_model.or_else(|| Provider::ALL.into_iter().find(has_key)).ok_or_else(|| {
            let keys = Provider::ALL.map(|provider| provider.key_variable).join(" or ");
            ErrorKind::Usage.error("there is no model to ask").hint(format!(
                "set {keys}, give a Chat Completions server with --base-url, or use --replay FILE"
            ))
        })
    }
}

/// Puts `path` after `base`, leaving out whatever part of it `base` already ends with.
fn url(base: &str, path: &[&str]) -> Result<Url> {
    let parsed =
        Url::parse(base.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = parsed.ok_or_else(|| {
        ErrorKind::Usage
            .error(format!("{base:?} is not an http or https address"))
            .hint("give --base-url in full, such as http://localhost:11434/v1")
    })?;
    let given: Vec<_> = url.path().split('/').filter(|part| !part.is_empty()).collect();
    let present = (0..=path.len()).rfind(|&count| given.ends_with(&path[..count])).unwrap_or(0);
    let whole = [&given, &path[present..]].concat().join("/");
    url.set_path(&whole);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(spec: ModelSpec, set: &[&str]) -> Result<Endpoint> {
        spec.endpoint(&|name| set.contains(&name).then(|| format!("{name}\n")))
    }

    #[test]
    fn a_providers_key_never_goes_to_a_server_given_by_address_alone() {
        let spec = ModelSpec { base_url: Some("http://x.test/v1".into()), ..ModelSpec::default() };
        let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", OTHER_KEY];
        assert_eq!(endpoint(spec.clone(), &keys[..2]).unwrap().key, None);
        assert_eq!(endpoint(spec, &keys).unwrap().key.as_deref(), Some(OTHER_KEY));
    }

    #[test]
    fn the_provider_follows_the_model_and_then_the_key() {
        let by_key = endpoint(ModelSpec::default(), &["OPENAI_API_KEY"]).unwrap();
        assert_eq!(by_key.url.as_str(), "https://api.openai.com/v1/responses");
        let claude = ModelSpec { model: Some("claude-x".into()), ..ModelSpec::default() };
        let error = endpoint(claude, &["OPENAI_API_KEY"]).err().unwrap();
        assert_eq!(error.hint.as_deref(), Some("set ANTHROPIC_API_KEY"));
    }

    #[test]
    fn a_base_url_may_end_anywhere_in_the_path() {
        for base in ["/api", "/api/", "/api/v1", "/api/v1/messages/"] {
            let url = url(&format!("http://x.test{base}?v=1"), &["v1", "messages"]).unwrap();
            assert_eq!(url.as_str(), "http://x.test/api/v1/messages?v=1");
        }
        assert!(url("localhost:11434", &[]).is_err());
    }
}
