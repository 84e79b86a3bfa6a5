//! The hooks and settings that the user has told git to take from among the project's own files.

use std::{collections::BTreeSet, fs, path::Path};

use sandbar_core::{TreePath, Workspace};

use super::{config, pointers::resolve};

/// The hooks that git runs on a developer's machine, as githooks(5) lists them.
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push \
    pre-receive update proc-receive post-receive post-update reference-transaction \
    push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change";

/// Looks at the workspace's own repository: `core.hooksPath`, includes, and hooks that are links.
pub fn find(workspace: &Workspace) -> BTreeSet<TreePath> {
    let git = workspace.common_git_dir();
    let file = Some(git.join("config"))
        .filter(|file| file.metadata().is_ok_and(|it| it.is_file() && it.len() < 1 << 20));
    let text = file.and_then(|file| fs::read(file).ok()).unwrap_or_default();
    let (mut paths, mut hooks) = (Vec::new(), git.join("hooks"));
    for setting in config::settings(&text).unwrap_or_default() {
        let value = Path::new(setting.value.trim_matches('"'));
        match (setting.section.as_str(), setting.key.as_str()) {
            ("include" | "includeif", "path") => paths.extend(resolve(&git, value)),
            ("core", "fsmonitor") => paths.extend(resolve(&workspace.root, value)),
            ("core", "hookspath") => {
                hooks = resolve(&workspace.root, value).unwrap_or(hooks);
                paths.extend(HOOKS.split_whitespace().map(|hook| hooks.join(hook)));
            }
            _ => {}
        }
    }
    let entries = fs::read_dir(&hooks).into_iter().flatten().flatten();
    let links = entries.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    paths.extend(
        links
            .map(|link| link.path())
            .chain([hooks.clone()])
            .filter_map(|link| link.canonicalize().ok())
            .flat_map(|target| {
                if target.is_dir() {
                    HOOKS.split_whitespace().map(|hook| target.join(hook)).collect()
                } else {
                    vec![target]
                }
            }),
    );
    paths.iter().filter_map(|path| workspace.relative(path)).filter(|path| !path.in_git()).collect()
}
