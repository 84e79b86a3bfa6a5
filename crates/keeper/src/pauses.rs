//! Finds the pauses in a running command's writes.

use std::time::Duration;

use sandbar_checkpoint::Outcome;
use sandbar_core::Result;
use tokio::time::Instant;

use crate::recording::Open;

/// How long writes must have stopped to count as a pause.
const PAUSE: Duration = Duration::from_secs(1);

/// When a command last wrote, and since when what it writes has gone unreviewed.
#[derive(Default)]
pub struct Writes {
    last: Option<Instant>,
    unreviewed_since: Option<Instant>,
}

impl Writes {
    /// Reviews what was written, and makes a step of it once the writing has paused.
    pub async fn look(&mut self, open: &Open, at_pauses: bool) -> Result<Outcome> {
        let is_writing = open.is_changing().await?;
        if is_writing {
            self.last = Some(Instant::now());
            self.unreviewed_since = self.unreviewed_since.or(self.last);
        }
        // A correction between two of git's own writes to its settings would lose one of them.
        if self.unreviewed_since.take_if(|since| !is_writing || since.elapsed() >= PAUSE).is_some()
        {
            open.review().await
        } else if self.last.take_if(|time| at_pauses && time.elapsed() >= PAUSE).is_some() {
            open.step(None).await
        } else {
            Ok(Outcome::default())
        }
    }
}
