//! Searches the sandbox's disk, off the guest's one thread.

use std::{
    ffi::OsString,
    fs::{self, FileType},
    io::{self, Read},
    path::Path,
};

use rustix::fs::{Mode, OFlags};
use sandbar_core::{Context, Hits, Result, Search};
use sandbar_workspace::search::{Files, Kind, Query};
use tokio_util::sync::CancellationToken;

use crate::files;

pub async fn search(workspace: &Path, search: &Search) -> Result<Hits> {
    let (workspace, search, disk) = (workspace.to_owned(), search.clone(), Disk::default());
    let _given_up_on_drop = disk.given_up.clone().drop_guard();
    let searching = tokio::task::spawn_blocking(move || {
        let start = files::resolve(&workspace, search.path.as_path());
        Query::new(&search)?.run(&disk, &workspace, &start.canonicalize().unwrap_or(start))
    });
    searching.await.context(|| "the search failed")?
}

#[derive(Default)]
struct Disk {
    /// Once nobody waits for the answer, nothing more can be read, so the search soon ends.
    given_up: CancellationToken,
}

impl Disk {
    fn check(&self) -> io::Result<()> {
        if self.given_up.is_cancelled() { Err(io::Error::other("given up")) } else { Ok(()) }
    }
}

impl Files for Disk {
    fn kind(&self, path: &Path) -> io::Result<Kind> {
        Ok(kind(path.metadata()?.file_type()))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        self.check()?;
        let entries = fs::read_dir(directory)?.flatten();
        Ok(entries.map(|it| (it.file_name(), it.file_type().map_or(Kind::Other, kind))).collect())
    }

    fn open(&self, file: &Path) -> io::Result<Box<dyn Read + '_>> {
        self.check()?;
        Ok(Box::new(files::open(file, OFlags::RDONLY, Mode::empty())?))
    }
}

fn kind(of: FileType) -> Kind {
    match of {
        _ if of.is_file() => Kind::File,
        _ if of.is_dir() => Kind::Directory,
        _ => Kind::Other,
    }
}
