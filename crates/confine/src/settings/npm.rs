//! npm's `.npmrc`: registries and the way to install, and no tokens.

use std::{collections::BTreeMap, path::Path};

use super::{in_home, read_all, write};
use crate::{
    Base,
    draft::Draft,
    programs::{INSTALL_PREFIX, search_path},
    secrets::redact,
    variables::{listed, show_data},
};

const ALLOWED: &[&str] = &[
    "@*:registry",
    "audit",
    "before",
    "engine-strict",
    "fund",
    "ignore-scripts",
    "legacy-peer-deps",
    "min-release-age",
    "node-linker",
    "package-lock",
    "prefer-offline",
    "registry",
    "save-exact",
    "save-prefix",
    "strict-ssl",
    "update-notifier",
];

pub(super) fn add(draft: &mut Draft) {
    let node = search_path(draft).into_iter().map(|path| path.join("node")).find(|n| n.exists());
    let node = node.and_then(|node| draft.bounds.find(&node).ok());
    let global =
        node.as_ref().and_then(|node| Some(node.real.ancestors().nth(2)?.join("etc/npmrc")));
    let user = draft.host.path("NPM_CONFIG_USERCONFIG").or_else(|| in_home(draft, ".npmrc"));
    let files = read_all(draft, [Some("/etc/npmrc".into()), global, user]);

    let borrowed = draft.base == Base::Host;
    let mut settings = BTreeMap::new();
    for (key, value) in files.iter().flat_map(|text| text.lines()).filter_map(|l| l.split_once('='))
    {
        // What follows a value is a comment, which may be an old token.
        let (key, value) = (key.trim(), value.split(" ;").next().unwrap_or_default());
        let value = value.split(" #").next().unwrap_or_default().trim();
        if key == "cafile" && borrowed {
            show_data(draft, Path::new(value));
        } else if !listed(ALLOWED, key) {
            continue;
        }
        settings.insert(key, redact(value));
    }
    // Node's own directory is read-only, so `npm install --global` needs another.
    if node.is_some() && borrowed {
        settings.insert("prefix", format!("${{HOME}}/{INSTALL_PREFIX}"));
    }
    write(
        draft,
        ".npmrc",
        settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect(),
    );
}
