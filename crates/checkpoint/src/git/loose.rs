//! A repository's objects, as far as they can be known without reading its packs.

use std::collections::{HashMap, HashSet};

use gix_hash::ObjectId;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit as inflate;
use sandbar_core::{Result, TreePath};

use super::{Role, common_directory, index, place, refs};
use crate::{
    state::{Delta, Directory, Draft, MAX_IN_MEMORY, Scope, compare},
    store::Objects,
};

/// The largest tree or tag that is read.
const MAX_INFLATED: usize = 16 << 20;

/// Adds to a draft the objects of a repository that only `other` has.
pub fn add_missing(draft: &mut Draft<'_>, other: Directory, git_dir: &TreePath) -> Result<()> {
    let scope = Scope(["objects", "lfs"].map(|name| common_directory(git_dir).join(name)).into());
    for delta in compare(draft.objects, draft.base, other, &scope) {
        let Delta { path, old, new } = delta?;
        if old.is_none() && place(&path).is_some_and(|(_, role)| role == Role::Object) {
            draft.set(path, new);
        }
    }
    Ok(())
}

/// The files of blobs that were staged once and never committed. In any doubt there are none.
///
/// Git writes a tree loose when its blobs are, and packs them together, so no pack need be read.
pub fn dangling_blobs(
    objects: &Objects,
    state: Directory,
    git_dir: &TreePath,
) -> Result<Vec<TreePath>> {
    let Some(index) = index::read(objects, state, git_dir)? else { return Ok(Vec::new()) };
    let mut needed: HashSet<_> = index.entries().iter().map(|entry| entry.id).collect();
    needed.extend(
        refs::read(objects, state, git_dir)?.values().flat_map(|id| ObjectId::from_hex(id)),
    );
    let (mut blobs, scope) = (HashMap::new(), Scope(vec![git_dir.join("objects")]));
    for delta in compare(objects, Directory::NOTHING, state, &scope) {
        let Delta { path, new, .. } = delta?;
        let hex: Vec<_> = path.components().rev().take(2).collect();
        let id = ObjectId::from_hex(&[hex[1], hex[0]].concat()).ok();
        let file = new.and_then(|node| node.as_file()).filter(|file| file.size <= MAX_IN_MEMORY);
        let Some((id, file)) = id.zip(file) else { continue };
        let packed = file.read(objects)?;
        let kind = inflate(&packed, 64).unwrap_or_else(|cut| cut.output);
        if kind.starts_with(b"blob ") {
            blobs.insert(id, path);
        } else if !kind.starts_with(b"commit ") {
            let named = inflate(&packed, MAX_INFLATED).ok().and_then(|it| named_by(&it, id));
            let Some(named) = named else { return Ok(Vec::new()) };
            needed.extend(named);
        }
    }
    Ok(blobs.into_iter().filter(|(id, _)| !needed.contains(id)).map(|(_, path)| path).collect())
}

/// The objects that a tree or a tag names.
fn named_by(object: &[u8], own: ObjectId) -> Option<Vec<ObjectId>> {
    fn after_nul(bytes: &[u8]) -> Option<&[u8]> {
        Some(&bytes[bytes.iter().position(|&byte| byte == 0)? + 1..])
    }
    let (mut body, length) = (after_nul(object)?, own.as_bytes().len());
    if object.starts_with(b"tag ") {
        let hex = body.strip_prefix(b"object ")?.get(..2 * length)?;
        return Some(vec![ObjectId::from_hex(hex).ok()?]);
    }
    let mut named = Vec::new();
    while !body.is_empty() {
        let (id, rest) = after_nul(body)?.split_at_checked(length)?;
        named.push(ObjectId::try_from(id).ok()?);
        body = rest;
    }
    Some(named)
}
