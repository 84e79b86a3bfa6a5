//! One file's part of a patch, in git's format.

use std::{
    io::Write,
    os::unix::ffi::OsStringExt,
    time::{Duration, Instant},
};

use sandbar_core::{FileDiff, OsText, Result};
use similar::{Algorithm, DiffOp, DiffTag, udiff::UnifiedHunkHeader};

use super::{binary, is_text};
use crate::{
    state::{Delta, MAX_IN_MEMORY, Node},
    store::Objects,
};

const CONTEXT: usize = 3;
/// After this long a diff is finished roughly: still right, but not the shortest.
const PATIENCE: Duration = Duration::from_secs(2);
const LINK: u32 = 0o120_000;

/// A file or link, as git sees one.
struct Blob {
    mode: u32,
    /// There are none if it is too large.
    bytes: Option<Vec<u8>>,
}

/// The counts and the patch of one path. There is none for a directory.
pub fn of(objects: &Objects, delta: &Delta, stat: bool) -> Result<Option<FileDiff>> {
    let Some(change) = delta.to_change() else { return Ok(None) };
    let mut patch = Patch { path: change.path.as_encoded_bytes(), stat, out: Vec::new() };
    let hash = |node: &Option<Node>| node.as_ref()?.as_file().map(|file| file.hash);
    let same_bytes = hash(&delta.old).is_some() && hash(&delta.old) == hash(&delta.new);
    let [old, new] = [&delta.old, &delta.new].map(|node| Blob::of(objects, node, same_bytes));
    let lines = match (old?, new?) {
        _ if [&delta.old, &delta.new].contains(&&Some(Node::Uncaptured)) => None,
        (None, None) => None,
        // Git cannot change a file into a link, but it can remove one and add the other.
        (Some(old), Some(new)) if (old.mode == LINK) != (new.mode == LINK) => {
            let (removed, added) = (patch.add(Some(&old), None)?, patch.add(None, Some(&new))?);
            added.zip(removed).map(|(added, removed)| (added.0, removed.1))
        }
        // Of a mode, git knows only whether the owner may execute.
        (Some(old), Some(new)) if same_bytes && old.mode == new.mode => Some((0, 0)),
        (old, new) => patch.add(old.as_ref(), new.as_ref())?,
    };
    let patch = OsText(OsStringExt::from_vec(if stat { Vec::new() } else { patch.out }));
    Ok(Some(FileDiff { change, lines, patch }))
}

impl Blob {
    fn of(objects: &Objects, node: &Option<Node>, mode_only: bool) -> Result<Option<Self>> {
        Ok(match node {
            Some(Node::File(file)) => Some(Self {
                mode: if file.mode.bits & 0o100 == 0 { 0o100_644 } else { 0o100_755 },
                bytes: match file.size {
                    _ if mode_only => Some(Vec::new()),
                    ..=MAX_IN_MEMORY => Some(file.read(objects)?),
                    _ => None,
                },
            }),
            Some(Node::Link(target)) => Some(Self { mode: LINK, bytes: Some(target.to_vec()) }),
            _ => None,
        })
    }
}

struct Patch<'a> {
    path: &'a [u8],
    stat: bool,
    out: Vec<u8>,
}

impl Patch<'_> {
    /// Returns how many lines are added and removed, if it is text.
    fn add(&mut self, old: Option<&Blob>, new: Option<&Blob>) -> Result<Option<(u64, u64)>> {
        let out = &mut self.out;
        let [a, b] = ["a/", "b/"].map(|side| quote(&[side.as_bytes(), self.path].concat()));
        writeln!(out, "diff --git {a} {b}")?;
        match (old.map(|it| it.mode), new.map(|it| it.mode)) {
            (None, Some(mode)) => writeln!(out, "new file mode {mode:o}")?,
            (Some(mode), None) => writeln!(out, "deleted file mode {mode:o}")?,
            (Some(old), Some(new)) if old != new => {
                writeln!(out, "old mode {old:o}\nnew mode {new:o}")?
            }
            _ => {}
        }
        let [a, b] =
            [(old, a), (new, b)].map(|(blob, name)| blob.map_or("/dev/null".into(), |_| name));
        let [before, after] =
            [old, new].map(|it| it.map_or(Some(&[][..]), |it| it.bytes.as_deref()));
        let (Some(before), Some(after)) = (before, after) else {
            writeln!(out, "Binary files {a} and {b} differ")?;
            return Ok(None);
        };
        if !is_text(before) || !is_text(after) {
            if !self.stat {
                binary::write(out, old.map(|_| before), new.map(|_| after))?;
            }
            return Ok(None);
        }
        if before != after {
            // The tab tells where a name with spaces ends.
            let [a, b] = [a, b].map(|name| if name.contains(' ') { name + "\t" } else { name });
            writeln!(out, "--- {a}\n+++ {b}")?;
        }
        write_hunks(out, before, after).map(Some)
    }
}

fn write_hunks(out: &mut Vec<u8>, before: &[u8], after: &[u8]) -> Result<(u64, u64)> {
    // To git, only a line feed ends a line.
    let [old, new]: [Vec<_>; 2] =
        [before, after].map(|text| text.split_inclusive(|&it| it == b'\n').collect());
    let deadline = Some(Instant::now() + PATIENCE);
    let changes = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let (mut added, mut removed) = (0, 0);
    for hunk in similar::group_diff_ops(changes, CONTEXT) {
        writeln!(out, "{}", UnifiedHunkHeader::new(&hunk))?;
        for (tag, in_old, in_new) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                write_lines(out, b' ', &old[in_old]);
            } else {
                removed += write_lines(out, b'-', &old[in_old]);
                added += write_lines(out, b'+', &new[in_new]);
            }
        }
    }
    Ok((added, removed))
}

fn write_lines(out: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) -> u64 {
    for line in lines {
        out.push(sign);
        out.extend(*line);
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
    lines.len() as u64
}

/// A name as git writes it: in quotes and with C escapes, unless it is harmless as it is.
fn quote(name: &[u8]) -> String {
    let shown = sandbar_core::text::one_line(name);
    if shown.as_bytes() == name && !shown.contains(['"', '\\']) {
        return shown;
    }
    let escaped = name.iter().map(|&byte| match byte {
        b'"' | b'\\' | b'\t' | b'\n' | b'\r' => byte.escape_ascii().to_string(),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
