//! `sandbar session`.

#[derive(clap::Subcommand)]
pub enum SessionCommand {
    List,
}

pub async fn run(_: &crate::app::App, _: SessionCommand) -> sandbar::Result<u8> {
    Err(sandbar::ErrorKind::Unsupported.error("this is not built yet"))
}
