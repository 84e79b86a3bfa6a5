//! Keeps secrets out of what is borrowed: files beside a program, and tokens inside a URL.

use std::{
    collections::VecDeque,
    fs::{self, DirEntry, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
};

use crate::{draft::Draft, settings};

/// Settings that a toolchain keeps in its own directory, and that can hold a token.
const IN_INSTALLATIONS: &[&str] = &[
    ".condarc",
    ".env",
    ".npmrc",
    "conda-meta/state",
    "etc/gitconfig",
    "etc/npmrc",
    "gradle.properties",
    "pip.conf",
    "pipx_metadata.json",
    "pkgs/urls.txt",
];

/// How many entries of a directory, and of those in it, are looked at before a start.
const MAX_ENTRIES: usize = 1024;

/// Hides the settings of a toolchain that is shown whole.
pub(crate) fn hide_in_installation(draft: &mut Draft, root: &Path) {
    for name in IN_INSTALLATIONS {
        let path = root.join(name);
        if path.exists() {
            draft.hide(path);
        }
    }
    // Maven does not start if this is empty.
    let maven = root.join("conf/settings.xml");
    if let Some(text) = crate::bounds::read_small(&maven) {
        draft.cover(maven, settings::maven::without_secrets(&text));
    }
}

/// In a directory of the system, hides sockets and whatever not every user may read.
pub(crate) fn hide_private(draft: &mut Draft, directory: &Path) {
    hide_where(draft, directory, |_, found| !is_public(found));
}

/// In a directory that could hold anything, hides sockets and whatever looks like a secret.
/// Directories that there was no time to look into are hidden too.
pub(crate) fn hide_among_programs(draft: &mut Draft, directory: &Path) {
    let secret = |entry: &DirEntry, found: &Metadata| {
        let runs = found.is_file() && found.mode() & 0o111 != 0;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        !runs && (!is_public(found) || sounds_secret(&name))
    };
    for unseen in hide_where(draft, directory, secret) {
        draft.hide(unseen);
    }
}

/// Among a program's libraries, which may be many, hides sockets, keys and a project's own files.
pub(crate) fn hide_among_libraries(draft: &mut Draft, directory: &Path) {
    hide_where(draft, directory, |entry, _| {
        let name = entry.file_name();
        [".env", ".git", ".netrc", ".npmrc"].iter().any(|secret| name == *secret)
            || Path::new(&name).extension().is_some_and(|extension| extension == "key")
    });
}

/// Walks breadth first, and returns the directories that it did not get to.
fn hide_where(
    draft: &mut Draft,
    top: &Path,
    secret: impl Fn(&DirEntry, &Metadata) -> bool,
) -> VecDeque<std::path::PathBuf> {
    let (mut waiting, mut seen) = (VecDeque::from([top.to_owned()]), 0);
    while seen < MAX_ENTRIES
        && let Some(directory) = waiting.pop_front()
    {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            seen += 1;
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                continue;
            }
            let Ok(found) = entry.metadata() else { continue };
            if !(found.is_file() || found.is_dir()) || secret(&entry, &found) {
                draft.hide(entry.path());
            } else if found.is_dir() {
                waiting.push_back(entry.path());
            }
        }
    }
    waiting
}

/// The certificates in a PEM file, without any key that is there too.
pub(crate) fn certificates(file: &Path) -> Option<String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let text = crate::bounds::read_small(file)?;
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    let pem: String = bodies.map(|(body, _)| format!("{BEGIN}{body}{END}\n")).collect();
    Some(pem).filter(|pem| !pem.is_empty())
}

pub(crate) fn is_public(found: &Metadata) -> bool {
    found.mode() & 0o004 != 0
}

fn sounds_secret(name: &str) -> bool {
    [".", "id_"].iter().any(|start| name.starts_with(start))
        || [".env", ".key", ".p12", ".pem", ".pfx", "rc"].iter().any(|end| name.ends_with(end))
            && name != "src"
        || ["credential", "passw", "secret", "token"].iter().any(|word| name.contains(word))
}

/// Takes the credentials out of every URL in a setting: the user and password, the query, and any
/// part of the path that looks like a token, which is where some registries put theirs.
pub(crate) fn redact(value: &str) -> String {
    let mut parts = value.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // A password is often written unescaped, so anything before an `@` may belong to it.
        let word = part.split(char::is_whitespace).next().unwrap_or_default();
        let at = word.rfind('@').filter(|at| !word[..*at].ends_with('/'));
        let part = &part[at.map_or(0, |at| at + 1)..];
        let end = part.find(|c: char| c.is_whitespace() || ",|\"'".contains(c));
        let (url, after) = part.split_at(end.unwrap_or(part.len()));
        let mut segments = url.split(['?', '#']).next().unwrap_or_default().split('/');
        clean.extend(["://", segments.next().unwrap_or_default()]);
        for segment in segments {
            clean.extend(["/", if looks_random(segment) { "redacted" } else { segment }]);
        }
        clean.push_str(after);
    }
    clean
}

fn looks_random(segment: &str) -> bool {
    let mixed = |run: &str| {
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        run.len() >= 12 && (digits >= 2 || (4..run.len()).contains(&capitals))
    };
    segment.split(|c: char| !c.is_ascii_alphanumeric()).any(mixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_credentials_wherever_they_are() {
        for (given, clean) in [
            ("https://me:pw@a.test/simple", "https://a.test/simple"),
            ("https://me@corp.test:p/w,#?@a.test:8443/x/", "https://a.test:8443/x/"),
            ("sparse+https://tok@a.test/index/?key=1", "sparse+https://a.test/index/"),
            ("https://a.test/Xk3vT9qLm2Rw8ZbN/org/simple/", "https://a.test/redacted/org/simple/"),
            (
                "https://u:p@a.test,https://v:q@b.test|direct",
                "https://a.test,https://b.test|direct",
            ),
            ("http://u:p@a.test/x\n http://b.test/y", "http://a.test/x\n http://b.test/y"),
        ] {
            assert_eq!(redact(given), clean);
        }
    }

    #[test]
    fn a_setting_with_no_credentials_is_unchanged() {
        for value in [
            "",
            "-C target-cpu=native",
            "me@a.test",
            "https://a.test/artifactory/api/npm/npm-virtual-2024/@scope/",
            "file:///srv/wheels",
        ] {
            assert_eq!(redact(value), value);
        }
    }
}
