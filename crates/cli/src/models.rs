//! `sandbar models`.

mod flags;

use sandbar_model::Providers;

pub use self::flags::ModelArgs;
use crate::app::App;

#[derive(clap::Args)]
pub struct ModelsArgs {}

/// The providers, with this user's keys and catalog.
pub fn providers(app: &App) -> Providers {
    let home = app.sandbar.home();
    Providers::new(&home.config, &home.cache)
}

pub async fn run(_: &App, _: ModelsArgs) -> sandbar::Result<u8> {
    Err(sandbar::ErrorKind::Unsupported.error("this is not built yet"))
}
