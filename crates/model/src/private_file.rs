//! Writes a file that only its owner can read, all of it or none.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use sandbar_core::{Context, OsText, Result};

/// The file's directory, which is made if need be.
pub(crate) fn directory_of(file: &Path) -> Result<&Path> {
    let directory = file.parent().unwrap_or(file);
    (DirBuilder::new().recursive(true).mode(0o700).create(directory))
        .context(|| format!("cannot make {}", OsText::from(directory)))?;
    Ok(directory)
}

pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    let directory = directory_of(path)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().context(|| format!("cannot write {}", OsText::from(path)))
}
