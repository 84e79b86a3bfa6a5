//! Reads git's index, and merges three of them entry by entry.

use std::{
    collections::BTreeMap,
    ops::Bound::{Included, Unbounded},
};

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

/// A git directory's index, which is empty if it has no file. There is none if it cannot be read.
pub fn read(objects: &Objects, state: Directory, git_dir: &TreePath) -> Result<Option<State>> {
    let config =
        state.read(objects, &common_directory(git_dir).join("config"))?.unwrap_or_default();
    let is_sha256 = config.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).any(|line| {
        line.to_ascii_lowercase().starts_with(b"objectformat") && line.ends_with(b"sha256")
    });
    let kind = if is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
    let load = |name: &str| {
        let bytes = match state.get(objects, &git_dir.join(name))?.and_then(|it| it.as_file()) {
            None => return Ok(Some(State::new(kind))),
            Some(file) if file.size > MAX_BYTES => return Ok(None),
            Some(file) => file.read(objects)?,
        };
        // A command wrote these bytes, so the counts in them are not to be believed.
        let alloc_limit_bytes = Some(4096 + 8 * bytes.len());
        let options =
            decode::Options { thread_limit: Some(1), alloc_limit_bytes, ..Default::default() };
        let index = State::from_bytes(&bytes, std::time::UNIX_EPOCH.into(), kind, options);
        Result::<_>::Ok(index.ok().map(|(index, _)| index))
    };
    let Some(index) = load("index")? else { return Ok(None) };
    let Some(link) = index.link() else { return Ok(Some(index)) };
    let shared = load(&format!("sharedindex.{}", link.shared_index_checksum))?;
    Ok(shared.and_then(|shared| join(shared, &index)))
}

/// Makes one index of a split one. The first entries of `split` replace those of `shared` that one
/// bitmap marks, another bitmap marks deletions, and the rest are new. Gix does this only for files.
fn join(mut shared: State, split: &State) -> Option<State> {
    let mut own = split.entries().iter();
    if let Some(bitmaps) = &split.link()?.bitmaps {
        bitmaps.replace.for_each_set_bit(|at| {
            let (old, new) = (shared.entries_mut().get_mut(at)?, own.next()?);
            (old.stat, old.id, old.flags, old.mode) = (new.stat, new.id, new.flags, new.mode);
            Some(())
        })?;
        bitmaps.delete.for_each_set_bit(|at| {
            shared.entries_mut().get_mut(at).map(|entry| entry.flags.insert(Flags::REMOVE))
        })?;
    }
    shared.remove_entries(|_, _, entry| entry.flags.contains(Flags::REMOVE));
    own.for_each(|it| {
        shared.dangerously_push_entry(it.stat, it.id, it.flags, it.mode, it.path(split))
    });
    shared.sort_entries();
    Some(shared)
}

/// Makes in `ours` the changes from `from` to `to`. An entry that `ours` has changed too stays.
pub fn merge(from: &State, to: &State, ours: &State) -> Option<Vec<u8>> {
    // One entry of a sparse index can stand for many of another.
    if [from, to, ours].iter().any(|index| index.is_sparse()) {
        return None;
    }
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
        let next = merged.range::<[u8], _>((Included(&below[..]), Unbounded)).next();
        let clashes = next.is_some_and(|(next, _)| next.starts_with(&below))
            || above.any(|above| merged.contains_key(above));
        merged.extend(to.get(path).filter(|_| !clashes).map(|entries| (path, entries.clone())));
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
