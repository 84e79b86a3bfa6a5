//! Which flags the user gave. What a session remembers beats a settings file, but not those.

use std::ffi::OsString;

use clap::{ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};

/// Each flag that was typed or set by a variable: its id, which of the two, and its values.
#[derive(Clone, Default)]
pub struct Given(Vec<(String, ValueSource, Vec<OsString>)>);

impl Given {
    /// Whether the flag was typed, or set by a variable.
    pub fn has(&self, id: &str) -> bool {
        self.0.iter().any(|(given, ..)| given == id)
    }

    /// The flag's values, if it was typed.
    pub fn typed(&self, id: &str) -> Option<&[OsString]> {
        let mut typed = self.0.iter().filter(|(_, source, _)| *source == ValueSource::CommandLine);
        typed.find(|(given, ..)| given == id).map(|(.., values)| values.as_slice())
    }
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = matches.ids().map(clap::Id::as_str).filter_map(|id| {
            let source = matches.value_source(id).filter(|it| *it != ValueSource::DefaultValue)?;
            Some((id.to_owned(), source, matches.get_raw(id)?.map(Into::into).collect()))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

/// It adds no flag of its own.
impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
