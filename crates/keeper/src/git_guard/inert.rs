//! The git settings that run nothing, and that everyday commands write.

use sandbar_core::TreePath;

use super::{config::Setting, pointers::Pointers};

/// Sections and their inert keys, with or without a subsection. `*` is every key.
const INERT: &[(&str, &str)] = &[
    ("advice", "*"),
    ("author", "name email"),
    ("branch", "merge rebase description vscode-merge-base gh-merge-base"),
    ("color", "*"),
    ("commit", "gpgsign verbose cleanup"),
    ("committer", "name email"),
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks \
         autocrlf eol safecrlf sparsecheckout sparsecheckoutcone quotepath abbrev whitespace \
         commitgraph untrackedcache compression longpaths commentchar preloadindex excludesfile",
    ),
    ("diff", "algorithm renames renamelimit colormoved submodule"),
    ("extensions", "objectformat refstorage worktreeconfig relativeworktrees"),
    ("feature", "*"),
    ("fetch", "prune prunetags recursesubmodules"),
    ("gc", "auto autodetach"),
    ("http", "postbuffer version lowspeedlimit lowspeedtime"),
    ("index", "*"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion access locksverify"),
    ("log", "date decorate follow"),
    ("maintenance", "auto"),
    ("merge", "ff conflictstyle renamelimit"),
    ("pack", "*"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote followtags"),
    ("rebase", "autostash autosquash updaterefs"),
    (
        "remote",
        "fetch push tagopt prune mirror promisor partialclonefilter skipdefaultupdate gh-resolved",
    ),
    ("rerere", "enabled autoupdate"),
    ("status", "*"),
    ("submodule", "active branch ignore shallow recurse"),
    ("tag", "gpgsign sort"),
    ("uploadpack", "allowfilter"),
    ("user", "name email useconfigonly"),
];

pub fn is_inert(setting: &Setting, repository: &TreePath, pointers: &Pointers<'_>) -> bool {
    // Quotes, escapes and comments would make the value other than it looks.
    let value = Some(setting.value.as_str()).filter(|value| !value.contains(['"', '\\', '#', ';']));
    match (setting.section.as_str(), setting.key.as_str()) {
        ("remote" | "submodule", "url")
        | ("remote", "pushurl" | "pushdefault")
        | ("branch", "remote" | "pushremote") => {
            value.is_some_and(|url| pointers.is_remote_safe(repository, url))
        }
        ("core", "fsmonitor") => value == Some("false"),
        // Another name for a git command. An option could name a program.
        ("alias", _) => value.is_some_and(|name| {
            name.starts_with(char::is_alphabetic)
                && name.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        }),
        ("commit", "template") | ("blame", "ignorerevsfile") => {
            value.is_some_and(|name| !name.contains(['/', '~']))
        }
        ("submodule", "update") => value.is_some_and(|how| !how.starts_with('!')),
        ("core", "worktree") => {
            value.is_some_and(|path| pointers.is_work_tree_safe(repository, path))
        }
        _ => is_listed(setting),
    }
}

/// Whether a setting is inert whatever its value.
pub fn is_listed(Setting { section, key, .. }: &Setting) -> bool {
    INERT.iter().any(|(inert, keys)| {
        inert == section && keys.split_whitespace().any(|inert| inert == key || inert == "*")
    })
}
