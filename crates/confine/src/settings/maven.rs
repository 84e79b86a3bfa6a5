//! Maven's `settings.xml`: mirrors and repositories, and no servers, proxies or properties.
//!
//! Maven uses a cached artifact only under the id of the mirror that it came from.

use std::path::Path;

use roxmltree::{Document, Node};

use super::{in_home, read_all, write};
use crate::{Base, Content, draft::Draft, secrets::redact};

const SYSTEM: &str = "/etc/maven/settings.xml";

/// An element is kept if it and all above it are named here.
const ALLOWED: &[&str] = &[
    "activation",
    "activeByDefault",
    "activeProfile",
    "activeProfiles",
    "blocked",
    "enabled",
    "id",
    "layout",
    "mirror",
    "mirrorOf",
    "mirrors",
    "offline",
    "pluginGroup",
    "pluginGroups",
    "pluginRepositories",
    "pluginRepository",
    "profile",
    "profiles",
    "releases",
    "repositories",
    "repository",
    "snapshots",
    "updatePolicy",
    "url",
];

pub(super) fn add(draft: &mut Draft) {
    if let Some(text) = read_all(draft, [in_home(draft, ".m2/settings.xml")]).pop() {
        write(draft, ".m2/settings.xml", without_secrets(&text));
    }
    if let Some(text) = draft.bounds.read(Path::new(SYSTEM)).filter(|_| draft.base == Base::Host) {
        draft.put(SYSTEM, Content::Text(without_secrets(&text)));
    }
}

pub(crate) fn without_secrets(text: &str) -> String {
    let inside = Document::parse(text).map(|document| content(document.root_element()));
    format!("<settings>{}</settings>\n", inside.unwrap_or_default())
}

fn content(element: Node) -> String {
    let children = element.children().filter_map(|child| match child.tag_name().name() {
        _ if child.is_text() => {
            Some(redact(child.text()?.trim()).replace('&', "&amp;").replace('<', "&lt;"))
        }
        name => ALLOWED.contains(&name).then(|| format!("<{name}>{}</{name}>", content(child))),
    });
    children.collect()
}
