//! The virtual files as the interpreter wants them.

use std::{
    borrow::Cow,
    ffi::OsStr,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use async_trait::async_trait;
use bashkit::{DirEntry, FileSystem, FileSystemExt, FileType, FsLimits, Metadata, Result};

use super::{
    Brake, depth,
    job::Job,
    stand_ins::{self, real_path},
    streams::Screen,
};
use crate::fs::{Data, Fault, Kind, Node, View};

pub struct Adapter {
    view: View,
    purpose: Purpose,
}

enum Purpose {
    Command(Arc<Brake>, Arc<Screen>),
    /// One text tool, which is shown stand-ins for what is not UTF-8.
    Text,
}

impl Adapter {
    pub(super) fn for_command(job: &Job) -> Self {
        Self {
            view: job.view.clone(),
            purpose: Purpose::Command(job.brake.clone(), job.screen.clone()),
        }
    }

    pub fn for_text(view: View) -> Self {
        Self { view, purpose: Purpose::Text }
    }

    /// The interpreter hands on output, and looks at the clock, only when it pauses. Nearly every
    /// program looks at a file before it prints, so pausing there keeps stdout and stderr in order.
    async fn pause(&self) {
        let Purpose::Command(brake, screen) = &self.purpose else { return };
        depth::check(brake, screen);
        loop {
            // It takes two turns, since the streams are served in rotation.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            if !screen.is_behind() {
                return;
            }
            screen.caught_up().await;
        }
    }

    fn real<'a>(&self, content: &'a [u8]) -> Cow<'a, [u8]> {
        match self.purpose {
            Purpose::Command(..) => content.into(),
            Purpose::Text => stand_ins::real(&String::from_utf8_lossy(content)).into(),
        }
    }
}

impl FileSystemExt for Adapter {
    fn limits(&self) -> FsLimits {
        let limit = self.view.files.quota.limit;
        FsLimits { max_file_size: limit, max_total_bytes: limit, ..FsLimits::unlimited() }
    }
}

#[async_trait]
impl FileSystem for Adapter {
    async fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        self.pause().await;
        let bytes = self.view.files.read(&self.view.data(&real_path(path))?)?;
        Ok(match self.purpose {
            Purpose::Command(..) => bytes,
            Purpose::Text => stand_ins::text(&bytes).into(),
        })
    }

    async fn write_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        let data = Data::of(&self.real(content), &self.view.files.quota)?;
        Ok(self.view.write(&real_path(path), data, 0o666)?)
    }

    async fn append_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        Ok(self.view.append(&real_path(path), &self.real(content))?)
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        let (path, mode) = (real_path(path), self.view.masked(0o777));
        Ok(match recursive {
            true => self.view.make_directories(&path),
            false => self.view.create(&path, Node::new(Kind::EMPTY_DIRECTORY, mode)),
        }?)
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        Ok(self.view.remove(&real_path(path), recursive)?)
    }

    /// The interpreter follows the last link itself.
    async fn stat(&self, path: &Path) -> Result<Metadata> {
        self.pause().await;
        Ok(describe(&self.view.stat(&real_path(path), false)?))
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        self.pause().await;
        let entries = self.view.list(&real_path(path))?.into_iter();
        let entry = |name: &OsStr, node| DirEntry {
            name: stand_ins::name(name),
            metadata: describe(&node),
        };
        Ok(entries.map(|(name, node)| entry(&name, node)).collect())
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.view.stat(&real_path(path), false).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        Ok(self.view.rename(&real_path(from), &real_path(to))?)
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        let from = real_path(from);
        let mode = self.view.stat(&from, true)?.mode & 0o777;
        Ok(self.view.write(&real_path(to), self.view.data(&from)?, mode)?)
    }

    async fn symlink(&self, target: &Path, link: &Path) -> Result<()> {
        let target = Kind::Link(real_path(target).into_os_string().into_vec());
        Ok(self.view.create(&real_path(link), Node::new(target, 0o777))?)
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        match self.view.stat(&real_path(path), false)?.kind {
            Kind::Link(target) => Ok(stand_ins::name(OsStr::from_bytes(&target)).into()),
            _ => Err(std::io::Error::from(Fault::Invalid).into()),
        }
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        Ok(self.view.set_mode(&real_path(path), mode)?)
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        Ok(self.view.set_modified(&real_path(path), time)?)
    }
}

fn describe(node: &Node) -> Metadata {
    let (file_type, size) = match &node.kind {
        Kind::File(data) => (FileType::File, data.size()),
        Kind::Directory(_) => (FileType::Directory, 0),
        Kind::Link(target) => (FileType::Symlink, target.len() as u64),
        Kind::Fifo => (FileType::Fifo, 0),
        Kind::Device(_) | Kind::Uncaptured => (FileType::File, 0),
    };
    Metadata { file_type, size, mode: node.mode, modified: node.modified, created: node.modified }
}
