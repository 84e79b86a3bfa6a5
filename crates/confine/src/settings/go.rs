//! What `go env -w` has saved: proxies without their passwords, and flags.

use std::collections::BTreeMap;

use super::{in_config, read_all, write};
use crate::{draft::Draft, secrets::redact};

const ALLOWED: &[&str] = &[
    "CGO_ENABLED",
    "GOFLAGS",
    "GOINSECURE",
    "GONOPROXY",
    "GONOSUMDB",
    "GOPRIVATE",
    "GOPROXY",
    "GOSUMDB",
    "GOTOOLCHAIN",
];

pub(super) fn add(draft: &mut Draft) {
    let allowed = saved(draft).into_iter().filter(|(name, _)| ALLOWED.contains(&name.as_str()));
    let text = allowed.map(|(name, value)| format!("{name}={}\n", redact(&value))).collect();
    write(draft, ".config/go/env", text);
}

/// Every variable that the caller has saved.
pub(crate) fn saved(draft: &Draft) -> BTreeMap<String, String> {
    let files = read_all(draft, [draft.host.path("GOENV").or_else(|| in_config(draft, "go/env"))]);
    let lines = files.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once('='));
    lines.map(|(name, value)| (name.into(), value.into())).collect()
}
