//! The near end of the stream of reports: it checks them, and holds them for the next scan.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::{Condvar, Mutex, MutexGuard};
use sandbar_core::{Error, ErrorKind, Result, ScanRequest, TreePath};
use tokio::sync::mpsc;

use super::{
    checks,
    messages::{Ask, REPORTS, Report, weight},
};
use crate::{
    Client,
    wire::{lost, tame},
};

pub struct Reports {
    asks: mpsc::UnboundedSender<Ask>,
    inbox: Arc<Inbox>,
}

#[derive(Default)]
struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The reports of whole scans, and of one that is still arriving, each with their weight.
    whole: (Vec<Report>, u64),
    partial: (Vec<Report>, u64),
    begun: u64,
    quiet_after: Option<u64>,
    asked: u64,
    answered: u64,
    token: Option<Vec<u8>>,
    /// Why a scan failed. It holds until the tree starts over.
    failure: Option<Error>,
    /// Why no more reports will come.
    ending: Option<Error>,
}

/// Wakes those who wait, even if the task that follows the reports is just dropped.
struct Following(Arc<Inbox>);

impl Drop for Following {
    fn drop(&mut self) {
        self.0.state.lock().ending.get_or_insert_with(|| lost("the reports ended"));
        self.0.changed.notify_all();
    }
}

impl Reports {
    pub fn follow(client: Client) -> Self {
        let ((asks, mut asked), inbox) = (mpsc::unbounded_channel(), Arc::<Inbox>::default());
        let following = Following(inbox.clone());
        tokio::spawn(async move {
            let inbox = &following.0;
            let follow = async {
                let asked = stream::poll_fn(move |cx| asked.poll_recv(cx)).map(Ok).boxed();
                let mut reports = client.exchange(REPORTS, asked).await?;
                while let Some(report) = reports.try_next().await? {
                    let is_last = matches!(report, Report::Scanned { .. } | Report::Answered);
                    inbox.state.lock().take_in(report)?;
                    if is_last {
                        inbox.changed.notify_all();
                    }
                }
                Ok(())
            };
            let ending = follow.await.err();
            inbox.state.lock().ending = ending;
        });
        Self { asks, inbox }
    }

    /// From now on the workspace may change, until a report says that this action has ended.
    pub fn begin_action(&self) {
        self.inbox.state.lock().begun += 1;
    }

    /// Resumes or resets the tree, and returns the token of the state that it starts from.
    pub fn restart(&self, ask: Ask) -> Result<Option<Vec<u8>>> {
        Ok(self.ask(self.inbox.state.lock(), ask, |_| false)?.token.take())
    }

    /// The reports of all scans since the last call, the last of them as good as one made now.
    pub fn scan(&self, request: &ScanRequest, is_shared: bool) -> Result<Vec<Report>> {
        let is_plain = request.again.is_empty() && request.reconsider.is_empty() && !is_shared;
        let is_current = |state: &State| is_plain && state.quiet_after == Some(state.begun);
        let mut state = self.inbox.state.lock();
        if !is_current(&state) {
            state = self.ask(state, Ask::Scan(request.clone()), is_current)?;
        }
        state.failure.clone().map_or_else(|| Ok(std::mem::take(&mut state.whole).0), Err)
    }

    pub fn save(&self, token: Vec<u8>, serial: u64) {
        drop(self.asks.send(Ask::Save { token: token.into(), serial }));
    }

    /// Waits for the answer, or until a report that was on its way makes that needless.
    fn ask<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        ask: Ask,
        will_do: impl Fn(&State) -> bool,
    ) -> Result<MutexGuard<'a, State>> {
        state.asked += 1;
        drop(self.asks.send(ask));
        while state.answered < state.asked && !will_do(&state) {
            if let Some(error) = &state.ending {
                return Err(error.clone());
            }
            self.inbox.changed.wait(&mut state);
        }
        Ok(state)
    }
}

impl State {
    fn take_in(&mut self, mut report: Report) -> Result<()> {
        let path = |path: &TreePath| checks::path(path).map(|()| weight(path, &None));
        let weight: usize = match &mut report {
            Report::Found(found) => found
                .iter_mut()
                .map(|(path, item)| checks::entry(path, item).map(|()| weight(path, item)))
                .sum::<Result<_>>()?,
            Report::NewCaches(paths) | Report::Caches(paths) => {
                paths.iter().map(path).sum::<Result<_>>()?
            }
            Report::Files(files) => {
                files.iter().map(|(at, bytes)| Ok(path(at)? + bytes.len())).sum::<Result<_>>()?
            }
            Report::Scanned { .. } => 0,
            Report::Restarted(token) => {
                self.token = token.take().map(|token| token.into_vec());
                (self.whole, self.partial) = Default::default();
                (self.quiet_after, self.failure) = (None, None);
                return Ok(());
            }
            Report::Failed(why) => {
                (self.quiet_after, self.failure) = (None, Some(ErrorKind::Io.error(tame(why))));
                return Ok(());
            }
            Report::Answered => {
                self.answered += 1;
                return Ok(());
            }
        };
        self.partial.1 += (weight + size_of::<Report>()) as u64;
        if self.partial.1 + self.whole.1 > checks::MAX_LISTED {
            (self.whole, self.partial, self.quiet_after) = Default::default();
            return Err(checks::too_many_paths());
        }
        let end =
            if let Report::Scanned { quiet_after, .. } = report { Some(quiet_after) } else { None };
        self.partial.0.push(report);
        if let Some(quiet_after) = end {
            self.quiet_after = quiet_after;
            self.whole.0.append(&mut self.partial.0);
            self.whole.1 += std::mem::take(&mut self.partial.1);
        }
        Ok(())
    }
}
