//! The far side of a download.

use std::io::{self, Read};

use axum::{body::Body, extract::State};
use futures::TryStreamExt;
use sandbar_core::{ErrorKind, Result, Tree};
use serde_bytes::ByteBuf;

use super::{
    Host, checks,
    messages::{Batch, Outbox, Part, Pieces, Wanted, in_turns},
};
use crate::{Reply, frames};

pub async fn send(State(host): State<Host>, wanted: Body) -> Reply<Body> {
    let wanted = frames::from_body::<Vec<Wanted>>(wanted).try_next().await?.unwrap_or_default();
    wanted.iter().try_for_each(|file| checks::path(&file.path))?;
    let (outbox, parts) = Outbox::new();
    tokio::task::spawn_blocking(move || {
        // Not behind a waiting scan: the near side may need this file to go on with another.
        let scans = host.0.scans.read_recursive();
        let mut batch = Batch::new(|parts| outbox.send(parts));
        let sent = wanted.iter().try_for_each(|file| {
            let last = read(scans.tree.as_ref(), file, |bytes| {
                let length = bytes.len();
                batch.push(Part::Bytes(bytes), length)
            })?;
            batch.push(last, 0)
        });
        outbox.end(sent.and_then(|()| batch.flush()));
    });
    Ok(frames::to_body(in_turns(parts)))
}

/// Hands on a file's bytes, if they are needed, and returns the last part of its answer.
fn read(tree: &dyn Tree, file: &Wanted, send: impl FnMut(ByteBuf) -> Result<()>) -> Result<Part> {
    if let Some(known) = file.known
        && let Ok(Some(mut reader)) = tree.open(&file.path)
    {
        let mut hasher = blake3::Hasher::new();
        io::copy(&mut reader, &mut hasher)?;
        if hasher.finalize() == known {
            return Ok(Part::AsKnown);
        }
    }
    match tree.open(&file.path) {
        Ok(Some(reader)) => {
            Pieces(send).copy(reader.take(file.size), file.size).map(|()| Part::End)
        }
        Ok(None) => Ok(Part::Absent),
        Err(error) if error.kind == ErrorKind::Denied => Ok(Part::Denied),
        Err(error) => Err(error),
    }
}
