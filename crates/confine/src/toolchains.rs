//! Where version managers keep their toolchains. Each is shown whole and read-only.

use std::{fs, path::Path};

use crate::{draft::Draft, secrets};

struct Toolchain {
    /// The variable that moves it, which commands get too.
    variable: &'static str,
    /// Where it is otherwise, from the home directory.
    default: Option<&'static str>,
    /// The part of it to show. The rest holds the tool's own settings.
    part: &'static str,
    /// The directory that holds one installation for each version.
    versions: Option<&'static str>,
}

const fn at(variable: &'static str, default: &'static str) -> Toolchain {
    Toolchain { variable, default: Some(default), part: "", versions: None }
}

const fn named(variable: &'static str) -> Toolchain {
    Toolchain { variable, default: None, part: "", versions: None }
}

const TOOLCHAINS: &[Toolchain] = &[
    at("RUSTUP_HOME", ".rustup"),
    Toolchain { versions: Some("versions"), ..at("PYENV_ROOT", ".pyenv") },
    at("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    named("VIRTUAL_ENV"),
    named("CONDA_PREFIX"),
    Toolchain { versions: Some("versions/node"), ..at("NVM_DIR", ".nvm") },
    Toolchain { versions: Some("tools/image/node"), ..at("VOLTA_HOME", ".volta") },
    at("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    named("GOROOT"),
    named("JAVA_HOME"),
    named("MAVEN_HOME"),
    named("ANDROID_HOME"),
    Toolchain {
        part: "candidates",
        versions: Some("candidates/maven"),
        ..at("SDKMAN_DIR", ".sdkman")
    },
    Toolchain { versions: Some("installs/nodejs"), ..at("ASDF_DATA_DIR", ".asdf") },
    Toolchain { versions: Some("installs/node"), ..at("MISE_DATA_DIR", ".local/share/mise") },
    at("RBENV_ROOT", ".rbenv"),
];

/// Files that choose a version for all that is beneath them.
const VERSION_FILES: &[&str] = &[
    ".node-version",
    ".nvmrc",
    ".python-version",
    ".ruby-version",
    ".tool-versions",
    "rust-toolchain",
    "rust-toolchain.toml",
];

pub(crate) fn add(draft: &mut Draft) {
    for toolchain in TOOLCHAINS {
        let default = || Some(draft.bounds.home.as_ref()?.join(toolchain.default?));
        let Some(root) = draft.host.path(toolchain.variable).or_else(default) else { continue };
        if let Some(value) = draft.host.var(toolchain.variable) {
            draft.set(toolchain.variable, value);
        }
        let Some(found) = draft.bounds.borrow(&root.join(toolchain.part)) else { continue };
        draft.show(&found);
        secrets::hide_in_installation(draft, &found.real);
        let versions = toolchain.versions.and_then(|name| draft.bounds.find(&root.join(name)).ok());
        if let Some(versions) = versions {
            add_versions(draft, &versions.real);
        }
    }

    let above = draft.launch.workspace.root.ancestors().skip(1);
    for directory in above.map(Path::to_owned).chain(draft.bounds.home.clone()) {
        for name in VERSION_FILES {
            let path = directory.join(name);
            // Not through a link: the directory may be another sandbox's workspace.
            if fs::symlink_metadata(&path).is_ok_and(|found| found.is_file())
                && let Some(found) = draft.bounds.borrow(&path)
            {
                draft.show(&found);
            }
        }
    }
}

fn add_versions(draft: &mut Draft, versions: &Path) {
    for entry in fs::read_dir(versions).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            secrets::hide_in_installation(draft, &entry.path());
        } else if let Some(found) = draft.bounds.borrow(&entry.path()) {
            crate::programs::show_installation(draft, &found);
        }
    }
}
