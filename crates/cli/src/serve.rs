//! `sandbar serve`.

#[derive(clap::Args)]
pub struct ServeArgs {}

pub async fn run(_: &crate::app::App, _: ServeArgs) -> sandbar::Result<u8> {
    Err(sandbar::ErrorKind::Unsupported.error("this is not built yet"))
}
