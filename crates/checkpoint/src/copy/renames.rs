//! A file that one side renamed and the other edited gets the edits under its new name.

use std::collections::HashSet;

use sandbar_core::{Result, TreePath};

use crate::{
    git::Ignores,
    rewind::{Plan, Shift},
    state::{Delta, Directory, File, Node, Scope, compare},
    store::Objects,
};

/// How many new files are read in search of one that was renamed and edited, and how large.
const MAX_READ: usize = 100;
const MAX_BYTES: u64 = 1 << 20;

/// Given a merge that had conflicts, renames on all sides what one has renamed. Returns the plan to
/// merge into anew, if there was any such file.
pub fn follow(
    objects: &Objects,
    merged: &Plan,
    present: Directory,
    shift: &mut Shift,
) -> Result<Option<Plan>> {
    let (base, mut sides, mut notes) = (shift.from, [present, shift.to], Vec::new());
    let mut added = [None, None];
    for path in merged.conflicts.iter().filter(|path| !path.in_git()) {
        let Some(Node::File(file)) = base.get(objects, path)? else { continue };
        let (renamer, editor) = match [sides[0].get(objects, path)?, sides[1].get(objects, path)?] {
            [None, Some(Node::File(_))] => (0, 1),
            [Some(Node::File(_)), None] => (1, 0),
            _ => continue,
        };
        let candidates = match &mut added[renamer] {
            Some(candidates) => candidates,
            none => none.insert(new_files(objects, base, sides[renamer], sides[editor])?),
        };
        let Some(at) = successor(objects, path, file, candidates)? else { continue };
        let (name, _) = candidates.swap_remove(at);
        for state in [&mut shift.from, &mut sides[editor]] {
            let node = state.get(objects, path)?;
            *state = state.graft(objects, path, None)?.graft(objects, &name, node)?;
        }
        notes.push(format!("{path} is now {name}, and the changes to it went there"));
    }
    shift.to = sides[1];
    Ok((!notes.is_empty()).then(|| Plan { notes, ..Plan::at(sides[0]) }))
}

/// The files that `side` has added where `other` has room for them, and that git does not ignore.
fn new_files(
    objects: &Objects,
    base: Directory,
    side: Directory,
    other: Directory,
) -> Result<Vec<(TreePath, File)>> {
    let (mut found, mut ignores) = (Vec::new(), Ignores::new(objects, side));
    for delta in compare(objects, base, side, &Scope::all()) {
        if let Delta { path, old: None, new: Some(Node::File(file)) } = delta?
            && !path.in_git()
            && !ignores.is_ignored(&path, false)?
            && is_free(objects, base, &path)?
            && is_free(objects, other, &path)?
        {
            found.push((path, file));
        }
    }
    Ok(found)
}

fn is_free(objects: &Objects, state: Directory, path: &TreePath) -> Result<bool> {
    Ok(state.get(objects, path)?.is_none() && state.file_above(objects, path)?.is_none())
}

/// The one candidate that is most like a file, if they share more than half their lines.
fn successor(
    objects: &Objects,
    path: &TreePath,
    file: File,
    candidates: &[(TreePath, File)],
) -> Result<Option<usize>> {
    let is_near = |size: u64| size < 2 * file.size && file.size < 2 * size;
    let mut near: Vec<_> =
        candidates.iter().enumerate().filter(|(_, it)| is_near(it.1.size)).collect();
    near.sort_by_key(|(_, (name, other))| (other.hash != file.hash, name.name() != path.name()));
    let read = |file: File| if file.size > MAX_BYTES { Ok(Vec::new()) } else { file.read(objects) };
    let (text, mut ranked) = (read(file)?, Vec::new());
    let own = lines(&text);
    for (at, (name, other)) in near.into_iter().take(MAX_READ) {
        let mut percent = 100;
        if other.hash != file.hash {
            let text = read(*other)?;
            let theirs = lines(&text);
            percent = 99 * own.intersection(&theirs).count() / own.len().max(theirs.len()).max(1);
        }
        ranked.push(((percent, name.name() == path.name()), at));
    }
    ranked.sort_unstable();
    let best = ranked.pop().filter(|(rank, _)| ranked.last().is_none_or(|(next, _)| next < rank));
    Ok(best.filter(|((percent, _), _)| *percent > 50).map(|(_, at)| at))
}

/// The lines that tell one text from another.
fn lines(text: &[u8]) -> HashSet<&[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|it| !it.is_empty()).collect()
}
