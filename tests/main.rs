//! Sandbar's tests through its real binary.
//!
//! `behaviour` is written once, and runs on every driver: as the caller and, if that is root, as an
//! ordinary user too. A case that this machine cannot run shows as ignored, and `--include-ignored`
//! makes that a failure.
#![allow(clippy::unwrap_used, missing_docs)]

mod behaviour;
mod cli;
mod harness;

fn main() -> std::process::ExitCode {
    harness::run([behaviour::cases(), cli::cases()].concat())
}
