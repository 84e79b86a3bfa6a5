//! The virtual files as a search reads them.

use std::{
    ffi::OsString,
    io::{self, Read},
    path::Path,
};

use sandbar_workspace::search;

use super::{Kind, Node, View};

impl search::Files for View {
    fn kind(&self, path: &Path) -> io::Result<search::Kind> {
        self.stat(path, true).map(|node| kind(&node))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, search::Kind)>> {
        Ok(self.list(directory)?.into_iter().map(|(name, node)| (name, kind(&node))).collect())
    }

    fn open(&self, file: &Path) -> io::Result<Box<dyn Read + '_>> {
        self.open(file)
    }
}

fn kind(node: &Node) -> search::Kind {
    match node.kind {
        Kind::File(_) => search::Kind::File,
        Kind::Directory(_) => search::Kind::Directory,
        _ => search::Kind::Other,
    }
}
