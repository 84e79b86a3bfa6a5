//! Reads git's index, and merges three of them entry by entry.

use std::collections::BTreeMap;

use gix_hash::Kind;
use gix_index::{Entry, State, decode, entry::Flags, write};
use sandbar_core::{Result, TreePath};

use super::common_directory;
use crate::{state::Directory, store::Objects};

/// The largest index that is read.
const MAX_BYTES: u64 = 512 << 20;
/// The flags that say something about an entry, and not just how it is stored.
const MEANINGFUL: Flags = Flags::STAGE_MASK
    .union(Flags::ASSUME_VALID)
    .union(Flags::INTENT_TO_ADD)
    .union(Flags::SKIP_WORKTREE);

/// A git directory's index, which is empty if it has no file. There is none if it cannot be read,
/// or is split over two files.
pub fn read(objects: &Objects, state: Directory, git_dir: &TreePath) -> Result<Option<State>> {
    let config =
        state.read(objects, &common_directory(git_dir).join("config"))?.unwrap_or_default();
    let is_sha256 = config.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).any(|line| {
        line.to_ascii_lowercase().starts_with(b"objectformat") && line.ends_with(b"sha256")
    });
    let kind = if is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
    let bytes = match state.get(objects, &git_dir.join("index"))?.and_then(|it| it.as_file()) {
        None => return Ok(Some(State::new(kind))),
        Some(file) if file.size > MAX_BYTES => return Ok(None),
        Some(file) => file.read(objects)?,
    };
    // A command wrote these bytes, so the counts in them are not to be believed.
    let alloc_limit_bytes = Some(4096 + 8 * bytes.len());
    let options =
        decode::Options { thread_limit: Some(1), alloc_limit_bytes, ..Default::default() };
    let index = State::from_bytes(&bytes, std::time::UNIX_EPOCH.into(), kind, options);
    Ok(index.ok().map(|(index, _)| index).filter(|index| index.link().is_none()))
}

/// Makes in `ours` the changes from `from` to `to`. An entry that `ours` has changed too stays.
pub fn merge(from: &State, to: &State, ours: &State) -> Option<Vec<u8>> {
    let [from, to, mut merged] = [from, to, ours].map(by_path);
    let same = |a: Option<&Vec<&Entry>>, b: Option<&Vec<&Entry>>| {
        let meaning = |entry: &&Entry| (entry.id, entry.mode, entry.flags & MEANINGFUL);
        a.into_iter().flatten().map(meaning).eq(b.into_iter().flatten().map(meaning))
    };
    let paths = from.keys().chain(to.keys()).copied();
    let changed: Vec<_> = paths
        .filter(|path| {
            !same(from.get(path), to.get(path)) && same(from.get(path), merged.get(path))
        })
        .collect();
    changed.iter().for_each(|path| _ = merged.remove(path));
    for path in changed {
        // No path may be both a file and a directory.
        let mut above = (0..path.len()).filter(|&at| path[at] == b'/').map(|at| &path[..at]);
        let below = [path, b"/"].concat();
        let next = merged
            .range::<[u8], _>((std::ops::Bound::Included(&below[..]), std::ops::Bound::Unbounded))
            .next();
        let clashes = next.is_some_and(|(next, _)| next.starts_with(&below))
            || above.any(|above| merged.contains_key(above));
        merged.extend(to.get(path).filter(|_| !clashes).map(|entries| (path, entries.clone())));
    }
    if ours.is_sparse() {
        return None;
    }
    let mut index = State::new(ours.object_hash());
    for (path, entries) in merged {
        for entry in entries {
            index.dangerously_push_entry(
                entry.stat,
                entry.id,
                entry.flags,
                entry.mode,
                path.into(),
            );
        }
    }
    let mut bytes = Vec::new();
    gix_index::File::from_state(index, "").write_to(&mut bytes, write::Options::default()).ok()?;
    Some(bytes)
}

/// A path has several entries while it is in conflict.
fn by_path(index: &State) -> BTreeMap<&[u8], Vec<&Entry>> {
    let mut paths = BTreeMap::<_, Vec<_>>::new();
    index
        .entries()
        .iter()
        .for_each(|entry| paths.entry(&**entry.path(index)).or_default().push(entry));
    paths
}
