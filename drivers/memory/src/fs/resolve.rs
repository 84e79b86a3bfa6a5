//! From a path as a command gives it to a place in the volume.

use std::{io, os::unix::ffi::OsStrExt, path::Path};

use sandbar_core::TreePath;

use super::{Fault, Kind, Node, volume::Volume};

const MAX_LINKS: usize = 40;
const MAX_NAME: usize = 255;
const MAX_PATH: usize = 4096;

/// Commands own every file, so these bits decide.
pub const READ: u32 = 0o400;
pub const WRITE: u32 = 0o200;
const ENTER: u32 = 0o100;

pub fn existing<'a>(volume: &'a mut Volume, path: &TreePath) -> io::Result<&'a Node> {
    volume.get(path)?.ok_or_else(|| Fault::Missing.into())
}

pub fn allow(node: &Node, right: u32) -> io::Result<()> {
    if node.mode & right == 0 { Err(Fault::Denied.into()) } else { Ok(()) }
}

/// Walks a path as the kernel would. A link can lead only to another path of this volume.
pub fn resolve(volume: &mut Volume, path: &Path, follow: bool) -> io::Result<TreePath> {
    let names = |path: &[u8]| -> Vec<Vec<u8>> {
        path.rsplit(|&byte| byte == b'/').filter(|name| !name.is_empty()).map(Vec::from).collect()
    };
    let path = path.as_os_str().as_bytes();
    if path.is_empty() || path.contains(&0) {
        return Err(Fault::Missing.into());
    }
    let (mut ahead, mut here, mut links) = (names(path), TreePath::root(), 0);
    while let Some(name) = ahead.pop() {
        if name.len() > MAX_NAME || path.len().max(here.as_bytes().len()) > MAX_PATH {
            return Err(Fault::TooLong.into());
        }
        let next = match &name[..] {
            b"." => continue,
            b".." => here.parent().unwrap_or_default(),
            name => here.join(name),
        };
        let is_last = ahead.is_empty();
        match volume.get(&next)? {
            Some(Node { kind: Kind::Link(target), .. }) if follow || !is_last => {
                links += 1;
                if links > MAX_LINKS {
                    return Err(Fault::Loop.into());
                }
                if target.starts_with(b"/") {
                    here = TreePath::root();
                }
                ahead.extend(names(target));
                continue;
            }
            Some(node) if !node.is_directory() && (!is_last || path.ends_with(b"/")) => {
                return Err(Fault::NotDirectory.into());
            }
            Some(node) if !is_last => allow(node, ENTER)?,
            None if !is_last => return Err(Fault::Missing.into()),
            _ => {}
        }
        here = next;
    }
    Ok(here)
}
