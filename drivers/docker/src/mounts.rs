//! The plan's steps as the engine's mounts.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use bollard::models::{Mount, MountBindOptions, MountType};
use rustix::process::Pid;
use sandbar_confine::{Content, Plan, Step};
use sandbar_core::{ErrorKind, OsText, Result, Workspace};

use crate::{caches, engine::utf8, mount_table::MountTable};

/// Translates steps that are all mounts.
pub(crate) fn of(steps: &[Step]) -> Result<Vec<Mount>> {
    let table = MountTable::of("self")?;
    let points = table.points().collect();
    let mut mounts = Vec::new();
    for step in steps {
        match &step.content {
            Content::Writable(source) => mounts.push(bind(source, &step.path)?),
            Content::Cache(layer) => mounts.push(caches::overlay(layer, &step.path)?),
            Content::ReadOnly(source) => {
                mounts.push(read_only(source, &step.path)?);
                for (point, path) in nested(step, source, steps, &points) {
                    if point.exists() {
                        mounts.push(read_only(point, &path)?);
                    }
                }
            }
            Content::Link(_) | Content::Copy(_) | Content::Text(_) => {}
        }
    }
    Ok(mounts)
}

/// Engines before 25 leave the mounts inside a read-only mount writable, so it takes none along.
pub(crate) fn read_only(source: &Path, path: &Path) -> Result<Mount> {
    let options = MountBindOptions { non_recursive: Some(true), ..Default::default() };
    Ok(Mount { read_only: Some(true), bind_options: Some(options), ..bind(source, path)? })
}

fn bind(source: &Path, path: &Path) -> Result<Mount> {
    Ok(Mount {
        typ: Some(MountType::BIND),
        source: Some(utf8(source)?),
        target: Some(utf8(path)?),
        ..Default::default()
    })
}

/// The host's mount points inside `source` that no later step covers, and where each one shows.
fn nested<'a>(
    step: &'a Step,
    source: &'a Path,
    steps: &'a [Step],
    points: &'a BTreeSet<&'a Path>,
) -> impl Iterator<Item = (&'a Path, PathBuf)> {
    points.iter().copied().filter(move |point| *point != source).filter_map(move |point| {
        let path = step.path.join(point.strip_prefix(source).ok()?);
        let covers = |other: &Step| other.path > step.path && path.starts_with(&other.path);
        (!steps.iter().any(covers)).then_some((point, path))
    })
}

/// The engine follows links, and a command in another sandbox could swap one in while it mounts.
/// So this checks, before any command runs, that the guest got what was meant from the workspace.
pub(crate) fn verify(plan: &Plan, workspace: &Workspace, guest: Pid) -> Result<()> {
    let (host, inside) = (MountTable::of("self")?, MountTable::of(guest.as_raw_pid())?);
    let git_dir = workspace.git_dir.as_ref().map(OsText::as_path);
    let exposed = |source: &Path| {
        source.starts_with(&workspace.root) || git_dir.is_some_and(|git| source.starts_with(git))
    };
    let binds = plan.steps.iter().filter(|step| !matches!(step.content, Content::Cache(_)));
    let mut sources = binds.filter_map(|step| step.content.source());
    match sources.find(|source| exposed(source) && !inside.shows(source, &host)) {
        Some(source) => Err(ErrorKind::Sandbox
            .error(format!("{} was replaced while the container started", OsText::from(source)))
            .hint("stop the other sandboxes of this workspace, and try again")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_inside_a_read_only_one_is_named_unless_a_step_covers_it() {
        let steps = [
            Step { path: "/shown".into(), content: Content::ReadOnly("/data".into()) },
            Step { path: "/shown/work".into(), content: Content::Writable("/data/work".into()) },
        ];
        let points = ["/", "/data", "/data/my disk", "/data/work/tmp"].map(Path::new).into();
        let found: Vec<_> = nested(&steps[0], Path::new("/data"), &steps, &points).collect();
        assert_eq!(found, [(Path::new("/data/my disk"), "/shown/my disk".into())]);
    }
}
