//! Reads the command line, with the settings files behind it.
//!
//! A setting becomes its flag's default, so one definition gives the flag, its variable and its key.
//! Flags beat variables, which beat `--config`, the project's file and the user's, in that order.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
};

use clap::{
    Arg, ArgMatches, Command, CommandFactory, FromArgMatches, error::ErrorKind as ClapError,
};
use sandbar::{Context, ErrorKind, Grants, OsText, Result, Workspace};

use crate::{
    app::App,
    args::{Cli, Subcommand},
    choice, ui,
};

pub const PROJECT_FILE: &str = ".sandbar/config.toml";
const MAX_FILE: u64 = 1 << 20;
/// Flags that say where the settings are, and so cannot be among them.
const NOT_IN_FILES: [&str; 2] = ["home", "config"];
/// What a project may set before it is trusted, unless the user has set it. Each only adds a limit.
const HARMLESS: [&str; 2] = ["memory", "cpus"];

type Settings = BTreeMap<String, Vec<String>>;

pub fn parse() -> Result<(App, Subcommand)> {
    let mut matches = matches_with(&Settings::new())?;
    let mut cli = cli_of(&matches)?;
    let mut app = App::new(&cli.global, &cli.command)?;

    let mut settings = load(&app.sandbar.home().config.join("config.toml"), false)?;
    if !matches!(cli.command, Subcommand::Config(_)) {
        add_project(&app, &mut settings)?;
    }
    if let Some(path) = &cli.global.config {
        settings.extend(load(path, true)?);
    }
    if !settings.is_empty() {
        matches = matches_with(&settings)?;
        cli = cli_of(&matches)?;
        app.skip = cli.global.skip;
    }
    choice::check(&matches)?;
    if cli.global.debug {
        ui::log_to_stderr();
    }
    Ok((app, cli.command))
}

/// Whether `--json` was given, for an error in the command line itself.
pub fn wants_json() -> bool {
    env::args_os().take_while(|argument| argument != "--").any(|argument| argument == "--json")
}

fn matches_with(settings: &Settings) -> Result<ArgMatches> {
    let mut command = Cli::command();
    let is_blank = |(name, value): (_, std::ffi::OsString)| {
        value.is_empty() && OsText::from(name).as_encoded_bytes().starts_with(b"SANDBAR_")
    };
    if !settings.is_empty() || env::vars_os().any(is_blank) {
        command = with_defaults(command, settings);
    }
    command.try_get_matches().map_err(|error| {
        if !wants_json()
            || matches!(error.kind(), ClapError::DisplayHelp | ClapError::DisplayVersion)
        {
            error.exit();
        }
        ErrorKind::Usage.error(gist(&error))
    })
}

fn cli_of(matches: &ArgMatches) -> Result<Cli> {
    Cli::from_arg_matches(matches).map_err(|error| ErrorKind::Usage.error(gist(&error)))
}

