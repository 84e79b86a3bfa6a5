//! The guest's own writes for a read-only action.

use std::{fs::File, io, path::Path};

use rustix::{
    fs::{self, CWD, Mode, OFlags},
    io::Errno,
};
use sandbar_api::archive::{Destination, Disk};
use sandbar_core::ErrorKind;

use super::fence::{Entry, Fence, Place, by_number};

impl Fence {
    /// Opens a file for writing, and makes the directories above it.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let missing: Vec<_> = path.ancestors().skip(1).take_while(|it| !it.is_dir()).collect();
        for directory in missing.into_iter().rev() {
            let Entry { directory, name } =
                self.new_entry(Place(CWD, directory)).map_err(explain)?;
            fs::mkdirat(directory, name, Mode::from_raw_mode(0o777))?;
        }
        let (flags, mode) = (OFlags::WRONLY | OFlags::CREATE, Mode::from_raw_mode(0o666));
        let file = self.open(Place(CWD, path), flags, mode).map_err(explain)?.map(File::from);
        let is_regular = |file: &File| file.metadata().is_ok_and(|it| it.is_file());
        file.filter(is_regular).ok_or_else(|| io::Error::other("it is not a regular file"))
    }
}

impl Destination for Fence {
    fn is_directory(&self, path: &Path, follow: bool) -> bool {
        Disk.is_directory(path, follow)
    }

    fn make_directory(&self, path: &Path, mode: u32) -> io::Result<()> {
        let Entry { directory, name } = self.new_entry(Place(CWD, path)).map_err(explain)?;
        fs::mkdirat(&directory, &name, Mode::RWXU)?;
        let made = self.file(Place(std::os::fd::AsFd::as_fd(&directory), name.as_ref()), false)?;
        Ok(fs::chmod(by_number(&made), Mode::from_raw_mode(mode))?)
    }

    fn put(&self, path: &Path, entry: &mut tar::Entry<'_, impl io::Read>) -> io::Result<()> {
        let Entry { directory, name } = self.entry(Place(CWD, path)).map_err(explain)?;
        Disk.put(&by_number(&directory).join(name), entry)
    }
}

fn explain(cause: Errno) -> io::Error {
    match cause {
        Errno::ROFS => ErrorKind::Denied.error("it is read-only to this action").into(),
        cause => cause.into(),
    }
}
