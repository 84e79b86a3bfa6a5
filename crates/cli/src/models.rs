//! `sandbar models`.

#[derive(clap::Args)]
pub struct ModelsArgs {}

pub async fn run(_: &crate::app::App, _: ModelsArgs) -> sandbar::Result<u8> {
    Err(sandbar::ErrorKind::Unsupported.error("this is not built yet"))
}
