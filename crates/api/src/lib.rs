//! [`Sandbox`](sandbar_core::Sandbox) and [`History`](sandbar_core::History) over HTTP.
//!
//! There is one [router](routes) over any implementation, and one [`Client`] that is an
//! implementation. The same pair links a keeper to its guest and the command line to a keeper.

pub mod archive;
mod client;
mod closable;
pub mod commands;
mod frames;
mod guest_link;
pub mod link;
pub mod routes;
pub mod tunnel;
mod wire;

pub use client::Client;
pub use guest_link::{GuestLink, GuestSetup};
pub use wire::{Failure, Reply};
