//! `sandbar config`.

use sandbar::{ErrorKind, Grants, Result, text};
use serde_json::json;

use crate::{
    app::App,
    settings::{PROJECT_FILE, project_settings},
    ui,
};

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Let the project's .sandbar/config.toml, as it reads now, set anything
    Trust,
}

pub fn run(app: &App, command: ConfigCommand) -> Result<()> {
    let ConfigCommand::Trust = command;
    let workspace = app.workspace()?;
    let (text, settings) = project_settings(&workspace)?.ok_or_else(|| {
        ErrorKind::NotFound.error(format!("this project has no {PROJECT_FILE} to trust"))
    })?;
    Grants::new(app.sandbar.home(), &workspace.id).trust(&text)?;
    if app.json {
        return ui::json(&json!({ "trusted": settings }));
    }
    ui::note(format!("trusting {PROJECT_FILE} until it changes:"));
    settings.iter().try_for_each(|(key, values)| {
        ui::print(text::one_line(format!("{key} = {}", values.join(", "))))
    })
}
