//! The far side of an upload. Nothing changes until all of it has come.

use std::{
    fs::File,
    io::{BufWriter, Read, Write},
    ops::Range,
    os::unix::fs::FileExt,
};

use axum::{body::Body, extract::State};
use futures::{TryStreamExt, stream::BoxStream};
use sandbar_core::{Content, Context, Edit, ErrorKind, Item, Result};
use tokio::{runtime::Handle, task::spawn_blocking};

use super::{
    Host,
    checks::{self, Allowance, broken},
    messages::{Outbox, Outcome, PIECE, Pieces, Upload, weight},
    scans::With,
};
use crate::{Reply, frames, wire::lost};

/// An upload that has come whole.
struct Rewrite {
    edits: Vec<Edit>,
    /// Where each edit's bytes are in the spool.
    places: Vec<Range<u64>>,
    spool: File,
    scratch: String,
    serial: u64,
}

pub async fn receive(State(host): State<Host>, upload: Body) -> Reply<Body> {
    let (act, upload, far) = (host.begin(None), frames::from_body(upload), host.0.clone());
    let rewrite = spawn_blocking(move || {
        let spool = tempfile::tempfile_in(&far.spool).context(|| "cannot hold an upload")?;
        take_in(upload, spool)
    });
    let rewrite = rewrite.await.map_err(lost)??;
    let (outbox, outcomes) = Outbox::new();
    spawn_blocking(move || {
        let applied = rewrite.apply(&host, &outbox);
        Handle::current().block_on(act.end(With::Nothing));
        outbox.end(applied.and_then(|applied| outbox.send(applied)));
    });
    Ok(frames::to_body(outcomes))
}

fn take_in(mut upload: BoxStream<'_, Result<Vec<Upload>>>, spool: File) -> Result<Rewrite> {
    let (mut edits, mut places) = (Vec::new(), Vec::<Range<u64>>::new());
    let (allowance, mut listed, mut end) = (Allowance::default(), 0, 0);
    let mut writer = BufWriter::with_capacity(PIECE, spool);
    while let Some(messages) = Handle::current().block_on(upload.try_next())? {
        for message in messages {
            match message {
                Upload::Edit(mut edit) => {
                    checks::entry(&edit.path, &mut edit.before)?;
                    checks::entry(&edit.path, &mut edit.after)?;
                    listed += weight(&edit.path, &edit.after) + weight(&edit.path, &edit.before);
                    if listed as u64 > 2 * checks::MAX_LISTED {
                        return Err(checks::too_many_paths());
                    }
                    edits.push(edit);
                    places.push(end..end);
                }
                Upload::Bytes(bytes) => {
                    allowance.spend(bytes.len())?;
                    writer.write_all(&bytes).context(|| "cannot hold an upload")?;
                    end += bytes.len() as u64;
                    places.last_mut().ok_or_else(|| broken("bytes came before any edit"))?.end =
                        end;
                }
                Upload::Apply { scratch, serial } if !scratch.contains(['/', '\0']) => {
                    let spool = writer.into_inner().context(|| "cannot hold an upload")?;
                    return Ok(Rewrite { edits, places, spool, scratch, serial });
                }
                Upload::Apply { .. } => return Err(broken("its temporary names are paths")),
            }
        }
    }
    Err(lost("an upload broke off"))
}

impl Rewrite {
    fn apply(&self, host: &Host, outbox: &Outbox<Outcome>) -> Result<Outcome> {
        let mut scans = host.0.scans.write();
        // The tree would take what its last scan saw for safe in the store.
        if scans.serial != self.serial {
            return Err(ErrorKind::Conflict
                .error("the sandbox's files changed just now, so none was rewritten")
                .hint("try again"));
        }
        scans.tree.apply(&self.edits, &Supply(self, outbox), &self.scratch).map(Outcome::Applied)
    }
}

struct Supply<'a>(&'a Rewrite, &'a Outbox<Outcome>);

impl Content for Supply<'_> {
    fn write(&self, edit: usize, to: &mut dyn Write) -> Result<()> {
        let Range { mut start, end } = self.0.places[edit];
        let mut room = vec![0; PIECE.min((end - start) as usize)];
        while start < end {
            let piece = &mut room[..PIECE.min((end - start) as usize)];
            self.0.spool.read_exact_at(piece, start)?;
            to.write_all(piece)?;
            start += piece.len() as u64;
        }
        Ok(())
    }

    fn keep(&self, edit: usize, file: &mut dyn Read) -> Result<bool> {
        if self.0.edits[edit].before == Some(Item::Uncaptured) {
            return Ok(false);
        }
        self.1.send(Outcome::Displaced(edit))?;
        Pieces(|bytes| self.1.send(Outcome::Bytes(bytes))).copy(file, 64 << 10)?;
        self.1.send(Outcome::End).map(|()| true)
    }
}
