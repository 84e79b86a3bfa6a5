//! Reads and writes files with a command's rights, and no more.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use sandbar_api::{archive, tunnel};
use sandbar_core::{Action, ByteStream, Context, OsText, Result, Written};

use crate::read_only::Fence;

/// A relative path starts from the workspace, or with `~` from the sandbox's home.
pub fn resolve(workspace: &Path, path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    in_home.map_or_else(|| workspace.join(path), |(rest, home)| home.join(rest))
}

pub fn read(workspace: &Path, path: &Path) -> Result<ByteStream> {
    let file = open(&resolve(workspace, path), OFlags::RDONLY, Mode::empty())
        .context(|| format!("cannot read {}", OsText::from(path)))?;
    Ok(tunnel::stream_of(tokio::fs::File::from_std(file)))
}

/// Writes in place, so that links, hard links and the mode all stay.
pub async fn write(
    workspace: &Path,
    action: &Action,
    path: &Path,
    content: ByteStream,
) -> Result<Written> {
    let whole = resolve(workspace, path);
    let write = async {
        let file = if action.read_only {
            Fence::around(workspace)?.create(&whole)?
        } else {
            std::fs::create_dir_all(whole.parent().unwrap_or(workspace))?;
            open(&whole, OFlags::WRONLY | OFlags::CREATE, Mode::from_raw_mode(0o666))?
        };
        file.set_len(0)?;
        tunnel::pour(content, tokio::fs::File::from_std(file)).await
    };
    write.await.context(|| format!("cannot write {}", OsText::from(path)))?;
    Ok(written(workspace, whole))
}

pub async fn unpack(
    workspace: &Path,
    action: &Action,
    path: &Path,
    content: ByteStream,
) -> Result<Written> {
    let path = resolve(workspace, path);
    let path = if action.read_only {
        archive::unpack_in(Fence::around(workspace)?, &path, None, content).await?
    } else {
        archive::unpack(&path, None, content).await?
    };
    Ok(written(workspace, path))
}

fn written(workspace: &Path, path: PathBuf) -> Written {
    let path = path.canonicalize().unwrap_or(path);
    let path = path.strip_prefix(workspace).unwrap_or(&path).into();
    Written { path, step: None, notes: Vec::new() }
}

/// A FIFO would block, and the links in `/proc` lead to the guest's own descriptors.
pub fn open(path: &Path, flags: OFlags, mode: Mode) -> io::Result<File> {
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(openat2(CWD, path, flags, mode, ResolveFlags::NO_MAGICLINKS)?);
    match file.metadata()? {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(io::Error::other("it is a directory")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
