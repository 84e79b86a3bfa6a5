//! Where a conflict cannot be marked in a file, the user's side stays, and the copy's goes beside it.

use std::collections::BTreeSet;

use sandbar_core::{Result, SandboxId, TreePath};

use crate::{
    git::{self, Role, refs},
    rewind::{Plan, Shift},
    state::{Delta, Directory, Draft, File, Mode, Node, Scope, alike, compare},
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
            None => files.insert(in_the_way(objects, plan.state, path)?),
        };
    }
    for path in files {
        let is_unmarked = alike(&plan.state.get(objects, &path)?, &present.get(objects, &path)?);
        let Some(theirs) = shift.to.get(objects, &path)?.filter(|_| is_unmarked) else { continue };
        let name = [&path.name()[..path.name().len().min(200)], b"~", copy.as_str().as_bytes()];
        let beside = path.parent().unwrap_or_default().join(name.concat());
        plan.state = plan.state.graft(objects, &beside, Some(theirs))?;
        plan.notes.push(format!("{path} is yours, and the copy's is {beside}"));
    }
    git_dirs.iter().try_for_each(|git_dir| branches(objects, plan, shift, git_dir, copy))
}

/// The path itself, or the file that stands where a directory above it should be.
fn in_the_way(objects: &Objects, state: Directory, path: &TreePath) -> Result<TreePath> {
    for above in path.ancestors() {
        if state.get(objects, &above)?.is_some_and(|node| node.as_directory().is_none()) {
            return Ok(above);
        }
    }
    Ok(path.clone())
}

/// Brings the copy's commits, and gives each branch that it moved a name under the copy's id.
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
    for (name, commit) in tips(to)? {
        let has_moved = old.get(&name) != Some(&commit) && !commit.starts_with(b"ref:");
        let Some(branch) = name.strip_prefix(b"refs/heads/").filter(|_| has_moved) else {
            continue;
        };
        let branch = TreePath::root().join(copy.as_str()).join(branch);
        let file = File::of(objects, Mode::FILE, &[&commit[..], b"\n"].concat())?;
        draft.set(common.join("refs/heads").join(branch.as_bytes()), Some(Node::File(file)));
        plan.notes.push(format!("the copy's commits are on the branch {branch}"));
    }
    for delta in compare(objects, plan.state, to, &Scope(vec![common.clone()])) {
        let Delta { path, old, new } = delta?;
        if old.is_none() && git::place(&path).is_some_and(|(_, role)| role == Role::Object) {
            draft.set(path, new);
        }
    }
    plan.state = draft.finish(to)?.0;
    Ok(())
}
