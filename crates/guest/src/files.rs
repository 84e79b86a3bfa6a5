//! Reads and writes files with a command's rights, and no more.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use futures::{StreamExt, stream};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use sandbar_api::{archive, tunnel};
use sandbar_core::{Action, ByteStream, Context, OsText, Result, Written, byte_stream};

use crate::{read_only::Fence, whole::Whole};

/// Up to this many bytes take less time on the guest's own thread than handing them to another.
pub const SMALL: u64 = 128 << 10;

/// A relative path starts from the workspace, or with `~` from the sandbox's home.
pub fn resolve(workspace: &Path, path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    in_home.map_or_else(|| workspace.join(path), |(rest, home)| home.join(rest))
}

pub fn read(workspace: &Path, path: &Path) -> Result<ByteStream> {
    let read = || {
        let file = open(&resolve(workspace, path), OFlags::RDONLY, Mode::empty())?;
        let mut first = Vec::with_capacity(file.metadata()?.len().min(SMALL) as usize + 1);
        let is_all = (&file).take(SMALL).read_to_end(&mut first)? < SMALL as usize;
        let rest = (!is_all).then(|| tunnel::stream_of(tokio::fs::File::from_std(file)));
        io::Result::Ok(byte_stream(first).chain(stream::iter(rest).flatten()).boxed())
    };
    read().context(|| format!("cannot read {}", OsText::from(path)))
}

/// Writes in place, so that links, hard links, the owner and the mode all stay. The file is not
/// touched until all of the content has come.
pub async fn write(
    workspace: &Path,
    action: &Action,
    path: &Path,
    content: ByteStream,
) -> Result<Written> {
    let whole = resolve(workspace, path);
    let write = async {
        let directory = whole.parent().filter(|_| !action.read_only);
        let content = Whole::gather(content, directory).await?;
        let file = if action.read_only {
            Fence::around(workspace)?.create(&whole)?
        } else {
            std::fs::create_dir_all(whole.parent().unwrap_or(workspace))?;
            open(&whole, OFlags::WRONLY | OFlags::CREATE, Mode::from_raw_mode(0o666))?
        };
        content.replace(file).await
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
