//! Which workspace a directory belongs to, and the register that gives each one a lasting id.
//!
//! The register holds a file `ID.json` for each workspace, and two links to it: one named after
//! the directory's inode and birth time, which follows a move, and one named after its path.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, symlink},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use sandbar_core::{Context, ErrorKind, OsText, Result, TreePath, Workspace, WorkspaceId};
use serde::{Deserialize, Serialize};

use crate::git_dir;

const MARKERS: [&str; 2] = [".sandbar", ".git"];

/// Says whether a command in a workspace made the file or directory at a path.
pub type MadeByCommand<'a> = &'a dyn Fn(&Workspace, &TreePath) -> Result<bool>;

/// The workspaces that a user has worked in.
pub struct Workspaces {
    data: PathBuf,
    register: PathBuf,
    home: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    workspace: Workspace,
    identity: Option<String>,
    /// Whether it has ever been seen with a marker.
    #[serde(default)]
    was_marked: bool,
}

impl Record {
    /// The very directory, if it is where it was last seen or has a new name beside that.
    fn directory(&self) -> Option<PathBuf> {
        let (last, own) = (&self.workspace.root, self.identity.as_ref()?);
        let is_it = |path: &PathBuf| identity(path).as_ref() == Some(own);
        Some(last.clone()).filter(is_it).or_else(|| {
            fs::read_dir(last.parent()?).ok()?.flatten().map(|sibling| sibling.path()).find(is_it)
        })
    }
}

impl Workspaces {
    /// The register in the user's data directory. `home` is the user's home directory.
    pub fn new(data: &Path, home: Option<&Path>) -> Self {
        let home = home.and_then(|home| fs::canonicalize(home).ok());
        Self { data: resolve_existing(data), register: data.join("workspaces"), home }
    }

    /// The workspace that `cwd` is in, which is registered if it is new.
    ///
    /// That is the nearest directory that holds a marker, or held one as a workspace, and else `cwd`
    /// itself. A marker that a command made inside a known workspace does not count.
    pub fn locate(&self, cwd: &Path, made_by_command: MadeByCommand<'_>) -> Result<Workspace> {
        let cannot_use = || format!("cannot work in {}", OsText::from(cwd));
        let cwd = fs::canonicalize(cwd).context(cannot_use)?;
        if !cwd.is_dir() {
            return Err(ErrorKind::Usage.error(format!("{}: not a directory", cannot_use())));
        }
        let mut markers = Vec::new();
        let mut known = None;
        for directory in cwd.ancestors().take_while(|directory| !self.is_too_wide(directory)) {
            let held = markers_in(directory);
            let is_root = |it: &Record| it.was_marked || !held.is_empty() || !markers.is_empty();
            known = self.look_up(directory)?.filter(is_root).map(|record| (directory, record));
            if known.is_some() {
                break;
            }
            markers.extend(held);
        }
        let outer = known.map(|(root, record)| self.update(root, Some(record))).transpose()?;
        for marker in &markers {
            let inside = outer.as_ref().and_then(|outer| Some((outer, outer.relative(marker)?)));
            if !inside.map_or(Ok(false), |(outer, path)| made_by_command(outer, &path))? {
                return self.update(marker.parent().unwrap_or(&cwd), None);
            }
        }
        outer.map_or_else(|| self.update(&cwd, self.look_up(&cwd)?), Ok)
    }

    /// The workspace with this id, where it was last seen or under a new name beside that.
    pub fn find(&self, id: &WorkspaceId) -> Result<Workspace> {
        let record = self.read(&self.file(id))?;
        let record =
            record.ok_or_else(|| ErrorKind::NotFound.error(format!("no workspace {id}")))?;
        let last = record.workspace.root.clone();
        let root = record.directory().unwrap_or(last.clone());
        // A link on the way could lead a sandbox to any directory.
        if !root.is_dir() || fs::canonicalize(&root).ok().as_ref() != Some(&root) {
            return Err(ErrorKind::NotFound
                .error(format!("the workspace {} is gone", OsText::from(last)))
                .hint("if it was moved, run `sandbar log` in its new place"));
        }
        self.update(&root, Some(record))
    }

    fn is_too_wide(&self, directory: &Path) -> bool {
        directory.parent().is_none()
            || self.home.as_ref().is_some_and(|home| home.starts_with(directory))
    }

