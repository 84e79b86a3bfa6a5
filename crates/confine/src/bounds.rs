//! Which of the host's paths a plan may rely on, and which it may never show unasked.
//!
//! Commands write to the workspace, so a path that so much as passes through it could lead
//! anywhere at the next start. Every path that a plan borrows is found here, a link at a time.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::OsString,
    fs::{self, File},
    io::Read,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Component, Path, PathBuf},
};

use rustix::{fs::OFlags, io::Errno};
use sandbar_core::Launch;

use crate::{Host, host::tidy};

const MAX_LINKS: usize = 40;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Nothing in these is borrowed because a variable or a link happens to lead there.
const SEALED: &[&str] = &["/proc", "/sys", "/dev", "/run", "/etc", "/boot"];
const SEALED_IN_HOME: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".password-store",
    ".pki",
    ".mozilla",
    ".config/gcloud",
    ".config/gh",
    ".local/share/keyrings",
    ".local/state",
];

/// These hold a bit of everything. A part of one may be borrowed, but never the whole.
const MIXED: &[&str] = &["/tmp", "/var/tmp", "/var/lib", "/home", "/root", "/opt", "/srv", "/mnt"];
const MIXED_IN_HOME: &[&str] =
    &[".cache", ".cargo", ".gem", ".gradle", ".m2", ".npm", ".local/share/uv"];
