//! Which flags are settings, and what values they take.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, Command, CommandFactory};
use sandbar::{ErrorKind, Result};

use super::gist;
use crate::args::Cli;

/// Flags that say where the settings are, and so cannot be among them.
const NOT_IN_FILES: [&str; 2] = ["home", "config"];

/// Every setting's flag, by its key.
pub struct Keys(pub BTreeMap<String, Arg>);

impl Keys {
    pub fn all() -> Self {
        let mut keys = Self(BTreeMap::new());
        keys.add(&Cli::command());
        keys
    }

    fn add(&mut self, command: &Command) {
        for flag in command.get_arguments() {
            if let Some(key) = key_of(flag).filter(|key| !self.0.contains_key(*key)) {
                self.0.insert(key.into(), flag.clone());
            }
        }
        command.get_subcommands().for_each(|command| self.add(command));
    }

    /// The key that was meant, and its flag.
    pub fn find(&self, written: &str) -> Result<(&str, &Arg)> {
        let key = plain(written);
        if let Some((key, flag)) = self.0.get_key_value(&key) {
            return Ok((key, flag));
        }
        let error = ErrorKind::Usage.error(format!("there is no setting {written:?}"));
        if key.ends_with("api-key") || key == "token" {
            return Err(error.hint("keys are not settings: use the provider's variable, such as ANTHROPIC_API_KEY, or SANDBAR_TOKEN for a server"));
        }
        let distance = |known: &&String| strsim::damerau_levenshtein(known, &key);
        let nearest = self.0.keys().min_by_key(distance).map_or("", String::as_str);
        Err(error.hint(format!("the nearest is {nearest}")))
    }
}

pub fn key_of(flag: &Arg) -> Option<&str> {
    flag.get_env().and(flag.get_long()).filter(|key| !NOT_IN_FILES.contains(key))
}

/// A key, however it was spelled.
pub fn plain(written: &str) -> String {
    written.to_ascii_lowercase().replace('_', "-")
}

pub fn is_list(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

pub fn is_path(flag: &Arg) -> bool {
    flag.get_value_names().is_some_and(|names| names == ["PATH"] || names == ["FILE"])
}

/// Says why the flag would refuse these values, if it would.
pub fn check(flag: &Arg, values: &[String]) -> Result<(), String> {
    let probe = Arg::new("value")
        .num_args(0..)
        .last(true)
        .ignore_case(flag.is_ignore_case_set())
        .value_delimiter(flag.get_value_delimiter())
        .value_parser(flag.get_value_parser().clone());
    let words = ["sandbar", "--"].into_iter().chain(values.iter().map(String::as_str));
    let matches = Command::new("sandbar").arg(probe).try_get_matches_from(words);
    matches.map(drop).map_err(|error| gist(&error).replace(" for '[value]...'", ""))
}

/// A value without what may be secret: a variable's value, or the login and query of an address.
pub fn masked(flag: &Arg, value: &str) -> String {
    if !flag.is_hide_env_values_set() {
        return value.into();
    }
    // An address is cut at the `=` of its query.
    let shown = value.split_once('=').map_or(value.into(), |(name, _)| format!("{name}=***"));
    match shown.split_once("://").zip(shown.rsplit_once('@')) {
        Some(((scheme, _), (_, rest))) => format!("{scheme}://***@{rest}"),
        None => shown,
    }
}
