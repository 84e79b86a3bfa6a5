//! Every write to the store goes through here, so that tests can fail any one of them.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::Path,
};

use sandbar_core::{DiskWrite, Tripwire};

pub struct Disk(pub Tripwire);

impl Disk {
    /// Makes a private directory, and those above it, durably.
    pub fn make_directory(&self, path: &Path) -> io::Result<()> {
        self.make_passing_directory(path)?;
        self.sync_parent(path)
    }

    /// The same, but a power cut may take it until its parent is synced.
    pub fn make_passing_directory(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// Opens a file that is there to be locked, and makes it if need be.
    pub fn lock_file(&self, path: &Path) -> io::Result<File> {
        options().create(true).open(path)
    }

    pub fn create(&self, path: &Path) -> io::Result<File> {
        self.0.pass(DiskWrite::Write(path))?;
        options().create(true).truncate(true).open(path)
    }

    pub fn write(&self, file: &File, path: &Path, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.pass(DiskWrite::Write(path))?;
        file.write_all_at(bytes, offset)
    }

    pub fn truncate(&self, file: &File, path: &Path, length: u64) -> io::Result<()> {
        self.0.pass(DiskWrite::Write(path))?;
        file.set_len(length)
    }

    pub fn sync(&self, file: &File, path: &Path) -> io::Result<()> {
        self.0.pass(DiskWrite::Sync(path))?;
        file.sync_data()
    }

    pub fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.0.pass(DiskWrite::Sync(path))?;
        File::open(path)?.sync_all()
    }

    /// Gives a finished draft its lasting name, durably.
    pub fn publish(&self, file: &File, draft: &Path, path: &Path) -> io::Result<()> {
        self.sync(file, draft)?;
        self.0.pass(DiskWrite::Rename(path))?;
        fs::rename(draft, path)?;
        self.sync_parent(path)
    }

    /// Puts these bytes at `path`, all at once and durably.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = path.with_extension("tmp");
        let file = self.create(&draft)?;
        let done = self.write(&file, &draft, bytes, 0);
        done.and_then(|()| self.publish(&file, &draft, path))
            .inspect_err(|_| _ = self.remove(&draft))
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        self.0.pass(DiskWrite::Remove(path))?;
        fs::remove_file(path)
    }

    fn sync_parent(&self, path: &Path) -> io::Result<()> {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        self.sync_directory(parent.unwrap_or(Path::new(".")))
    }
}

pub fn options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).mode(0o600);
    options
}
