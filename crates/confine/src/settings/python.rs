//! pip's `pip.conf` and uv's `uv.toml`: indexes without their passwords.

use std::{collections::BTreeMap, path::Path};

use super::{filter_toml, in_config, in_home, read_all, write};
use crate::{Base, draft::Draft, secrets::redact, variables::show_data};

const PIP: &[&str] = &[
    "break-system-packages",
    "disable-pip-version-check",
    "extra-index-url",
    "index-url",
    "no-binary",
    "no-index",
    "only-binary",
    "prefer-binary",
    "require-virtualenv",
    "retries",
    "timeout",
    "trusted-host",
];
const PIP_PATHS: &[&str] = &["cert", "find-links"];

const UV: &[&str] = &[
    "exclude-newer",
    "extra-index-url",
    "index-strategy",
    "index-url",
    "index.default",
    "index.explicit",
    "index.format",
    "index.name",
    "index.url",
    "native-tls",
    "pip.extra-index-url",
    "pip.index-url",
    "python-downloads",
    "python-preference",
];

pub(super) fn add(draft: &mut Draft) {
    let files = [
        Some("/etc/xdg/pip/pip.conf".into()),
        Some("/etc/pip.conf".into()),
        in_home(draft, ".pip/pip.conf"),
        in_config(draft, "pip/pip.conf"),
        draft.host.path("VIRTUAL_ENV").map(|root| root.join("pip.conf")),
        draft.host.path("PIP_CONFIG_FILE"),
    ];
    let mut sections = Sections::new();
    read_all(draft, files).iter().for_each(|text| parse_ini(text, &mut sections));
    let mut pip = String::new();
    for (section, settings) in sections {
        pip += &format!("[{section}]\n");
        for (key, values) in settings {
            if PIP_PATHS.contains(&key.as_str()) && draft.base == Base::Host {
                values.iter().for_each(|value| show_data(draft, Path::new(value)));
            } else if !PIP.contains(&key.as_str()) {
                continue;
            }
            pip += &format!("{key} = {}\n", redact(&values.join("\n    ")));
        }
    }
    write(draft, ".pip/pip.conf", pip);

    let files = read_all(draft, [Some("/etc/uv/uv.toml".into()), in_config(draft, "uv/uv.toml")]);
    let uv: toml::Table = files.iter().flat_map(|text| filter_toml(text, UV)).collect();
    write(draft, ".config/uv/uv.toml", uv.to_string());
}

/// For each section and key, the lines of its value.
type Sections = BTreeMap<String, BTreeMap<String, Vec<String>>>;

/// Reads a file as Python's `configparser` does: a line indented past its key continues the value.
fn parse_ini(text: &str, sections: &mut Sections) {
    let (mut section, mut open) = (String::new(), None::<(String, usize)>);
    for line in text.lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((key, _)) = open.as_ref().filter(|(_, depth)| indent > *depth) {
            let values = sections.entry(section.clone()).or_default().entry(key.clone());
            values.or_default().push(line.into());
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            (section, open) = (name.into(), None);
        } else if let Some((key, value)) =
            line.split_once(['=', ':']).filter(|_| !section.is_empty())
        {
            let key = key.trim().to_lowercase().replace('_', "-");
            let settings = sections.entry(section.clone()).or_default();
            settings.insert(key.clone(), vec![value.trim().into()]);
            open = Some((key, indent));
        }
    }
}
