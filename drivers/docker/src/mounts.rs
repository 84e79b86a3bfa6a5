//! The plan's steps as the engine's mounts.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    fs,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use bollard::models::{
    Mount, MountBindOptions, MountType, MountVolumeOptions, MountVolumeOptionsDriverConfig,
};
use sandbar_confine::{Content, Layer, Step};
use sandbar_core::Result;

use crate::engine::utf8;

/// Translates steps that are all mounts.
pub(crate) fn of(steps: &[Step]) -> Result<Vec<Mount>> {
    let points = mount_points(&fs::read("/proc/self/mounts")?);
    let mut mounts = Vec::new();
    for step in steps {
        match &step.content {
            Content::Writable(source) => mounts.push(bind(source, &step.path)?),
            Content::Cache(layer) => mounts.push(overlay(layer, &step.path)?),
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

/// A volume with no name, which goes when the container does.
///
/// It is not `volatile`: the engine mounts it as root, and an ordinary user could not remove the
/// marker that this option leaves, without which the layer cannot be mounted again.
fn overlay(layer: &Layer, path: &Path) -> Result<Mount> {
    let escaped = |path| {
        utf8(path).map(|path| path.replace('\\', r"\\").replace(',', r"\,").replace(':', r"\:"))
    };
    let (lower, upper, work) =
        (escaped(&layer.lower)?, escaped(&layer.upper)?, escaped(&layer.work)?);
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr");
    let options = [("type", "overlay"), ("device", "overlay"), ("o", &options)];
    let driver = MountVolumeOptionsDriverConfig {
        name: Some("local".to_owned()),
        options: Some(HashMap::from(options.map(|(key, value)| (key.into(), value.into())))),
    };
    Ok(Mount {
        typ: Some(MountType::VOLUME),
        target: Some(utf8(path)?),
        volume_options: Some(MountVolumeOptions {
            no_copy: Some(true),
            driver_config: Some(driver),
            ..Default::default()
        }),
        ..Default::default()
    })
}

/// The host's mount points inside `source` that no later step covers, and where each one shows.
fn nested<'a>(
    step: &'a Step,
    source: &'a Path,
    steps: &'a [Step],
    points: &'a BTreeSet<PathBuf>,
) -> impl Iterator<Item = (&'a Path, PathBuf)> {
    points.iter().filter(move |point| *point != source).filter_map(move |point| {
        let path = step.path.join(point.strip_prefix(source).ok()?);
        let covers = |other: &Step| other.path > step.path && path.starts_with(&other.path);
        (!steps.iter().any(covers)).then_some((point.as_path(), path))
    })
}

/// The second field of each line, in which the kernel writes blanks and backslashes in octal.
fn mount_points(table: &[u8]) -> BTreeSet<PathBuf> {
    let unescape = |field: &[u8]| {
        let mut pieces = field.split(|byte| *byte == b'\\');
        let mut path = pieces.next()?.to_vec();
        for piece in pieces {
            let (digits, rest) = piece.split_at_checked(3)?;
            path.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
            path.extend(rest);
        }
        Some(OsString::from_vec(path).into())
    };
    let lines = table.split(|byte| *byte == b'\n');
    lines.filter_map(|line| unescape(line.split(|byte| *byte == b' ').nth(1)?)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_inside_a_read_only_one_is_named_unless_a_step_covers_it() {
        let table = b"a / ext4\nb /data ext4\nc /data/my\\040disk ext4\nd /data/work/tmp tmpfs\n";
        let steps = [
            Step { path: "/shown".into(), content: Content::ReadOnly("/data".into()) },
            Step { path: "/shown/work".into(), content: Content::Writable("/data/work".into()) },
        ];
        let points = mount_points(table);
        let found: Vec<_> = nested(&steps[0], Path::new("/data"), &steps, &points).collect();
        assert_eq!(found, [(Path::new("/data/my disk"), "/shown/my disk".into())]);
    }
}
