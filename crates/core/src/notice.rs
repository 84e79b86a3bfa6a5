//! What Sandbar tells the user while it works. Only a front end prints.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// One thing to tell the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// Something to say once.
    Note(String),
    /// Slow work has come this far.
    Progress {
        /// What is being done, such as `pulling debian:12`.
        task: String,
        /// The bytes dealt with so far.
        done: u64,
        /// The bytes in all, as far as is known.
        total: u64,
    },
    /// That work has ended.
    ProgressDone,
}

/// Where notices go. The default drops them.
#[derive(Clone)]
pub struct Reporter(Arc<dyn Fn(Notice) + Send + Sync>);

impl Reporter {
    /// Hands each notice to `show`.
    pub fn new(show: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self(Arc::new(show))
    }

    /// Tells the user.
    pub fn report(&self, notice: Notice) {
        (self.0)(notice);
    }

    /// Reports a [`Notice::Note`].
    pub fn note(&self, note: impl fmt::Display) {
        self.report(Notice::Note(note.to_string()));
    }
}

impl Default for Reporter {
    fn default() -> Self {
        Self::new(drop)
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reporter")
    }
}
