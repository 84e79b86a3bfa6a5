//! The route by which the remote driver's keeper reaches a sandbox.

use axum::Router;
use sandbar::SandboxId;

use crate::Shared;

#[derive(Default)]
pub struct Links {}

impl Links {
    pub fn expect(&self, _: &Shared, _: &SandboxId) {}

    pub async fn close_all(&self) {}
}

pub fn router() -> Router<Shared> {
    Router::new()
}
