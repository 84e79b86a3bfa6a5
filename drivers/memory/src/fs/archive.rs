//! The virtual files as either end of a tar archive.

use std::{
    ffi::OsStr,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
    time::UNIX_EPOCH,
};

use sandbar_api::archive::{Destination, Packer};
use sandbar_core::TreePath;
use tar::{EntryType, Header};

use super::{Held, Kind, Node, View};
use crate::quota::Charge;

impl View {
    /// Adds `source` under `name`, with all that it holds but a workspace that lies below it.
    pub fn pack(&self, archive: &mut Packer<'_>, source: &Path, name: &Path) -> io::Result<()> {
        let (top, all) =
            self.at(source, false, |volume, top| Ok((top.clone(), volume.walk(top)?)))?;
        let workspace = &self.files.workspace;
        let is_wanted =
            |path: &TreePath| top.starts_with(workspace) || !path.starts_with(workspace);
        for (path, node) in all.into_iter().filter(|(path, _)| is_wanted(path)) {
            let below = Path::new(OsStr::from_bytes(path.below(&top).unwrap_or_default()));
            let name: std::path::PathBuf = name.components().chain(below.components()).collect();
            let mut header = Header::new_gnu();
            header.set_mode(node.mode);
            header.set_size(0);
            header.set_mtime(node.modified.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs()));
            match node.kind {
                Kind::File(data) => {
                    header.set_size(data.size());
                    archive.append_data(&mut header, name, self.files.open(data)?)?;
                }
                Kind::Directory(_) => {
                    header.set_entry_type(EntryType::Directory);
                    archive.append_data(&mut header, name, io::empty())?;
                }
                Kind::Link(target) => {
                    header.set_entry_type(EntryType::Symlink);
                    archive.append_link(&mut header, name, OsStr::from_bytes(&target))?;
                }
                Kind::Device(_) | Kind::Fifo | Kind::Uncaptured => {}
            }
        }
        Ok(())
    }
}

impl Destination for View {
    fn is_directory(&self, path: &Path, follow: bool) -> bool {
        self.stat(path, follow).is_ok_and(|node| node.is_directory())
    }

    fn make_directory(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.create(path, Node::new(Kind::EMPTY_DIRECTORY, mode))
    }

    fn put(&self, path: &Path, entry: &mut tar::Entry<'_, impl Read>) -> io::Result<()> {
        let node =
            match entry.link_name_bytes().filter(|_| entry.header().entry_type().is_symlink()) {
                Some(target) => Node::new(Kind::Link(target.into()), 0o777),
                None => {
                    let mut held = Held::new(Charge::new(&self.files.quota));
                    if io::copy(entry, &mut held)? < entry.size() {
                        return Err(io::Error::other("the archive ends in the middle of a file"));
                    }
                    Node::new(Kind::File(held.into()), entry.header().mode()? & 0o777)
                }
            };
        self.replace(path, node)
    }
}
