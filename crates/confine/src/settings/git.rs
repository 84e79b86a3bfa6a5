//! Git's settings: who the user is and how they work, and nothing that signs in or signs.
//!
//! They are resolved here, on the host, because `includeIf` picks an email by the project's place.

use std::path::{Path, PathBuf};

use gix_config::{
    File, Source,
    file::{Metadata, includes, init},
    path::interpolate,
};

use super::{in_config, in_home, write};
use crate::{Base, bounds::read_small, draft::Draft, secrets::redact, variables::listed};

/// In lower case, as git compares them.
const ALLOWED: &[&str] = &[
    "advice.*",
    "author.*",
    "branch.autosetup*",
    "branch.sort",
    "color.*",
    "commit.cleanup",
    "commit.verbose",
    "committer.*",
    "core.abbrev",
    "core.autocrlf",
    "core.commentchar",
    "core.eol",
    "core.quotepath",
    "core.safecrlf",
    "core.whitespace",
    "diff.algorithm",
    "diff.renames",
    "fetch.prune",
    "init.defaultbranch",
    "log.date",
    "merge.conflictstyle",
    "merge.ff",
    "protocol.*.allow",
    "pull.*",
    "push.autosetupremote",
    "push.default",
    "push.followtags",
    "rebase.*",
    "rerere.*",
    "safe.*",
    "status.*",
    "tag.sort",
    "user.email",
    "user.name",
    "user.useconfigonly",
];

/// Without its filter, git would commit large files in the place of their pointers.
const WITH_THE_HOSTS_PROGRAMS: &[&str] = &["filter.lfs.*"];

pub(super) fn add(draft: &mut Draft) {
    let config = resolve(draft);
    let borrowed = draft.base == Base::Host;
    let mut text = String::new();
    let (mut ignore, mut attributes) =
        (in_config(draft, "git/ignore"), in_config(draft, "git/attributes"));
    // A file that a command could have written counts for nothing.
    let trusted = |path: &Path| draft.bounds.find(path).is_ok();
    for section in config.sections().filter(|s| s.meta().path.as_deref().is_some_and(trusted)) {
        let name = section.header().name().to_string().to_lowercase();
        let (prefix, header) = match section.header().subsection_name() {
            Some(sub) => (format!("{name}.{sub}"), format!("{name} {}", quote(&sub.to_string()))),
            None => (name.clone(), name),
        };
        let mut keys: Vec<_> = section.value_names().map(|key| key.to_lowercase()).collect();
        keys.sort();
        keys.dedup();
        let mut lines = String::new();
        for key in keys {
            let values = match section.value_implicit(&key) {
                Some(None) => vec!["true".into()],
                _ => section.values(&key),
            };
            for value in values.iter().map(ToString::to_string) {
                match format!("{prefix}.{key}").as_str() {
                    "core.excludesfile" => ignore = expand(draft, &value),
                    "core.attributesfile" => attributes = expand(draft, &value),
                    // An alias that runs a shell can have anything in it, a token too.
                    full if listed(ALLOWED, full)
                        || prefix == "alias"
                            && !value.starts_with('!')
                            && !value.starts_with('-')
                        || borrowed && listed(WITH_THE_HOSTS_PROGRAMS, full) =>
                    {
                        lines += &format!("\t{key} = {}\n", quote(&redact(&value)));
                    }
                    _ => {}
                }
            }
        }
        if !lines.is_empty() {
            text += &format!("[{header}]\n{lines}");
        }
    }
    write(draft, ".gitconfig", text);
    for (name, source) in [("ignore", ignore), ("attributes", attributes)] {
        let text = source.and_then(|path| draft.bounds.read(&path));
        write(draft, Path::new(".config/git").join(name), text.unwrap_or_default());
    }
}

/// The system's and the user's settings, with the includes that apply to the workspace.
fn resolve(draft: &Draft) -> File {
    let host = draft.host;
    let system = host.path("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into());
    let system = host.var("GIT_CONFIG_NOSYSTEM").is_none().then_some(system);
    let user = match host.path("GIT_CONFIG_GLOBAL") {
        Some(path) => [None, Some(path)],
        None => [in_config(draft, "git/config"), in_home(draft, ".gitconfig")],
    };
    let git_dir = git_dir(draft);
    let head = read_small(&git_dir.join("HEAD")).unwrap_or_default();
    let branch = head.trim_end().strip_prefix("ref: ").and_then(|name| name.try_into().ok());
    let home = host.path("HOME");
    let includes = includes::Options::follow(
        interpolate::Context { home_dir: home.as_deref(), ..Default::default() },
        includes::conditional::Context { git_dir: Some(&git_dir), branch_name: branch },
    );

    let parse = |path: Option<PathBuf>, text: String| {
        let meta = Metadata { path, ..Metadata::from(Source::User) };
        File::from_bytes_no_includes(text.as_bytes(), meta, Default::default()).ok()
    };
    let paths = [system].into_iter().chain(user).flatten();
    let files = paths.filter_map(|path| parse(Some(path.clone()), draft.bounds.read(&path)?));
    // An include can depend on the project's remotes. Nothing else of its settings is looked at.
    let common = draft.launch.workspace.git_dir.as_ref().map_or(&*git_dir, |path| path.as_path());
    let project = read_small(&common.join("config")).and_then(|text| parse(None, text));
    let remotes = project.iter().flat_map(|file| file.sections_by_name("remote")).flatten();
    let urls = remotes.flat_map(|remote| remote.values("url"));
    let urls = urls.map(|url| format!("[remote \"r\"]\nurl = {}\n", quote(&url.to_string())));

    let mut config = File::default();
    for file in files.chain(parse(None, urls.collect())) {
        let _ = config.append(file);
    }
    if let Err(error) = config.resolve_includes(init::Options { includes, ..Default::default() }) {
        tracing::debug!("cannot follow the includes in git's settings: {error}");
    }
    config
}

/// The directory that `includeIf "gitdir:…"` is matched against. It is only ever compared.
fn git_dir(draft: &Draft) -> PathBuf {
    let root = &draft.launch.origin;
    let pointer = read_small(&root.join(".git"));
    let linked = pointer.as_ref().and_then(|text| text.strip_prefix("gitdir: "));
    crate::host::tidy(&root.join(linked.map_or(".git", str::trim_end)))
}

fn expand(draft: &Draft, path: &str) -> Option<PathBuf> {
    match path.strip_prefix("~/") {
        Some(rest) => in_home(draft, rest),
        None => Some(PathBuf::from(path)).filter(|path| path.is_absolute()),
    }
}

fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
