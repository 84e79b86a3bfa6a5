//! Cargo's `config.toml`: mirrors, flags and profiles, and no tokens.

use std::path::Path;

use toml::{Table, Value};

use super::{filter_toml, in_home, write};
use crate::{
    Base, Content, caches::cargo_home, draft::Draft, programs::INSTALL_PREFIX, variables::show_data,
};

const SOURCES: &[&str] = &[
    "alias.*",
    "http.timeout",
    "net.retry",
    "registries.*.index",
    "registries.*.protocol",
    "registry.default",
    "source.*.registry",
    "source.*.replace-with",
];

/// These name the host's files and programs. A wrapper such as sccache is left out: it builds the
/// same bytes, but with a server and a cache that are the host's.
const BUILDS: &[&str] = &[
    "build.incremental",
    "build.jobs",
    "build.rustdocflags",
    "build.rustflags",
    "build.target",
    "http.cainfo",
    "net.git-fetch-with-cli",
    "profile.*",
    "resolver.*",
    "source.*.directory",
    "source.*.local-registry",
    "target.*.linker",
    "target.*.runner",
    "target.*.rustflags",
    "unstable.*",
];

pub(super) fn add(draft: &mut Draft) {
    let borrowed = draft.base == Base::Host;
    let allowed = [SOURCES, if borrowed { BUILDS } else { &[] }].concat();
    let read = |draft: &Draft, directory: &Path| {
        let text =
            ["config", "config.toml"].iter().find_map(|n| draft.bounds.read(&directory.join(n)));
        text.map(|text| filter_toml(&text, &allowed)).unwrap_or_default()
    };

    let outside = draft.host.path("CARGO_HOME").or_else(|| in_home(draft, ".cargo"));
    let mut config = outside.as_ref().map(|path| read(draft, path)).unwrap_or_default();
    if borrowed {
        let sources = config.get("source").and_then(Value::as_table).into_iter().flatten();
        let named = sources
            .flat_map(|(_, source)| ["directory", "local-registry"].map(|key| source.get(key)));
        let certificates = config.get("http").and_then(|http| http.get("cainfo"));
        for path in named.chain([certificates]).flatten().filter_map(Value::as_str) {
            show_data(draft, Path::new(path));
        }
        // The host's `bin` is read-only, so `cargo install` needs another.
        if outside.is_some_and(|path| path.join("bin").exists()) {
            let root = draft.home.join(INSTALL_PREFIX).to_string_lossy().into_owned();
            config
                .insert("install".into(), Table::from_iter([("root".into(), root.into())]).into());
        }
    }
    write(draft, cargo_home(draft).join("config.toml"), config.to_string());

    // Cargo also reads the settings of each directory above the project.
    for directory in draft.launch.workspace.root.ancestors().skip(1).filter(|_| borrowed) {
        let directory = directory.join(".cargo");
        let config = read(draft, &directory);
        if !config.is_empty() {
            draft.put(directory.join("config.toml"), Content::Text(config.to_string()));
        }
    }
}
