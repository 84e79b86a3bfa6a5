//! Sends a rewrite to the far side as one compressed stream, and takes in what it displaced.

use std::io;

use futures::TryStreamExt;
use sandbar_core::{Applied, Content, Edit, Item, Notice, Reporter, Result};

use super::{
    Near,
    checks::{self, Allowance, broken},
    messages::{Batch, EDITS, Outbox, Outcome, PIECE, Pieces, Upload, in_turns, joined, weight},
};
use crate::wire::lost;

/// An upload of this many bytes shows its progress.
const SLOW: u64 = 2 << 20;

pub(super) fn apply(
    near: &Near,
    edits: &[Edit],
    content: &dyn Content,
    scratch: &str,
    serial: u64,
) -> Result<Applied> {
    let ((outbox, messages), client) = (Outbox::new(), near.client.clone());
    near.reports.begin_action();
    let exchange =
        near.runtime.spawn(async move { client.exchange(EDITS, in_turns(messages)).await });
    let last = Upload::Apply { scratch: scratch.into(), serial };
    let sent = send(edits, content, last, &outbox, &near.terms.reporter);
    let is_cut_off = outbox.close();
    let mut outcomes = match (near.runtime.block_on(exchange).map_err(lost)?, sent) {
        (Ok(outcomes), Ok(())) => outcomes,
        // A refusal says more than the failure to send that it caused.
        (Err(error), _) if is_cut_off => return Err(error),
        (_, Err(error)) | (Err(error), _) => return Err(error),
    };
    let mut next = || near.runtime.block_on(outcomes.try_next())?.ok_or_else(|| lost("no outcome"));
    let (allowance, mut displaced) = (Allowance::default(), 0..edits.len());
    loop {
        match next()? {
            Outcome::Displaced(edit) if edit < edits.len() && displaced.next().is_some() => {
                let mut file = joined(|| match next()? {
                    Outcome::Bytes(bytes) => allowance.spend(bytes.len()).map(|()| Some(bytes)),
                    Outcome::End => Ok(None),
                    _ => Err(broken("a displaced file has no end")),
                });
                content.keep(edit, &mut file)?;
                io::copy(&mut file, &mut io::sink())?;
            }
            Outcome::Applied(applied) if applied.moved.len() <= edits.len() => {
                let mut paths = applied.moved.iter().flat_map(|(from, to)| [from, to]);
                return paths.try_for_each(checks::path).map(|()| applied.clone());
            }
            _ => return Err(broken("it answered a rewrite out of turn")),
        }
    }
}

fn send(
    edits: &[Edit],
    content: &dyn Content,
    last: Upload,
    outbox: &Outbox<Vec<Upload>>,
    reporter: &Reporter,
) -> Result<()> {
    let size = |edit: &Edit| if let Some(Item::File { size, .. }) = edit.after { size } else { 0 };
    let (total, mut done) = (edits.iter().map(size).sum::<u64>(), 0);
    let mut advance = |bytes: u64| {
        done += bytes;
        if total >= SLOW && done % (PIECE as u64) < bytes {
            reporter.report(Notice::Progress {
                task: "uploading the workspace".into(),
                done,
                total,
            });
        }
    };
    let mut batch = Batch::new(|messages| outbox.send(messages));
    let sent = edits.iter().enumerate().try_for_each(|(index, edit)| {
        let weight = weight(&edit.path, &edit.before) + weight(&edit.path, &edit.after);
        batch.push(Upload::Edit(edit.clone()), weight)?;
        let mut file = Pieces(|bytes: serde_bytes::ByteBuf| {
            let length = bytes.len();
            advance(length as u64);
            batch.push(Upload::Bytes(bytes), length)
        });
        if size(edit) > 0 { content.write(index, &mut file) } else { Ok(()) }
    });
    if total >= SLOW {
        reporter.report(Notice::ProgressDone);
    }
    sent.and_then(|()| batch.push(last, 0)).and_then(|()| batch.flush())
}
