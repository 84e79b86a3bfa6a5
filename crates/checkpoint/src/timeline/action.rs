//! The brackets around an action.

use std::sync::{
    Mutex, TryLockError,
    atomic::{AtomicU64, Ordering},
};

use jiff::Timestamp;
use sandbar_core::{Action, ActionId, Ending, Result, SandboxId, Step, TreePath};

use super::{Recorder, Timeline, record::Occasion};
use crate::store::{Lease, Open, Record, locked};

/// What was recorded for an action since it last asked, by it or on its behalf.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Its steps, oldest first.
    pub steps: Vec<Step>,
    /// What to tell the user, such as what the review corrected.
    pub notes: Vec<String>,
}

/// An action that may be changing the workspace. Until it is finished, what changes is put down to
/// it. That holds even if it is dropped or its process dies, though once it has been polled, only for
/// what changed until then.
pub struct OpenAction {
    timeline: Timeline,
    id: ActionId,
    /// There is none once it has finished.
    lease: Mutex<Option<Lease>>,
    /// The number of the last entry that an [`Outcome`] has covered.
    told: AtomicU64,
    activity: AtomicU64,
}

impl Timeline {
    /// Opens an action. When this returns, the state before it is safely in the store.
    pub fn begin(&self, action: &Action, sandbox: &SandboxId) -> Result<OpenAction> {
        self.with(|recorder| {
            recorder.record_present()?;
            let archive = &mut recorder.archive;
            archive.sync()?;
            let lease = archive.take_lease()?;
            archive.append(Record::Open(Open {
                lease: lease.number,
                action: action.clone(),
                sandbox: sandbox.clone(),
                started: Timestamp::now(),
                shared: false,
            }))?;
            Ok(OpenAction {
                timeline: self.clone(),
                id: action.id.clone(),
                lease: Mutex::new(Some(lease)),
                told: archive.ledger().head().map_or(0, |head| head.number).into(),
                activity: recorder.view.activity.into(),
            })
        })
    }
}

impl OpenAction {
    /// Whether anything has changed since the last call. It reads no file, and waits for no lock.
    pub fn is_changing(&self) -> Result<bool> {
        let activity = self.glance(|recorder| recorder.view.activity)?;
        Ok(activity.is_none_or(|now| self.activity.swap(now, Ordering::Relaxed) != now))
    }

    /// Runs the review if something that concerns it has changed. That makes an entry only if it
    /// corrects something.
    pub fn review(&self) -> Result<Outcome> {
        if self.glance(|recorder| recorder.view.review_due)? == Some(false) {
            return Ok(Outcome::default());
        }
        self.record(Occasion { only_if_corrected: true, ..Occasion::default() })
    }

    /// Records what has changed so far, and stays open.
    pub fn step(&self, ending: Option<Ending>) -> Result<Outcome> {
        self.record(Occasion { ending, ..Occasion::default() })
    }

    /// Records what has changed, and closes the action. None of its processes may still run.
    pub fn finish(&self, ending: Option<Ending>) -> Result<Outcome> {
        self.record(Occasion { ending, is_over: true, ..Occasion::default() })
    }

    /// Closes an action that changed nothing but these paths.
    pub fn finish_paths(&self, paths: &[TreePath]) -> Result<Outcome> {
        self.record(Occasion { only: Some(paths), is_over: true, ..Occasion::default() })
    }

    /// Scans, unless the timeline is busy.
    fn glance<T>(&self, read: impl FnOnce(&Recorder) -> T) -> Result<Option<T>> {
        if let Ok(Some(lease)) = self.lease.try_lock().as_deref_mut() {
            lease.start_heartbeat();
        }
        let mut recorder = match self.timeline.0.try_lock() {
            Ok(recorder) if recorder.view.has_base() => recorder,
            Ok(_) | Err(TryLockError::WouldBlock | TryLockError::Poisoned(_)) => return Ok(None),
        };
        recorder.look(None)?;
        Ok(Some(read(&recorder)))
    }

    fn record(&self, occasion: Occasion<'_>) -> Result<Outcome> {
        let mut held = locked(&self.lease);
        let Some(lease) = held.as_ref().map(|lease| lease.number) else {
            return Ok(Outcome::default());
        };
        let outcome = self.timeline.with(|recorder| {
            recorder.record(&Occasion { lease: Some(lease), ..occasion })?;
            if occasion.is_over {
                recorder.archive.append(Record::Close(lease))?;
            }
            self.outcome(recorder)
        });
        // If that failed, whoever comes next records the changes, as after a crash.
        held.take_if(|_| occasion.is_over);
        outcome
    }

    fn outcome(&self, Recorder { archive, .. }: &Recorder) -> Result<Outcome> {
        let newest = archive.ledger().head().map_or(0, |head| head.number);
        let told = self.told.swap(newest, Ordering::Relaxed);
        let news = archive.entries().take(newest.saturating_sub(told) as usize);
        let mut outcome = Outcome::default();
        for entry in news.collect::<Result<Vec<_>>>()?.into_iter().rev() {
            if entry.number > told && entry.action.as_ref() == Some(&self.id) {
                outcome
                    .steps
                    .extend(entry.step.then(|| entry.to_step(&archive.objects)).transpose()?);
                outcome.notes.extend(entry.notes);
            }
        }
        Ok(outcome)
    }
}
