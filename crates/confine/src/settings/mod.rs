//! The user's settings for their tools, written anew from the keys that are known to be harmless.
//!
//! A file that cannot be read or parsed is left out: its tool will say so on the host.

mod cargo;
mod git;
pub mod go;
pub mod maven;
mod npm;
mod python;

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::{Content, draft::Draft, secrets::redact, variables::listed};

pub(crate) fn add(draft: &mut Draft) {
    git::add(draft);
    cargo::add(draft);
    npm::add(draft);
    python::add(draft);
    go::add(draft);
    maven::add(draft);
}

/// Puts a file in the sandbox's home, unless there is nothing to say.
fn write(draft: &mut Draft, path: impl AsRef<Path>, text: String) {
    if !text.is_empty() {
        draft.put(draft.home.join(path), Content::Text(text));
    }
}

/// A path in the caller's home.
fn in_home(draft: &Draft, path: &str) -> Option<PathBuf> {
    Some(draft.bounds.home.as_ref()?.join(path))
}

/// A path in the caller's `~/.config`, or where they have moved that.
fn in_config(draft: &Draft, path: &str) -> Option<PathBuf> {
    Some(draft.host.path("XDG_CONFIG_HOME").or_else(|| in_home(draft, ".config"))?.join(path))
}

/// The text of each of these files that there is.
fn read_all(draft: &Draft, paths: impl IntoIterator<Item = Option<PathBuf>>) -> Vec<String> {
    paths.into_iter().flatten().filter_map(|path| draft.bounds.read(&path)).collect()
}

/// What is left of a TOML file if only the dotted keys in `allowed` are kept.
fn filter_toml(text: &str, allowed: &[&str]) -> Table {
    fn filter(key: &str, value: Value, allowed: &[&str]) -> Option<Value> {
        match value {
            Value::Table(table) => {
                let kept = table.into_iter().filter_map(|(name, value)| {
                    let key = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
                    Some((name, filter(&key, value, allowed)?))
                });
                Some(kept.collect::<Table>()).filter(|kept| !kept.is_empty()).map(Value::Table)
            }
            Value::Array(items) => {
                let kept = items.into_iter().filter_map(|item| filter(key, item, allowed));
                Some(kept.collect::<Vec<_>>()).filter(|kept| !kept.is_empty()).map(Value::Array)
            }
            _ if !listed(allowed, key) => None,
            Value::String(text) => Some(redact(&text).into()),
            other => Some(other),
        }
    }
    match text.parse().ok().and_then(|table| filter("", Value::Table(table), allowed)) {
        Some(Value::Table(table)) => table,
        _ => Table::new(),
    }
}
