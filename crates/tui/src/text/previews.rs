//! What a way back will change.

use sandbar_core::{Entry, Rewound};

use super::{BAD, BOLD, DIM, PLAIN, Row, changes, span, steps};
use crate::{Language, language::say};

const LISTED_STEPS: usize = 5;
const LISTED_FILES: usize = 1_000;

/// The steps, and then the files.
pub fn whole(plan: &Rewound, language: Language) -> Vec<Row> {
    let mut rows: Vec<_> =
        plan.targets.iter().take(LISTED_STEPS).map(|it| target(it, language)).collect();
    rows.extend(changes::list(
        &[],
        plan.targets.len().saturating_sub(LISTED_STEPS) as u64,
        0,
        language,
    ));
    rows.extend(files(plan, language));
    rows
}

pub fn target(entry: &Entry, language: Language) -> Row {
    Row::styled(steps::title(entry, language), BOLD)
        .after(span(format!("{:.8} ", entry.id), DIM))
        .clipped()
}

pub fn files(plan: &Rewound, language: Language) -> Vec<Row> {
    let (all, mut rows) = (plan.files.len() as u64, remarks(plan, language));
    let files = changes::files(all, language);
    rows.push(Row::styled(say!(language, "{files} will change", "将改动 {files}"), PLAIN));
    rows.extend(changes::list(&plan.files, all, LISTED_FILES, language));
    rows.extend(plan.git.then(|| changes::git(language)));
    rows
}

/// Whether two plans do the same. A job may add steps to those of an apply, and change no more files.
pub fn agree(a: &Rewound, b: &Rewound) -> bool {
    let oldest = |plan: &Rewound| plan.targets.last().map(|entry| entry.id.clone());
    (&a.files, &a.conflicts, a.git, oldest(a)) == (&b.files, &b.conflicts, b.git, oldest(b))
}

/// What stands above a preview that takes another's place.
pub fn outdated(language: Language) -> Vec<Row> {
    super::note(language.pick(
        "Files changed meanwhile, so nothing was done. Now it would be this:",
        "文件在此期间有变动，因此尚未执行。现在的改动如下：",
    ))
}

/// Conflicts and notes.
pub fn remarks(rewound: &Rewound, language: Language) -> Vec<Row> {
    let conflict = |path| Row::styled(say!(language, "conflict: {path}", "冲突：{path}"), BAD);
    rewound
        .conflicts
        .iter()
        .map(conflict)
        .chain(rewound.notes.iter().flat_map(|it| super::note(it)))
        .collect()
}