const MIXED_VARIABLES: &[&str] = &[
    "CARGO_HOME",
    "GRADLE_USER_HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

/// Something on the host.
#[derive(Debug, PartialEq)]
pub(crate) struct Found {
    /// Its path, with no link in it.
    pub real: PathBuf,
    /// The other spellings that were met on the way there.
    pub aliases: Vec<PathBuf>,
}

/// Why a path leads to nothing that a plan may use.
#[derive(Debug, PartialEq)]
pub(crate) enum Lost {
    /// It enters the workspace, and this is where it would go from there.
    Workspace(PathBuf),
    /// It enters one of Sandbar's own directories.
    Hidden,
    Missing(Errno),
}

pub(crate) struct Bounds {
    /// The caller's home, with links resolved, if they have one outside the workspace.
    pub home: Option<PathBuf>,
    pub hidden: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    sealed: Vec<PathBuf>,
    mixed: Vec<PathBuf>,
    /// Most paths start alike, so each part is looked at once.
    links: RefCell<HashMap<OsString, Result<PathBuf, Errno>>>,
}

impl Bounds {
    pub fn new(launch: &Launch, host: &Host) -> Self {
        let git_dir = launch.workspace.git_dir.iter().map(|path| path.as_path().to_owned());
        let roots = git_dir.chain([launch.workspace.root.clone()]);
        let mut bounds = Self {
            home: None,
            hidden: Vec::new(),
            links: RefCell::default(),
            writable: roots.flat_map(|root| launch.real(&root).into_iter().chain([root])).collect(),
            sealed: SEALED.iter().map(PathBuf::from).collect(),
            mixed: MIXED.iter().map(PathBuf::from).collect(),
        };
        let real = |path: PathBuf| bounds.find(&path).map_or(path, |found| found.real);
        let home = host.path("HOME").and_then(|home| bounds.find(&home).ok());
        let home = home.map(|found| found.real).filter(|home| {
            home.parent().is_some() && home.is_dir() && !bounds.is_sealed(home) && home != "/tmp"
        });
        let in_home = |names: &'static [&str]| {
            home.iter().flat_map(move |home| names.iter().map(|name| home.join(name)))
        };
        let sealed = in_home(SEALED_IN_HOME).chain(host.path("XDG_RUNTIME_DIR"));
        let sealed: Vec<_> = sealed.flat_map(|path| [path.clone(), real(path)]).collect();
        let named = MIXED_VARIABLES.iter().filter_map(|name| host.path(name));
        let mixed: Vec<_> = in_home(MIXED_IN_HOME).chain(named).map(real).collect();
        let own = launch.hidden.iter().chain([&launch.state_dir, &launch.cache_dir]);
        let mut hidden: Vec<_> = own.cloned().map(real).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        bounds.hidden = hidden;
        bounds.sealed.extend(sealed);
        bounds.mixed.extend(mixed);
        Self { home, ..bounds }
    }

    /// Follows an absolute path to its end, unless a command could have had a say in that.
    pub fn find(&self, path: &Path) -> Result<Found, Lost> {
        let (mut path, mut aliases) = (path.to_owned(), Vec::new());
        for _ in 0..MAX_LINKS {
            match self.follow_first_link(&path)? {
                (real, false) => return Ok(Found { real, aliases }),
                (next, true) => aliases.push(tidy(&std::mem::replace(&mut path, next))),
            }
        }
        Err(Lost::Missing(Errno::LOOP))
    }

    /// The path with its first link replaced, and whether there was one.
    fn follow_first_link(&self, path: &Path) -> Result<(PathBuf, bool), Lost> {
        let (mut walked, mut rest) = (PathBuf::from("/"), path.components());
        while let Some(part) = rest.next() {
            match part {
                Component::Normal(name) => walked.push(name),
                Component::ParentDir => drop(walked.pop()),
                _ => continue,
            }
            let is_among = |paths: &[PathBuf]| paths.iter().any(|path| within(&walked, path));
            if is_among(&self.writable) {
                return Err(Lost::Workspace(walked.join(rest).components().collect()));
            }
            if is_among(&self.hidden) {
                return Err(Lost::Hidden);
            }
            match self.read_link(&walked) {
                Ok(target) => {
                    walked.pop();
                    return Ok((walked.join(target).join(rest).components().collect(), true));
                }
                Err(Errno::INVAL) => {}
                Err(errno) => return Err(Lost::Missing(errno)),
            }
        }
        Ok((walked, false))
    }

    fn read_link(&self, path: &Path) -> Result<PathBuf, Errno> {
        if let Some(known) = self.links.borrow().get(path.as_os_str()) {
            return known.clone();
        }
        let target = fs::read_link(path)
            .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::NOENT));
        self.links.borrow_mut().insert(path.into(), target.clone());
        target
    }

    /// Finds something that may be shown although the user did not ask for it.
    pub fn borrow(&self, path: &Path) -> Option<Found> {
        let found = self.find(path).ok().filter(|_| path.is_absolute())?;
        let mut never_whole = self.sealed.iter().chain(&self.mixed).chain(&self.writable);
        let too_wide = never_whole.any(|inner| within(inner, &found.real));
        (!too_wide && !self.is_sealed(&found.real)).then_some(found)
    }

    fn is_sealed(&self, real: &Path) -> bool {
        self.sealed.iter().any(|sealed| within(real, sealed))
    }

    /// Reads one of the user's settings files, unless a command could have written it.
    pub fn read(&self, path: &Path) -> Option<String> {
        read_small(&self.find(path).ok()?.real)
    }
}

/// Reads a small regular file as text. It follows no last link, and does not wait on a pipe.
pub(crate) fn read_small(path: &Path) -> Option<String> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let size = file.metadata().ok().filter(fs::Metadata::is_file)?.len();
    let mut bytes = Vec::with_capacity(size.min(MAX_SETTINGS_BYTES) as usize + 1);
    file.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// [`Path::starts_with`] for tidy, absolute paths, at a fraction of its cost.
pub(crate) fn within(path: &Path, directory: &Path) -> bool {
    let (path, directory) = (path.as_os_str().as_bytes(), directory.as_os_str().as_bytes());
    let rest = path.strip_prefix(directory.strip_suffix(b"/").unwrap_or(directory));
    rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}

/// Whether a path exists and has no link in it.
pub(crate) fn is_real(path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|real| real == path)
}
