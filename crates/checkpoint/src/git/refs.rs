//! A repository's refs by name, whether they are loose or packed, and its logs of them.

use std::collections::{BTreeMap, HashSet};

use sandbar_core::{Result, TreePath};

use crate::{
    state::{Directory, Scope, compare},
    store::Objects,
};

/// From a name such as `refs/heads/main` to an id, or to `ref: NAME`.
pub type Refs = BTreeMap<Vec<u8>, Vec<u8>>;

/// Where a git directory keeps its refs.
pub fn scope(git_dir: &TreePath) -> Scope {
    Scope(vec![git_dir.join("packed-refs"), git_dir.join("refs")])
}

pub fn read(objects: &Objects, state: Directory, git_dir: &TreePath) -> Result<Refs> {
    let packed = state.read(objects, &git_dir.join("packed-refs"))?.unwrap_or_default();
    let mut refs: Refs = lines(&packed)
        .filter_map(packed_ref)
        .map(|(name, id)| (name.to_vec(), id.to_vec()))
        .collect();
    for delta in compare(objects, Directory::NOTHING, state, &Scope(vec![git_dir.join("refs")])) {
        let path = delta?.path;
        let name = path.below(git_dir).filter(|name| !name.ends_with(b".lock"));
        if let (Some(name), Some(value)) = (name, state.read(objects, &path)?) {
            refs.insert(name.to_vec(), value.trim_ascii().to_vec());
        }
    }
    Ok(refs)
}

/// A `packed-refs` file without some names.
pub fn unpack(packed: &[u8], names: &[&[u8]]) -> Vec<u8> {
    let mut keep = true;
    let kept = lines(packed).filter(|line| {
        // A line that starts with `^` belongs to the tag before it.
        if !line.starts_with(b"^") {
            keep = packed_ref(line).is_none_or(|(name, _)| !names.contains(&name));
        }
        keep
    });
    kept.flatten().copied().collect()
}

/// A log without the lines that `from` has over `to`, and with those that it lacks. Unless
/// those `are_new`, they come back to where they were.
pub fn merge_log(from: &[u8], to: &[u8], ours: &[u8], are_new: bool) -> Vec<u8> {
    let [in_from, in_to, in_ours] = [from, to, ours].map(|log| lines(log).collect::<HashSet<_>>());
    let kept = lines(ours).filter(|line| in_to.contains(line) || !in_from.contains(line));
    let (old, since): (Vec<_>, Vec<_>) = kept.partition(|line| are_new || in_from.contains(line));
    let back = lines(to).filter(|line| !in_from.contains(line) && !in_ours.contains(line));
    old.into_iter().chain(back).chain(since).flatten().copied().collect()
}

fn packed_ref(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let space = line.iter().position(|&byte| byte == b' ').filter(|_| !line.starts_with(b"#"))?;
    let name = line[space..].trim_ascii();
    // A name becomes a path, and a command wrote it.
    let is_plain = |part: &[u8]| !matches!(part, b"" | b"." | b"..") && !part.contains(&0);
    let is_ref = name.starts_with(b"refs/") && name.split(|&byte| byte == b'/').all(is_plain);
    (is_ref && name.len() < 4096).then_some((name, &line[..space]))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}
