//! The providers as this user has them set up: their keys, their models, and the way to each.

use std::{path::Path, time::Duration};

use reqwest::Url;
use sandbar_core::{ErrorKind, Result};

use crate::{
    Key, KeySource, Listing, Model, ModelSpec, Provider,
    keys::KeyFile,
    server::{Endpoint, Server},
};

/// Opens models, and keeps keys and the catalog. Making one reads nothing.
#[derive(Clone, Debug)]
pub struct Providers {
    keys: KeyFile,
}

impl Providers {
    /// Keys are stored in `config`, and the catalog in `cache`.
    pub fn new(config: &Path, _cache: &Path) -> Self {
        Self { keys: KeyFile::new(config) }
    }

    /// The model, which connects in the background. Call it in a runtime.
    pub fn open(&self, spec: &ModelSpec) -> Result<Box<dyn Model>> {
        let (provider, url) = self.place(spec)?;
        let key = self.key(provider, &url)?.map(|(key, _)| key.reveal().to_owned());
        if provider.needs_key && key.is_none() && spec.base_url.is_none() {
            return Err(ErrorKind::Usage
                .error(format!("there is no key for {}", provider.name))
                .hint(format!("set {}", provider.key_variable)));
        }
        Ok(Box::new(Server::new(Endpoint {
            format: provider.format,
            provider: provider.name,
            context_window: spec.context_window,
            url,
            key,
            key_variable: provider.key_variable,
            model: spec.model.as_deref().or(provider.default_model).unwrap_or_default().into(),
            max_tokens: spec.max_tokens,
            stall_timeout: spec.stall_timeout.unwrap_or(Duration::from_secs(300)),
        })?))
    }

    /// Whether [`Self::open`] has a provider to turn to, and any key that it needs.
    pub fn is_set_up(&self, spec: &ModelSpec) -> bool {
        self.place(spec).is_ok_and(|(provider, url)| {
            !provider.needs_key
                || spec.base_url.is_some()
                || matches!(self.key(provider, &url), Ok(Some(_)))
        })
    }

    /// Every provider, and where its key is if it has one.
    pub fn list(&self) -> Result<Vec<(Provider, Option<KeySource>)>> {
        let with_source = |&provider: &Provider| {
            let Some(base) = provider.base_url else { return Ok((provider, None)) };
            Ok((provider, self.key(provider, &url(base, &[])?)?.map(|(_, source)| source)))
        };
        Provider::ALL.iter().map(with_source).collect()
    }

    /// The models of the spec's provider.
    pub async fn models(&self, _spec: &ModelSpec) -> Result<Vec<Listing>> {
        Err(ErrorKind::Unsupported.error("this is not built yet"))
    }

    /// Asks the spec's server whether it takes this key, at no cost.
    pub async fn try_key(&self, _spec: &ModelSpec, _key: &Key) -> Result<()> {
        Err(ErrorKind::Unsupported.error("this is not built yet"))
    }

    /// Stores a key for the spec's provider and server, or with `None` forgets it.
    pub fn store_key(&self, spec: &ModelSpec, key: Option<&Key>) -> Result<()> {
        let (provider, url) = self.place(spec)?;
        self.keys.set(provider.name, &url.origin().ascii_serialization(), key)
    }

    /// The file that holds the stored keys.
    pub fn key_file(&self) -> &Path {
        self.keys.path()
    }

    fn key(&self, provider: Provider, url: &Url) -> Result<Option<(Key, KeySource)>> {
        if let Some(text) =
            std::env::var(provider.key_variable).ok().filter(|it| !it.trim().is_empty())
        {
            return Ok(Some((text.parse()?, KeySource::Variable(provider.key_variable))));
        }
        let stored = self.keys.get(provider.name, &url.origin().ascii_serialization())?;
        Ok(stored.map(|key| (key, KeySource::Stored)))
    }

    fn place(&self, spec: &ModelSpec) -> Result<(Provider, Url)> {
        let provider = match (spec.provider, &spec.base_url) {
            (Some(provider), _) => provider,
            (None, Some(_)) => Provider::COMPATIBLE,
            (None, None) => self.likely(spec.model.as_deref().unwrap_or_default())?,
        };
        let base = spec.base_url.as_deref().or(provider.base_url).unwrap_or_default();
        Ok((provider, url(base, provider.format.path())?))
    }

    fn likely(&self, model: &str) -> Result<Provider> {
        let all = self.list()?;
        let by_model =
            all.iter().find(|(it, _)| it.model_prefix.is_some_and(|it| model.starts_with(it)));
        let found = by_model.or_else(|| all.iter().find(|(_, key)| key.is_some()));
        found.map(|(provider, _)| *provider).ok_or_else(|| {
            ErrorKind::Usage.error("there is no model to ask").hint(
                "set ANTHROPIC_API_KEY or OPENAI_API_KEY, give a Chat Completions server with --base-url, or use --replay FILE"
            )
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
