//! The workspace, the sandbox's own directories, and what the user asked to see.

use std::fs;

use sandbar_core::{Context, Result};

use crate::{Content, draft::Draft, scratch::Scratch, stage::cannot_make};

pub(crate) fn add(draft: &mut Draft) -> Result<()> {
    let launch = draft.launch;
    let git_dir = launch.workspace.git_dir.iter().map(|path| path.as_path());
    for root in git_dir.chain([launch.workspace.root.as_path()]) {
        draft.put(root, Content::Writable(root.to_owned()));
    }
    for (name, path) in [("home", draft.home.clone()), ("tmp", "/tmp".into())] {
        let source = launch.state_dir.join(name);
        let source = Scratch::open(&source).and_then(|_| fs::canonicalize(&source));
        draft.put(&path, Content::Writable(source.context(|| cannot_make(&path))?));
    }
    for path in &launch.spec.mounts {
        let source = fs::canonicalize(path.as_path()).context(|| format!("cannot mount {path}"))?;
        draft.put(path.as_path(), Content::ReadOnly(source));
    }
    Ok(())
}
