//! The workspace, the sandbox's own directories, and what the user asked to see.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use sandbar_core::{Context, ErrorKind, Launch, OsText, Result};

use crate::{
    Base, Content,
    bounds::{Lost, is_real, read_small},
    draft::Draft,
    host::tidy,
    stage::cannot_make,
};

/// A driver makes these itself.
const KERNEL_DIRECTORIES: &[&str] = &["/proc", "/sys", "/dev"];

pub(crate) fn add(draft: &mut Draft) -> Result<()> {
    let launch = draft.launch;
    let git_dir = launch.workspace.git_dir.iter().map(OsText::as_path);
    for root in git_dir.chain([launch.workspace.root.as_path()]) {
        let Some(real) = launch.real(root) else { continue };
        if !is_real(&real) {
            let message = format!("{} is missing, or has become a link", OsText::from(real));
            return Err(ErrorKind::Sandbox.error(message).hint("put the directory back"));
        }
        draft.put(root, Content::Writable(real));
    }
    for path in launch.read_only.iter().cloned().chain(other_worktrees(launch)) {
        freeze(draft, &path);
    }

    draft.put_private(&draft.home.clone(), "home")?;
    let var_tmp = (draft.base == Base::Host).then_some(("/var/tmp", "var-tmp"));
    for (path, name) in [("/tmp", "tmp")].into_iter().chain(var_tmp) {
        draft.put_private(Path::new(path), name)?;
        fs::set_permissions(draft.state_dir.join(name), Permissions::from_mode(0o1777))
            .context(|| cannot_make(Path::new(path)))?;
    }
    launch.spec.mounts.iter().try_for_each(|path| mount(draft, path))
}

/// Makes a path in the workspace read-only, and says whether it is there with no link on the way.
fn freeze(draft: &mut Draft, inside: &Path) -> bool {
    let real = draft.launch.real(inside).filter(|real| is_real(real));
    real.map(|real| draft.put(inside, Content::ReadOnly(real))).is_some()
}

/// Git's records of the worktrees that the sandbox cannot see. It would take them for deleted.
fn other_worktrees(launch: &Launch) -> impl Iterator<Item = PathBuf> {
    let inside = launch.workspace.common_git_dir().join("worktrees");
    let records = launch.real(&inside).and_then(|real| fs::read_dir(real).ok());
    records.into_iter().flatten().flatten().filter_map(move |entry| {
        let (record, pointer) =
            (inside.join(entry.file_name()), read_small(&entry.path().join("gitdir"))?);
        let tree = tidy(&record.join(pointer.trim_end_matches(['\n', '\r'])));
        (!tree.starts_with(&launch.workspace.root) && tree.exists()).then_some(record)
    })
}

fn mount(draft: &mut Draft, path: &OsText) -> Result<()> {
    let refuse = |why: &str, hint: &str| {
        Err(ErrorKind::Usage.error(format!("cannot mount {path}: {why}")).hint(hint))
    };
    let found = match draft.bounds.find(path.as_path()) {
        Ok(found) => found,
        Err(Lost::Workspace(inside)) if freeze(draft, &inside) => return Ok(()),
        Err(Lost::Workspace(_)) => {
            let why = "it is in the workspace, where it is missing or a link that commands control";
            return refuse(why, "give --mount the path that it should lead to");
        }
        Err(Lost::Hidden) => {
            return refuse("it holds Sandbar's own data", "copy what you need out of it");
        }
        Err(Lost::Missing(cause)) => {
            return refuse(&cause.to_string(), "give --mount a file or directory that exists");
        }
    };
    let (real, home) = (found.real.as_path(), draft.bounds.home.as_deref());
    if ["/", "/tmp", "/var/tmp"].iter().any(|own| real == *own) || Some(real) == home {
        return refuse("the sandbox has its own", "mount what you need from inside it");
    }
    if KERNEL_DIRECTORIES.iter().any(|own| real.starts_with(own)) {
        return refuse("the sandbox has its own", "only ordinary files can be mounted");
    }
    match draft.base {
        Base::Host => draft.show(&found),
        Base::Image => draft.put(tidy(path.as_path()), Content::ReadOnly(found.real)),
    }
    Ok(())
}