    fn check(&self, workspace: &Workspace) -> Result<()> {
        let git_dir = workspace.git_dir.as_ref().map(OsText::as_path);
        for root in git_dir.into_iter().chain([workspace.root.as_path()]) {
            let (shown, data) = (OsText::from(root), OsText::from(&self.data));
            if self.is_too_wide(root) {
                return Err(ErrorKind::Usage
                    .error(format!(
                        "{shown} cannot be a workspace: commands could change all of your files"
                    ))
                    .hint("change to a project's directory, or name one with -C"));
            }
            if self.data.starts_with(root) || root.starts_with(self.data.join("store")) {
                return Err(ErrorKind::Usage
                    .error(format!("Sandbar's home {data} overlaps the workspace {shown}"))
                    .hint("set --home or SANDBAR_HOME to a directory outside the workspace"));
            }
        }
        Ok(())
    }

    fn look_up(&self, root: &Path) -> Result<Option<Record>> {
        if let Some(identity) = identity(root) {
            let record = self.read(&self.register.join(&identity))?;
            if let Some(record) = record.filter(|it| it.identity.as_ref() == Some(&identity)) {
                return Ok(Some(record));
            }
        }
        let record = self.read(&self.register.join(path_key(root)))?;
        Ok(record
            .filter(|it| it.workspace.root == root && it.directory().is_none_or(|it| it == root)))
    }

    /// Describes the workspace at `root` as it is now, and writes that down if it is news.
    fn update(&self, root: &Path, known: Option<Record>) -> Result<Workspace> {
        let describe = |known: Option<&Record>| {
            let identity = identity(root);
            // A command can break the links to the second root, and undo needs it to mend them.
            let pinned = known
                .filter(|known| known.identity == identity)
                .and_then(|known| known.workspace.git_dir.clone())
                .filter(|path| {
                    fs::canonicalize(path.as_path()).is_ok_and(|it| it == path.as_path())
                });
            let workspace = Workspace {
                id: known.map_or_else(WorkspaceId::random, |known| known.workspace.id.clone()),
                root: root.to_owned(),
                git_dir: git_dir::find(root).map(OsText::from).or(pinned),
            };
            let was_marked = known.is_some_and(|it| it.was_marked) || !markers_in(root).is_empty();
            self.check(&workspace).map(|()| Record { workspace, identity, was_marked })
        };
        let record = describe(known.as_ref())?;
        if Some(&record) == known.as_ref() {
            return Ok(record.workspace);
        }
        let failed =
            || format!("cannot register the workspace in {}", OsText::from(&self.register));
        let mut directories = DirBuilder::new();
        directories.recursive(true).mode(0o700).create(&self.register).context(failed)?;
        let register = File::open(&self.register).context(failed)?;
        register.lock().context(failed)?;
        // Another process may have been first.
        let record = describe(self.look_up(root)?.or(known).as_ref())?;
        self.write(&record).and_then(|()| register.sync_all()).context(failed)?;
        Ok(record.workspace)
    }

    fn write(&self, record: &Record) -> io::Result<()> {
        let (file, draft) = (self.file(&record.workspace.id), self.register.join("draft"));
        let _ = fs::remove_file(&draft);
        let mut new = File::create_new(&draft)?;
        new.write_all(&serde_json::to_vec(record)?)?;
        new.sync_data()?;
        fs::rename(&draft, &file)?;
        for key in record.identity.iter().chain([&path_key(&record.workspace.root)]) {
            symlink(file.file_name().unwrap_or_default(), &draft)?;
            fs::rename(&draft, self.register.join(key))?;
        }
        Ok(())
    }

    fn read(&self, file: &Path) -> Result<Option<Record>> {
        let shown = OsText::from(file);
        match fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => {
                let bytes = bytes.context(|| format!("cannot read {shown}"))?;
                serde_json::from_slice(&bytes).map(Some).map_err(|error| {
                    ErrorKind::Corrupt
                        .error(format!("{shown} is damaged: {error}"))
                        .hint("delete it to start a new history for this workspace")
                })
            }
        }
    }

    fn file(&self, id: &WorkspaceId) -> PathBuf {
        self.register.join(format!("{id}.json"))
    }
}

fn markers_in(directory: &Path) -> Vec<PathBuf> {
    let markers = MARKERS.iter().map(|marker| directory.join(marker));
    markers.filter(|marker| marker.symlink_metadata().is_ok()).collect()
}

/// Inodes are reused, so where no birth time is kept a directory has only its path.
fn identity(directory: &Path) -> Option<String> {
    let status = directory.symlink_metadata().ok()?;
    let born = status.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
    (born > 0).then(|| format!("inode-{}-{born}", status.ino()))
}

fn path_key(directory: &Path) -> String {
    format!("path-{:.32}", blake3::hash(directory.as_os_str().as_encoded_bytes()).to_hex())
}

/// Resolves the links in as much of a path as exists.
fn resolve_existing(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path
        .ancestors()
        .find_map(|above| Some(fs::canonicalize(above).ok()?.join(path.strip_prefix(above).ok()?)));
    resolved.unwrap_or(path)
}
