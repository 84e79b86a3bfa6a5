//! What a sandbox may see, as data.
//!
//! [`prepare`] looks at a [`Launch`] and at the [`Host`], and returns a [`Plan`]: ordered steps
//! that fill an empty root, and the variables that commands get. The local and the Docker driver
//! both carry out that one plan. Making it runs no program.

mod cgroup;
mod draft;
mod host;
mod plan;
mod project;
mod scratch;
mod stage;
mod system;
mod variables;

use std::fs::File;

use sandbar_core::{ErrorKind, Launch, Result};

use crate::draft::Draft;
pub use crate::{
    cgroup::{Cgroups, DEFAULT_PIDS, LimitWatch},
    host::Host,
    plan::{Base, Content, Layer, Plan, Right, Step, User},
    variables::chosen as chosen_variables,
};

/// A claim on the cache layers that a plan names. Keep it for as long as they are mounted.
#[derive(Debug, Default)]
pub struct Lease(pub Option<File>);

/// Makes the plan for a sandbox, and the directories that the plan mounts or mounts on.
pub fn prepare(launch: &Launch, host: &Host, base: Base) -> Result<(Plan, Lease)> {
    let prepare = || {
        let mut draft = Draft::new(launch, host);
        project::add(&mut draft)?;
        if base == Base::Host {
            system::add(&mut draft);
        }
        variables::add(&mut draft, base);
        let plan = draft.finish(base)?;
        tracing::debug!("the plan for {}:\n{plan}", launch.id);
        Ok((plan, Lease::default()))
    };
    prepare().map_err(|error: sandbar_core::Error| match error.kind {
        ErrorKind::Usage => error,
        _ => error.with_kind(ErrorKind::Sandbox),
    })
}
