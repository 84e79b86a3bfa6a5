//! A file's new content, held until all of it has come, so that a write that breaks off does no harm.

use std::{
    fs::File,
    io::{self, Seek, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
};
use sandbar_api::tunnel;
use sandbar_core::{ByteStream, Result};

use crate::files::SMALL;

pub enum Whole {
    Small(Vec<Bytes>),
    /// In a file with no name.
    Large(File),
}

impl Whole {
    /// Much content waits in or above `directory` if it can, to be on the right disk.
    pub async fn gather(mut content: ByteStream, directory: Option<&Path>) -> Result<Self> {
        let (mut pieces, mut length) = (Vec::new(), 0);
        while length <= SMALL {
            let Some(piece) = content.try_next().await? else { return Ok(Self::Small(pieces)) };
            length += piece.len() as u64;
            pieces.push(piece);
        }
        let near = directory.and_then(|it| it.ancestors().find(|it| it.is_dir()));
        let near = near.and_then(|it| tempfile::tempfile_in(it).ok());
        let spool = near.map_or_else(tempfile::tempfile, Ok)?;
        let all = stream::iter(pieces).map(Ok).chain(content).boxed();
        tunnel::pour(all, tokio::fs::File::from_std(spool.try_clone()?)).await?;
        Ok(Self::Large(spool))
    }

    /// Makes this all that `file` holds. Once begun, it goes on even if the caller has gone.
    pub async fn replace(self, mut file: File) -> Result<()> {
        let is_small = matches!(self, Self::Small(_));
        let replace = move || {
            match self {
                Self::Small(pieces) => {
                    reserve(&file, pieces.iter().map(|it| it.len() as u64).sum())?;
                    pieces.iter().try_for_each(|piece| file.write_all(piece))?;
                }
                Self::Large(mut spool) => {
                    reserve(&file, spool.stream_position()?)?;
                    spool.rewind()?;
                    io::copy(&mut spool, &mut file)?;
                }
            }
            // Cut last: ext4 sends a file to the disk at once if it was emptied and written again.
            file.set_len((&file).stream_position()?)
        };
        if is_small {
            return Ok(replace()?);
        }
        Ok(tokio::task::spawn_blocking(replace).await.map_err(io::Error::from).flatten()?)
    }
}

/// Finds a full disk before the first old byte is overwritten, where the file system can tell.
fn reserve(file: &File, length: u64) -> io::Result<()> {
    let old = file.metadata()?;
    if old.len() == 0 || length <= old.blocks() * 512 {
        return Ok(());
    }
    match fallocate(file, FallocateFlags::KEEP_SIZE, 0, length) {
        Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => Err(full.into()),
        _ => Ok(()),
    }
}
