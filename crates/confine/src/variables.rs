//! The variables that commands get: a list of the caller's, those that the user chose, and no more.

use std::{env, ffi::OsString, path::Path};

use sandbar_core::SandboxSpec;

use crate::{Base, Host, draft::Draft, secrets, system::Account};

/// These hold for any image too. A `*` stands for anything.
const EVERYWHERE: &[&str] = &[
    "CI",
    "COLORTERM",
    "NO_COLOR",
    "SOURCE_DATE_EPOCH",
    "TERM",
    "TZ",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "EMAIL",
    // Where packages come from.
    "CARGO_REGISTRIES_*_INDEX",
    "CARGO_REGISTRIES_*_PROTOCOL",
    "GONOPROXY",
    "GONOSUMDB",
    "GOPRIVATE",
    "GOPROXY",
    "GOSUMDB",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "PIP_DEFAULT_TIMEOUT",
    "PIP_DISABLE_PIP_VERSION_CHECK",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "PIP_NO_INDEX",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_NATIVE_TLS",
];

/// These choose among the host's locales and toolchains, or decide what those build.
const WITH_THE_HOSTS_PROGRAMS: &[&str] = &[
    "LANG",
    "LANGUAGE",
    "LC_*",
    "LOCALE_ARCHIVE",
    "SHELL",
    "ASDF_*_VERSION",
    "CONDA_DEFAULT_ENV",
    "NODE_ENV",
    "NODE_PATH",
    "PYENV_VERSION",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONPATH",
    "PYTHONUNBUFFERED",
    "RBENV_VERSION",
    "UV_PYTHON",
    "CARGO_BUILD_JOBS",
    "CARGO_BUILD_TARGET",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_*",
    "RUSTDOCFLAGS",
    "RUSTFLAGS",
    "RUSTUP_AUTO_INSTALL",
    "RUSTUP_TOOLCHAIN",
    "RUST_BACKTRACE",
    "CGO_ENABLED",
    "GOARCH",
    "GOFLAGS",
    "GOOS",
    "GOTOOLCHAIN",
    "AR",
    "CC",
    "CFLAGS",
    "CPPFLAGS",
    "CXX",
    "CXXFLAGS",
    "LDFLAGS",
];

/// These name certificates, packages or libraries of the host, which are shown with them.
const WITH_THEIR_PATHS: &[&str] = &[
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "PIP_FIND_LINKS",
    "UV_FIND_LINKS",
    "CPATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "PKG_CONFIG_PATH",
];

/// Of all those, what a sandbox for someone else gets: the locale, the toolchains and certificates.
const IMPERSONAL: &[&str] = &[
    "LANG",
    "LC_*",
    "LOCALE_ARCHIVE",
    "*_VERSION",
    "RUSTUP_TOOLCHAIN",
    "LD_LIBRARY_PATH",
    "*CERT_FILE",
    "*_CA_BUNDLE",
    "*_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_DIR",
];

pub(crate) fn add(draft: &mut Draft) {
    let impersonal = draft.launch.spec.impersonal;
    let (host, borrowed) = (draft.host, draft.base == Base::Host);
    for (name, value) in &host.env {
        let Some((name, text)) = name.to_str().zip(value.to_str()) else { continue };
        if impersonal && !listed(IMPERSONAL, name) {
            continue;
        }
        let with_path = borrowed && listed(WITH_THEIR_PATHS, name);
        if with_path {
            env::split_paths(value).for_each(|path| show_data(draft, &path));
        }
        if with_path
            || listed(EVERYWHERE, name)
            || borrowed && listed(WITH_THE_HOSTS_PROGRAMS, name)
        {
            draft.set(name, secrets::redact(text));
        }
    }
    if impersonal {
        // Git takes this if it is told of no other, and without one refuses to commit.
        draft.set("EMAIL", "sandbar@localhost");
    }
    draft.set("HOME", draft.home.clone());
    // The cache and the project are different mounts, so uv could only warn and then copy.
    draft.set("UV_LINK_MODE", "copy");
    if borrowed {
        let name = Account::of(host).name;
        draft.set("USER", &name);
        draft.set("LOGNAME", &name);
    }
    for (name, value) in chosen(&draft.launch.spec, host) {
        draft.set(name, value);
    }
}

/// The variables that `--env` names. One with no value takes the caller's, if there is one.
pub fn chosen(spec: &SandboxSpec, host: &Host) -> impl Iterator<Item = (OsString, OsString)> {
    spec.env.iter().filter_map(|(name, value)| {
        let value = value.as_ref().map(|value| &value.0).or_else(|| host.env.get(&name.0))?;
        Some((name.0.clone(), value.clone()))
    })
}

/// What a shell with no other programs gets: those, and the few of the caller's that bear on it.
pub fn for_a_shell(spec: &SandboxSpec, host: &Host) -> impl Iterator<Item = (OsString, OsString)> {
    let names = ["CI", "NO_COLOR", "TERM", "TZ"].into_iter().filter(|_| !spec.impersonal);
    names.filter_map(|name| Some((name.into(), host.var(name)?.into()))).chain(chosen(spec, host))
}

/// Whether `name` matches one of `patterns`, in which one `*` may stand for anything.
pub(crate) fn listed(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => *pattern == name,
    })
}

/// Shows the certificates, packages or libraries that one of the user's settings names.
pub(crate) fn show_data(draft: &mut Draft, path: &Path) {
    let Ok(found) = draft.bounds.find(path) else { return };
    if draft.base != Base::Host || path.is_relative() {
        return;
    }
    if draft.shows(&found.real) {
        draft.alias(&found);
    } else if let Some(text) = secrets::certificates(&found.real) {
        // A bundle is often kept with, or in the same file as, a private key.
        draft.put(&found.real, crate::Content::Text(text));
        draft.alias(&found);
    } else if found.real.is_dir() && draft.bounds.borrow(path).is_some() {
        secrets::hide_among_libraries(draft, &found.real);
        draft.show(&found);
    }
}
