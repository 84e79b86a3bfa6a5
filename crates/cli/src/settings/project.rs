//! A project's own settings, and whether the user trusts them.

use sandbar::{Grants, Result};

use super::{Settings, file};
use crate::app::App;

pub const PROJECT_FILE: &str = ".sandbar/config.toml";
/// What a project may set before it is trusted, unless the user has set it. Each only adds a limit.
const HARMLESS: [&str; 2] = ["memory", "cpus"];

/// A project's settings file, as it read at one moment.
pub struct Project {
    pub text: String,
    pub settings: Settings,
    pub is_trusted: bool,
    grants: Grants,
}

impl Project {
    /// The settings of the project at `--cwd`, if it has any.
    pub fn read(app: &App) -> Result<Option<Self>> {
        if !app.cwd.ancestors().any(|directory| directory.join(PROJECT_FILE).exists()) {
            return Ok(None);
        }
        let Ok(workspace) = app.workspace() else { return Ok(None) };
        let path = workspace.root.join(PROJECT_FILE);
        let Some(text) = file::read(&path, false)? else { return Ok(None) };
        let grants = Grants::new(app.sandbar.home(), &workspace.id);
        let (settings, is_trusted) = (file::decode(&text, &path)?, grants.trusts(&text)?);
        Ok(Some(Self { text, settings, is_trusted, grants }))
    }

    /// Trusts the text that was read, whatever the file holds by now.
    pub fn trust(&self) -> Result<()> {
        self.grants.trust(&self.text)
    }

    /// Whether any of it is ignored for want of trust.
    pub fn awaits_trust(&self) -> bool {
        !self.is_trusted && !self.settings.keys().all(|key| HARMLESS.contains(&key.as_str()))
    }
}

/// What the project may set. A command can write its file, so nothing there may keep `undo` from running.
pub fn in_force(app: &App, user: &Settings, note: fn(String)) -> Settings {
    let project = Project::read(app).unwrap_or_else(|error| {
        note(format!("ignoring the project's settings: {error}"));
        None
    });
    let Some(Project { settings, is_trusted, .. }) = project else { return Settings::new() };
    let (allowed, held): (Settings, Settings) = settings.into_iter().partition(|(key, _)| {
        is_trusted || (HARMLESS.contains(&key.as_str()) && !user.contains_key(key))
    });
    if !held.is_empty() {
        let keys = held.into_keys().collect::<Vec<_>>().join(", ");
        note(format!(
            "{PROJECT_FILE} is not trusted, so these are ignored: {keys}; read it, then run: sandbar config trust"
        ));
    }
    allowed
}