fn gist(error: &clap::Error) -> String {
    let text = error.to_string();
    let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    first.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn with_defaults(command: Command, settings: &Settings) -> Command {
    let command = command.mut_args(|mut flag| {
        if let Some(values) = key_of(&flag).and_then(|key| settings.get(key)) {
            flag = flag.default_values(values);
        }
        // An empty variable means no setting.
        match flag.get_env().and_then(env::var_os) {
            Some(value) if value.is_empty() => flag.env(None),
            _ => flag,
        }
    });
    command.mut_subcommands(|command| with_defaults(command, settings))
}

fn key_of(flag: &Arg) -> Option<&str> {
    flag.get_env().and(flag.get_long()).filter(|key| !NOT_IN_FILES.contains(key))
}

fn flags_by_key(command: &Command) -> BTreeMap<&str, &Arg> {
    let own = command.get_arguments().filter_map(|flag| Some((key_of(flag)?, flag)));
    own.chain(command.get_subcommands().flat_map(flags_by_key)).collect()
}

/// A command can write the project's file, so nothing in it may keep `undo` from running.
fn add_project(app: &App, settings: &mut Settings) -> Result<()> {
    if !app.cwd.ancestors().any(|directory| directory.join(PROJECT_FILE).exists()) {
        return Ok(());
    }
    let Ok(workspace) = app.workspace() else { return Ok(()) };
    let (text, project) = match project_settings(&workspace) {
        Ok(Some(found)) => found,
        Ok(None) => return Ok(()),
        Err(error) => {
            ui::note(format!("ignoring the project's settings: {error}"));
            return Ok(());
        }
    };
    if Grants::new(app.sandbar.home(), &workspace.id).trusts(&text)? {
        settings.extend(project);
        return Ok(());
    }
    let (harmless, held): (Settings, Settings) = project
        .into_iter()
        .partition(|(key, _)| HARMLESS.contains(&key.as_str()) && !settings.contains_key(key));
    settings.extend(harmless);
    if !held.is_empty() {
        let keys = held.into_keys().collect::<Vec<_>>().join(", ");
        ui::note(format!(
            "{PROJECT_FILE} is not trusted, so these are ignored: {keys}; read it, then run: sandbar config trust"
        ));
    }
    Ok(())
}

/// The text of a project's settings, and what it sets.
pub fn project_settings(workspace: &Workspace) -> Result<Option<(String, Settings)>> {
    let path: PathBuf = workspace.root.join(PROJECT_FILE);
    read(&path, false)?
        .map(|text| decode(&text, &path).map(|settings| (text, settings)))
        .transpose()
}

fn load(path: &Path, required: bool) -> Result<Settings> {
    read(path, required)?.map_or(Ok(Settings::new()), |text| decode(&text, path))
}

fn read(path: &Path, required: bool) -> Result<Option<String>> {
    let text = fs::metadata(path).and_then(|file| match file.is_file() && file.len() <= MAX_FILE {
        true => fs::read_to_string(path),
        false => Err(io::Error::other("it is not a file of at most 1 MiB")),
    });
    match text {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !required => Ok(None),
        text => (text.map(Some).context(|| format!("cannot read {}", OsText::from(path))))
            .map_err(|error| error.with_kind(ErrorKind::Usage)),
    }
}

fn decode(text: &str, path: &Path) -> Result<Settings> {
    let wrong = |why: String| ErrorKind::Usage.error(format!("{}: {why}", OsText::from(path)));
    let table: toml::Table = text
        .parse()
        .map_err(|cause: toml::de::Error| wrong(cause.to_string().trim_end().into()))?;
    let command = Cli::command();
    let flags = flags_by_key(&command);
    let mut settings = Settings::new();
    for (written, value) in table {
        let key = written.to_ascii_lowercase().replace('_', "-");
        let Some(flag) = flags.get(key.as_str()) else {
            let nearest = flags.keys().min_by_key(|known| strsim::damerau_levenshtein(known, &key));
            return Err(wrong(format!("there is no setting {written:?}"))
                .hint(format!("the nearest is {}", nearest.unwrap_or(&""))));
        };
        let mut values =
            values_of(flag, value).map_err(|why| wrong(format!("{written}: {why}")))?;
        if flag.get_value_names().is_some_and(|names| names == ["PATH"]) {
            values = values.iter().map(|value| path_from(path, value)).collect();
        }
        if settings.insert(key, values).is_some() {
            return Err(wrong(format!("{written} is set twice")));
        }
    }
    Ok(settings)
}

/// No shell expands a path in a settings file. It starts from the project, or else beside the file.
fn path_from(file: &Path, value: &str) -> String {
    let base = file.ancestors().nth(if file.ends_with(PROJECT_FILE) { 2 } else { 1 });
    let mut base =
        base.and_then(|base| Path::new(".").join(base).canonicalize().ok()).unwrap_or_default();
    let mut rest = value;
    if let Some((home, below)) = env::home_dir().zip(value.strip_prefix("~/")) {
        (base, rest) = (home, below);
    }
    while let Some(below) = rest.strip_prefix("../") {
        base.pop();
        rest = below;
    }
    base.join(rest).to_string_lossy().into()
}

/// A setting's values as they would be typed, once its flag has accepted them.
fn values_of(flag: &Arg, value: toml::Value) -> Result<Vec<String>, String> {
    let values = match value {
        toml::Value::Array(values) if matches!(flag.get_action(), clap::ArgAction::Append) => {
            values
        }
        toml::Value::Array(_) | toml::Value::Table(_) => return Err("give one plain value".into()),
        value => vec![value],
    };
    let values: Vec<String> = values
        .iter()
        .map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into))
        .collect();
    let probe = Arg::new("value")
        .num_args(0..)
        .last(true)
        .ignore_case(flag.is_ignore_case_set())
        .value_parser(flag.get_value_parser().clone());
    let words = ["sandbar", "--"].into_iter().chain(values.iter().map(String::as_str));
    Command::new("sandbar")
        .arg(probe)
        .try_get_matches_from(words)
        .map_err(|error| gist(&error).replace(" for '[value]...'", ""))?;
    Ok(values)
}
