//! A file or directory as a tar stream, for either end of a copy.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use futures::{StreamExt, TryStreamExt};
use sandbar_core::{ByteStream, Context, ErrorKind, OsText, Result};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::tunnel::stream_of;

/// Packs what `path` leads to. Links below it stay links; sockets and devices are left out.
pub fn pack(path: &Path) -> Result<ByteStream> {
    let shown = OsText::from(path);
    let source = path.canonicalize().context(|| format!("cannot read {shown}"))?;
    let name = PathBuf::from(path.file_name().or(source.file_name()).unwrap_or("root".as_ref()));
    let (writer, reader) = tokio::io::duplex(256 << 10);
    let writer = SyncIoBridge::new(writer);
    let packing = tokio::task::spawn_blocking(move || {
        let mut archive = tar::Builder::new(io::BufWriter::with_capacity(64 << 10, writer));
        archive.follow_symlinks(false);
        for entry in walkdir::WalkDir::new(&source) {
            let entry = entry?;
            let kind = entry.file_type();
            if kind.is_file() || kind.is_dir() || kind.is_symlink() {
                let below = entry.path().components().skip(source.components().count());
                let name: PathBuf = name.components().chain(below).collect();
                archive.append_path_with_name(entry.path(), name)?;
            }
        }
        io::Write::flush(&mut archive.into_inner()?)
    });
    let outcome = futures::stream::once(async move {
        packing.await.map_err(io::Error::from).flatten().context(|| format!("cannot read {shown}"))
    });
    Ok(stream_of(reader).chain(outcome.map_ok(|()| bytes::Bytes::new())).boxed())
}

/// Puts the archive's one entry at `path`, or under `name` inside it if that is a directory, and
/// returns where. The archive is not trusted: nothing is written anywhere else.
pub async fn unpack(path: &Path, name: Option<OsText>, archive: ByteStream) -> Result<PathBuf> {
    let reader = SyncIoBridge::new(StreamReader::new(archive));
    let target = path.to_owned();
    let unpacking = tokio::task::spawn_blocking(move || unpack_from(reader, &target, name));
    (unpacking.await.map_err(io::Error::from).flatten())
        .context(|| format!("cannot copy to {}", OsText::from(path)))
}

fn unpack_from(reader: impl io::Read, path: &Path, name: Option<OsText>) -> io::Result<PathBuf> {
    let mut archive = tar::Archive::new(reader);
    let mut top: Option<PathBuf> = None;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let inside = entry.path()?.into_owned();
        let mut parts = inside.components();
        let plain = parts.clone().all(|part| matches!(part, Component::Normal(_)));
        let Some(first) = parts.next().filter(|_| plain) else {
            return Err(refused(&inside, "is not a plain relative path"));
        };
        let top = top.get_or_insert_with(|| match path.is_dir() {
            true => path.join(name.as_deref().unwrap_or(first.as_os_str())),
            false => path.to_owned(),
        });
        let mut target = top.clone();
        for part in parts {
            if !target.symlink_metadata()?.is_dir() {
                return Err(refused(&inside, "leads through a link"));
            }
            target.push(part);
        }
        match entry.header().entry_type() {
            tar::EntryType::Directory
                if target.symlink_metadata().is_ok_and(|old| old.is_dir()) => {}
            tar::EntryType::Directory => {
                // It must stay writable for the entries to come.
                let mode = entry.header().mode()? & 0o777 | 0o700;
                fs::create_dir(&target)?;
                fs::set_permissions(&target, fs::Permissions::from_mode(mode))?;
            }
            tar::EntryType::Regular | tar::EntryType::GNUSparse | tar::EntryType::Symlink => {
                entry.set_preserve_mtime(false);
                entry.unpack(&target).map_err(cause_of)?;
            }
            _ => return Err(refused(&inside, "is not a file, directory or link")),
        }
    }
    // An error at the sender's end arrives after the archive's own end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    top.ok_or_else(|| ErrorKind::Usage.error("the archive is empty").into())
}

/// The archive library's own message says only that it failed.
fn cause_of(error: io::Error) -> io::Error {
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    io::Error::new(error.kind(), causes.last().map(ToString::to_string).unwrap_or_default())
}

fn refused(entry: &Path, why: &str) -> io::Error {
    ErrorKind::Denied.error(format!("the archive's entry {} {why}", OsText::from(entry))).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_cannot_write_through_a_link_that_it_made() {
        let dir = tempfile::tempdir().unwrap();
        let outside = dir.path().join("outside");
        fs::create_dir(&outside).unwrap();
        let mut archive = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        header.set_entry_type(tar::EntryType::Symlink);
        archive.append_link(&mut header, "top", &outside).unwrap();
        header.set_entry_type(tar::EntryType::Regular);
        archive.append_data(&mut header, "top/planted", io::empty()).unwrap();

        let archive = archive.into_inner().unwrap();
        let error = unpack_from(&archive[..], &dir.path().join("copy"), None).unwrap_err();

        assert!(error.to_string().contains("leads through a link"), "{error}");
        assert!(!outside.join("planted").exists());
    }
}
