//! Copies: a timeline that starts from another's state, and whose work is merged back.
//!
//! A copy's *base* is the state of it that the workspace has already. The workspace's own timeline
//! holds that, in the very entry that applies or undoes, so no crash can part the two. Locks are
//! taken from the newest copy down to the workspace.

mod apply;
mod aside;
mod base;
mod frozen;
mod pack;
mod work;

use sandbar_core::{EntryKind, Result, WorkspaceId};

pub use self::pack::Packing;
use crate::{
    Timeline,
    state::{Directory, Mode},
    store::{Origin, Record, Stored},
    timeline::Recorder,
};

/// What a copy is taken from.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The timeline of a workspace, or of another copy.
    pub timeline: &'a Timeline,
    /// One of its checkpoints, in place of its present.
    pub checkpoint: Option<&'a str>,
}

impl Timeline {
    /// Gives a new copy its first entry. A copy of a copy has that one's base, and so its work too.
    /// With no source it is an empty directory.
    pub fn start_copy(&self, source: Option<Source<'_>>, packing: &Packing) -> Result<()> {
        self.with(|copy| {
            let Some(Source { timeline, checkpoint }) = source else {
                let (base, withheld) = (Directory::empty(Mode::DIRECTORY), Directory::NOTHING);
                return copy.begin_copy(Origin { workspace: None, base, withheld }, base, "empty");
            };
            timeline.with(|source| {
                let state = match checkpoint {
                    Some(checkpoint) => source.archive.find(checkpoint)?.after,
                    None => source.record_present()?,
                };
                let source = &mut source.archive;
                let origin = match source.ledger().origin.clone() {
                    Some(origin) => Origin { base: source.base()?, ..origin },
                    None => Origin {
                        workspace: Some(source.name.parse::<WorkspaceId>()?),
                        base: state,
                        withheld: Directory::NOTHING,
                    },
                };
                copy.archive.borrow_from(source)?;
                for path in state.uncaptured_paths(&source.objects)? {
                    let note = format!("no checkpoint holds {path}, so the copy lacks it");
                    copy.options.reporter.note(note);
                }
                let (origin, state) = packing.pack(&copy.archive.objects, origin, state)?;
                let label = match (&source.ledger().origin, checkpoint) {
                    (_, Some(checkpoint)) => format!("copied from {checkpoint}"),
                    (Some(_), None) => format!("forked from {}", source.name),
                    (None, None) => "copied from the workspace".into(),
                };
                copy.begin_copy(origin, state, &label)
            })
        })
    }
}

impl Recorder {
    fn begin_copy(&mut self, origin: Origin, state: Directory, label: &str) -> Result<()> {
        self.archive.append(Record::Origin(origin.into()))?;
        // Counting the files would take a walk through all of them, and they are no change.
        let entry = Stored::new(EntryKind::Outside, label.into(), None, state);
        self.archive.append(Record::Entry(Stored { number: 1, ..entry }.into()))
    }
}
