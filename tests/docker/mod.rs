//! What only the Docker driver does: images, the engine, and containers made elsewhere.

mod attach;
mod engine;
mod far;
pub mod fixtures;
mod images;
mod leaks;
mod proxy;
mod pull;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let all = engine::cases().and(leaks::cases());
    let with_images = images::cases().and(pull::cases()).and(attach::cases()).and(far::cases());
    all.and(with_images).on(&["docker"]).needing(&["docker", "busybox"]).0
}
