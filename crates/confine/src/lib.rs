//! What a sandbox may see, as data.
//!
//! [`prepare`] looks at a [`Launch`] and at the [`Host`], and returns a [`Plan`]: ordered steps
//! that fill an empty root, and the variables that commands get. The local and the Docker driver
//! both carry out that one plan. Making it runs no program.

mod bounds;
mod caches;
mod cgroup;
mod draft;
mod host;
mod layers;
mod leads;
mod luggage;
mod plan;
mod programs;
mod project;
mod scratch;
mod secrets;
mod settings;
mod stage;
mod system;
mod toolchains;
mod variables;

use sandbar_core::{Error, ErrorKind, Launch, Result};

use crate::draft::Draft;
pub use crate::{
    cgroup::{Cgroups, DEFAULT_PIDS, LimitWatch},
    host::Host,
    layers::{Lease, prune_layers},
    luggage::Luggage,
    plan::{Base, Content, Layer, Plan, Right, Step, User},
    scratch::remove_tree,
    variables::{chosen as chosen_variables, for_a_shell as shell_variables},
};

/// Makes the plan for a sandbox, and the directories that the plan mounts or mounts on.
pub fn prepare(launch: &Launch, host: &Host, base: Base) -> Result<(Plan, Lease)> {
    let prepare = || {
        let mut draft = Draft::new(launch, host, base)?;
        let mut lease = Lease::default();
        project::add(&mut draft)?;
        if base == Base::Host {
            system::add(&mut draft);
            lease = caches::add(&mut draft)?;
            toolchains::add(&mut draft);
            programs::add(&mut draft);
        }
        system::add_resolver(&mut draft);
        if !launch.spec.impersonal {
            settings::add(&mut draft);
        }
        variables::add(&mut draft);
        let plan = draft.finish()?;
        tracing::debug!("the plan for {}:\n{plan}", launch.id);
        Ok((plan, lease))
    };
    prepare().map_err(|error: Error| match error.hint {
        Some(_) => error,
        None => error
            .with_kind(ErrorKind::Sandbox)
            .hint("check that Sandbar's home directory is writable and its disk is not full"),
    })
}
