//! The kernel's account of a process's mounts.

use std::{
    ffi::OsString,
    fmt::Display,
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

/// The lines of a `mountinfo` file.
pub(crate) struct MountTable(Vec<Mounted>);

struct Mounted {
    origin: Origin,
    point: PathBuf,
}

/// A file system's device, and a path from its own root.
type Origin = (Vec<u8>, PathBuf);

impl MountTable {
    /// Reads the table of a process, by its id or as `self`.
    pub fn of(process: impl Display) -> io::Result<Self> {
        fs::read(format!("/proc/{process}/mountinfo")).map(|text| Self::parse(&text))
    }

    fn parse(text: &[u8]) -> Self {
        let mounts = text.split(|byte| *byte == b'\n').filter_map(|line| {
            let mut fields = line.split(|byte| *byte == b' ').skip(2);
            let origin = (fields.next()?.to_vec(), unescape(fields.next()?)?);
            Some(Mounted { origin, point: unescape(fields.next()?)? })
        });
        Self(mounts.collect())
    }

    /// Where something is mounted.
    pub fn points(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|mount| mount.point.as_path())
    }

    /// Whether this table has a mount of what is at `source` in the `host`'s.
    pub fn shows(&self, source: &Path, host: &Self) -> bool {
        host.0.iter().any(|holder| {
            let (device, root) = &holder.origin;
            let Ok(rest) = source.strip_prefix(&holder.point) else { return false };
            let origin = (device.clone(), root.join(rest));
            self.0.iter().any(|mount| mount.origin == origin)
        })
    }
}

/// The kernel writes blanks and backslashes in octal.
fn unescape(field: &[u8]) -> Option<PathBuf> {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next()?.to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(3)?;
        path.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        path.extend(rest);
    }
    Some(OsString::from_vec(path).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_that_went_through_a_link_is_not_the_one_asked_for() {
        let host = MountTable::parse(b"1 0 8:1 / / rw\n2 1 8:2 /@home /home rw\n");
        let inside = MountTable::parse(
            b"5 4 8:2 /@home/my\\040work /home/my\\040work rw\n\
              6 5 8:2 /@home/secrets /home/my\\040work/data ro\n",
        );
        assert!(inside.shows("/home/my work".as_ref(), &host));
        assert!(!inside.shows("/home/my work/data".as_ref(), &host));
    }
}
