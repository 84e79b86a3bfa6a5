//! Where a conflict cannot be marked in a file, the user's side stays, and the copy's goes beside it.

use std::collections::BTreeSet;

use sandbar_core::{Result, SandboxId, TreePath};

use crate::{
    git::{self, loose, refs},
    rewind::{Plan, Shift},
    state::{Directory, Draft, File, Mode, Node, alike},
    store::Objects,
};

/// Adds to a plan, which starts from `present`, the copy's side of each such conflict.
pub fn set_aside(
    objects: &Objects,
    plan: &mut Plan,
    present: Directory,
    shift: &Shift,
    copy: &SandboxId,
) -> Result<()> {
    let (mut git_dirs, mut files) = (BTreeSet::new(), BTreeSet::new());
    for path in &plan.conflicts {
        match git::place(path) {
            Some((git_dir, _)) => git_dirs.insert(git_dir),
            None => files.insert(plan.state.file_above(objects, path)?.unwrap_or(path.clone())),
        };
    }
    for path in files {
        let ours = present.get(objects, &path)?;
        if !alike(&plan.state.get(objects, &path)?, &ours) {
            continue;
        }
        let Some(theirs) = shift.to.get(objects, &path)? else {
            plan.notes.push(format!("kept {path}, which you changed and the copy deleted"));
            continue;
        };
        let name = [&path.name()[..path.name().len().min(200)], b"~", copy.as_str().as_bytes()];
        let beside = path.parent().unwrap_or_default().join(name.concat());
        plan.state = plan.state.graft(objects, &beside, Some(theirs))?;
        let yours = if ours.is_some() { "is yours" } else { "stays deleted" };
        plan.notes.push(format!("{path} {yours}, and the copy's is {beside}"));
    }
    git_dirs.iter().try_for_each(|git_dir| branches(objects, plan, shift, git_dir, copy))
}

/// Brings the copy's commits, and names each branch, tag or stash that it moved under the copy's id.
fn branches(
    objects: &Objects,
    plan: &mut Plan,
    &Shift { from, to, .. }: &Shift,
    git_dir: &TreePath,
    copy: &SandboxId,
) -> Result<()> {
    let common = git::common_directory(git_dir);
    let tips = |state: Directory| {
        let mut tips = refs::read(objects, state, &common)?;
        let head = state.read(objects, &git_dir.join("HEAD"))?;
        tips.extend(head.map(|head| (b"refs/heads/detached".to_vec(), head.trim_ascii().to_vec())));
        Result::<_>::Ok(tips)
    };
    let (old, mut draft) = (tips(from)?, Draft::new(objects, plan.state));
    let yours = refs::read(objects, plan.state, &common)?;
    for (name, commit) in tips(to)? {
        let has_moved = old.get(&name) != Some(&commit) && !commit.starts_with(b"ref:");
        let Some((kind, place, short)) = kind_of(&name).filter(|_| has_moved) else { continue };
        let place = TreePath::root().join(place);
        // The user may have gone on from where an earlier apply put it.
        let mut shown = TreePath::root().join(copy.as_str()).join(short);
        let now = yours.get(place.join(shown.as_bytes()).as_bytes());
        if now.is_some_and(|now| *now != commit && Some(now) != old.get(&name)) {
            let start = commit.iter().take(8).filter(|byte| byte.is_ascii_hexdigit());
            let name: Vec<_> = shown.as_bytes().iter().chain(b"-").chain(start).copied().collect();
            shown = TreePath::root().join(name);
        }
        let file = File::of(objects, Mode::FILE, &[&commit[..], b"\n"].concat())?;
        draft.set(common.join(place.as_bytes()).join(shown.as_bytes()), Some(Node::File(file)));
        plan.notes.push(format!("the copy's {kind} {shown}"));
    }
    loose::add_missing(&mut draft, to, git_dir)?;
    plan.state = draft.finish(to)?.0;
    Ok(())
}

/// For a ref that holds work: what a note says of it, where its new name goes, and its short name.
fn kind_of(name: &[u8]) -> Option<(&'static str, &'static str, &[u8])> {
    if name == b"refs/stash" {
        return Some(("newest stash is the tag", "refs/tags", b"stash"));
    }
    let branch = name.strip_prefix(b"refs/heads/");
    (branch.map(|short| ("commits are on the branch", "refs/heads", short)))
        .or_else(|| Some(("tag is now", "refs/tags", name.strip_prefix(b"refs/tags/")?)))
}
