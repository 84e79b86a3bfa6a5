//! Forks share work. When one is applied, what the others have in common with it is applied too.

use sandbar_core::{Result, SandboxId, TreePath};
use similar::{DiffTag, TextDiff};

use crate::{
    Timeline,
    diff::is_text,
    state::{Delta, Directory, Draft, Node, Scope, alike, compare},
    store::{Advance, Archive, Objects},
};

/// The largest file whose lines are compared.
const MAX_COMPARED: u64 = 1 << 20;

/// A copy's history, which takes no lock: two applies at once would each wait for the other's.
pub struct Relative {
    id: SandboxId,
    objects: Objects,
    first_base: Directory,
    /// Newest first.
    states: Vec<Directory>,
}

impl Relative {
    pub fn read(copy: &Timeline) -> Result<Self> {
        copy.with(|recorder| {
            let copy = &recorder.archive;
            let (id, first_base) = (copy.name.parse()?, copy.origin()?.base);
            Ok(Self { id, objects: copy.objects.reader(), first_base, states: states(copy) })
        })
    }

    /// How its base moves when the work of `applied` from `base` to `state` reaches the workspace.
    pub fn follow(
        &self,
        workspace: &mut Archive,
        applied: &Archive,
        [base, state]: [Directory; 2],
        scope: &Scope,
    ) -> Result<Option<Advance>> {
        let from = workspace.ledger().bases.get(&self.id).copied().unwrap_or(self.first_base);
        if self.states.first().is_none_or(|head| *head == from) {
            return Ok(None);
        }
        workspace.borrow_from(&self.objects)?;
        let (objects, theirs) = (&workspace.objects, states(applied));
        let mut draft = Draft::forceful(objects, from);
        for delta in compare(objects, base, state, scope) {
            let delta = delta?;
            if alike(&draft.ours(&delta.path)?, &delta.old)
                && let Some(version) = newest_shared(objects, &self.states, &theirs, &delta)?
            {
                draft.set(delta.path, version);
            }
        }
        let to = draft.finish(state)?.0;
        Ok((to != from).then(|| Advance { copy: self.id.clone(), from, to }))
    }
}

fn states(copy: &Archive) -> Vec<Directory> {
    let mut states: Vec<_> = copy.entries().flatten().map(|entry| entry.after).collect();
    states.dedup();
    states
}

/// The newest of our versions of a path that their `change` to it grew out of.
fn newest_shared(
    objects: &Objects,
    ours: &[Directory],
    theirs: &[Directory],
    change: &Delta,
) -> Result<Option<Option<Node>>> {
    let Delta { path, old, new } = change;
    if alike(&ours[0].get(objects, path)?, new) {
        return Ok(Some(new.clone()));
    }
    let (ours, _) = versions(objects, ours, path, old)?;
    if ours.is_empty() {
        return Ok(None);
    }
    let (theirs, began_changed) = versions(objects, theirs, path, old)?;
    for (age, version) in ours.into_iter().enumerate() {
        // A version that they made and gave up is still work of ours, unless we went on from it too.
        let is_shared = match theirs.iter().rposition(|it| alike(it, &version)) {
            Some(at) => age > 0 || (began_changed && at + 1 == theirs.len()),
            None => false,
        };
        if is_shared || lies_between(objects, [old, &version, new])? {
            return Ok(Some(version));
        }
    }
    Ok(None)
}

/// What a path has been since it was last `base`, newest first, and whether it never was that.
fn versions(
    objects: &Objects,
    states: &[Directory],
    path: &TreePath,
    base: &Option<Node>,
) -> Result<(Vec<Option<Node>>, bool)> {
    let mut found = Vec::new();
    for state in states {
        let version = state.get(objects, path)?;
        if alike(&version, base) {
            return Ok((found, false));
        }
        if found.last().is_none_or(|newer| !alike(newer, &version)) {
            found.push(version);
        }
    }
    Ok((found, true))
}

/// Whether the last text has all the edits that the middle one made to the first.
fn lies_between(objects: &Objects, nodes: [&Option<Node>; 3]) -> Result<bool> {
    let [first, Some(middle), Some(last)] = nodes.map(|node| node.as_ref()?.as_file()) else {
        return Ok(false);
    };
    let mut texts = Vec::new();
    for file in [first, Some(middle), Some(last)] {
        if middle.mode != last.mode || file.is_some_and(|file| file.size > MAX_COMPARED) {
            return Ok(false);
        }
        texts.push(file.map(|file| file.read(objects)).transpose()?.unwrap_or_default());
    }
    let edits = |from: usize, to: usize| -> usize {
        let diff = TextDiff::from_lines(&texts[from][..], &texts[to][..]);
        let changes = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        changes.map(|op| op.old_range().len() + op.new_range().len()).sum()
    };
    Ok(texts.iter().all(|text| is_text(text)) && edits(0, 1) + edits(1, 2) == edits(0, 2))
}
