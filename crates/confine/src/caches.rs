//! Package caches. A sandbox reads the host's and writes to a layer of its own over each.

use std::path::{Path, PathBuf};

use sandbar_core::{Context, Result};

use crate::{
    Content, Lease,
    bounds::Lost,
    draft::Draft,
    layers,
    programs::{INSTALL_PREFIX, search_path},
    settings,
    stage::cannot_make,
};

struct Cache {
    /// Its place in a home. That is where a sandbox has it, wherever the host's is.
    path: &'static str,
    /// The variables that move it on the host, strongest first, each with the rest of the way.
    moved_by: &'static [(&'static str, &'static str)],
    /// With this program on `PATH`, a layer is kept even if the host has no such cache yet.
    program: Option<&'static str>,
}

const fn cache(path: &'static str, moved_by: &'static [(&'static str, &'static str)]) -> Cache {
    Cache { path, moved_by, program: None }
}

impl Cache {
    const fn of(self, program: &'static str) -> Self {
        Self { program: Some(program), ..self }
    }
}

const XDG: &str = "XDG_CACHE_HOME";

const CACHES: &[Cache] = &[
    cache(".cargo/registry", &[("CARGO_HOME", "registry")]).of("cargo"),
    cache(".cargo/git", &[("CARGO_HOME", "git")]).of("cargo"),
    cache(".cache/pip", &[("PIP_CACHE_DIR", ""), (XDG, "pip")]),
    cache(".cache/uv", &[("UV_CACHE_DIR", ""), (XDG, "uv")]).of("uv"),
    cache(".cache/pypoetry", &[("POETRY_CACHE_DIR", ""), (XDG, "pypoetry")]).of("poetry"),
    cache(".cache/pre-commit", &[("PRE_COMMIT_HOME", ""), (XDG, "pre-commit")]),
    cache(".npm/_cacache", &[("npm_config_cache", "_cacache"), ("NPM_CONFIG_CACHE", "_cacache")])
        .of("npm"),
    cache(".cache/node/corepack", &[("COREPACK_HOME", ""), (XDG, "node/corepack")]),
    cache(".cache/node-gyp", &[(XDG, "node-gyp")]),
    cache(".cache/yarn", &[("YARN_CACHE_FOLDER", ""), (XDG, "yarn")]),
    cache(".yarn/berry/cache", &[]),
    cache(".local/share/pnpm/store", &[("PNPM_HOME", "store"), ("XDG_DATA_HOME", "pnpm/store")]),
    cache(".bun/install/cache", &[("BUN_INSTALL", "install/cache")]),
    cache("go/pkg/mod", &[("GOMODCACHE", ""), ("GOPATH", "pkg/mod")]).of("go"),
    cache(".cache/go-build", &[("GOCACHE", ""), (XDG, "go-build")]).of("go"),
    cache(".m2/repository", &[]).of("mvn"),
    cache(".gradle/caches/modules-2", &[("GRADLE_USER_HOME", "caches/modules-2")]).of("gradle"),
    cache(".gradle/wrapper", &[("GRADLE_USER_HOME", "wrapper")]),
    cache(".cache/ccache", &[("CCACHE_DIR", ""), (XDG, "ccache")]),
];

pub(crate) fn add(draft: &mut Draft) -> Result<Lease> {
    let cache_dir = &draft.launch.cache_dir;
    let (slot, lease) = layers::claim(cache_dir).context(|| cannot_make(cache_dir))?;
    let cargo_home = place_cargo_home(draft)?;
    let (go, directories) = (settings::go::saved(draft), search_path(draft));
    // A cache holds whatever its owner has fetched, private packages too.
    for cache in if draft.launch.spec.impersonal { &[] } else { CACHES } {
        let path = match cache.path.strip_prefix(".cargo/") {
            Some(part) => cargo_home.join(part),
            None => draft.home.join(cache.path),
        };
        let moved = cache.moved_by.iter().find_map(|(name, rest)| {
            let value = draft.host.var(name).or_else(|| Some(go.get(*name)?.as_ref()))?;
            Some((name, value, std::env::split_paths(value).next()?.join(rest)))
        });
        let source = match moved {
            // A cache in the project is the project's own affair.
            Some((name, value, source))
                if source.is_relative()
                    || matches!(draft.bounds.find(&source), Err(Lost::Workspace(_))) =>
            {
                draft.set(name, value);
                continue;
            }
            Some((_, _, source)) => Some(source),
            None => draft.bounds.home.as_ref().map(|home| home.join(cache.path)),
        };
        let installed = |program| directories.iter().any(|path| path.join(program).exists());
        let lower = source.and_then(|source| directory_to_overlay(draft, &source));
        if lower.is_some() || cache.program.is_some_and(installed) {
            overlay(draft, &path, lower, &slot.join(cache.path.replace('/', "-")))?;
        }
    }

    // What is installed here belongs to the one sandbox.
    let prefix = Path::new(INSTALL_PREFIX);
    for (index, path) in
        [prefix.join("bin"), prefix.join("lib"), "go/bin".into()].iter().enumerate()
    {
        let path = draft.home.join(path);
        if let Some(lower) = directory_to_overlay(draft, &path) {
            overlay(draft, &path, Some(lower), &draft.state_dir.join(format!("layer-{index}")))?;
        }
    }
    Ok(lease)
}

fn directory_to_overlay(draft: &Draft, path: &Path) -> Option<PathBuf> {
    draft.bounds.borrow(path).map(|found| found.real).filter(|real| real.is_dir())
}

fn overlay(draft: &mut Draft, path: &Path, lower: Option<PathBuf>, layer: &Path) -> Result<()> {
    let content = match lower {
        Some(lower) => layers::over(lower, layer).map(Content::Cache),
        None => layers::alone(layer).map(Content::Writable),
    };
    draft.put(path, content.context(|| cannot_make(path))?);
    Ok(())
}

/// Cargo's home keeps the path that it has outside, or else every dependency would be built anew
/// on each change of sides. It is the sandbox's own all the same, since tokens are kept there.
fn place_cargo_home(draft: &mut Draft) -> Result<PathBuf> {
    let path = cargo_home(draft);
    if !path.starts_with(&draft.home) {
        draft.put_private(&path, "cargo")?;
    }
    if draft.host.var("CARGO_HOME").is_some() {
        draft.set("CARGO_HOME", &path);
    }
    Ok(path)
}

/// Cargo's home, as seen inside.
pub(crate) fn cargo_home(draft: &Draft) -> PathBuf {
    let moved = draft.host.path("CARGO_HOME").filter(|_| draft.base == crate::Base::Host);
    let found = moved.and_then(|path| draft.bounds.find(&path).ok());
    found.map_or_else(|| draft.home.join(".cargo"), |found| found.real)
}
