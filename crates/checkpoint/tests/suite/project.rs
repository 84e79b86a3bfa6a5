//! A workspace and a store in a temporary directory, and the ways to act on them.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use sandbar_checkpoint::{
    Budget, OpenAction, Options, Outcome, Packing, Source, Store, Tenancy, Timeline,
};
use sandbar_core::{
    Action, DiffQuery, DiffRange, Ending, Entry, FileDiff, History, LogQuery, Notice, Reporter,
    Result, Rewind, RewindOptions, Rewound, SandboxId, Selection, Tripwire, Workspace,
};
use sandbar_workspace::Directory;
use tempfile::TempDir;

pub const TIMELINE: &str = "wks_test";
pub const COPY: &str = "sbx_test";
pub const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55";
/// Drops all that may be dropped, but for the newest entry of a timeline with an open action.
pub const KEEP_NOTHING: Budget =
    Budget { max_age: Duration::ZERO, max_bytes: 0, min_age: Duration::ZERO };
pub const UNDO: Rewind = Rewind::Undo { selection: Selection::LastStep, merge: false };

/// What is at a path, read without the code under test.
#[derive(Clone, PartialEq, Eq)]
pub enum Thing {
    File(u32, Vec<u8>),
    Directory(u32),
    Link(PathBuf),
    Fifo(u32),
}

impl std::fmt::Debug for Thing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(mode, bytes) => {
                write!(
                    f,
                    "{mode:o} {} {}",
                    bytes.len(),
                    bytes[..bytes.len().min(24)].escape_ascii()
                )
            }
            Self::Directory(mode) => write!(f, "{mode:o} directory"),
            Self::Link(target) => write!(f, "-> {target:?}"),
            Self::Fifo(mode) => write!(f, "{mode:o} fifo"),
        }
    }
}

pub type Files = BTreeMap<PathBuf, Thing>;

pub struct Project {
    pub scratch: Arc<TempDir>,
    pub workspace: Workspace,
    pub home: PathBuf,
    pub options: Options,
    pub skip: Vec<String>,
    pub tripwire: Tripwire,
    notes: Arc<Mutex<Vec<String>>>,
    /// With one, it acts as a keeper does. Without, each call is as a new process.
    kept: Option<Mutex<Option<Timeline>>>,
}

impl Project {
    pub fn new(watched: bool) -> Self {
        let scratch = Arc::new(TempDir::new().unwrap());
        let base = scratch.path().canonicalize().unwrap();
        let notes = Arc::<Mutex<Vec<_>>>::default();
        let heard = Arc::clone(&notes);
        let reporter = Reporter::new(move |notice| {
            if let Notice::Note(note) = notice {
                heard.lock().unwrap().push(note);
            }
        });
        let (id, root) = (TIMELINE.parse().unwrap(), base.join("project"));
        fs::create_dir(&root).unwrap();
        Self {
            scratch,
            workspace: Workspace { id, root, git_dir: None },
            home: base.join("store"),
            options: Options { reporter, ..Options::default() },
            skip: Vec::new(),
            tripwire: Tripwire::default(),
            notes,
            kept: watched.then(Mutex::default),
        }
    }

    /// Another workspace with the same store.
    pub fn neighbour(&self) -> Self {
        let mut other = Self::new(self.kept.is_some());
        other.workspace.id = "wks_neighbour".parse().unwrap();
        other.home.clone_from(&self.home);
        other
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace.root.join(path)
    }

    pub fn store(&self) -> Store {
        self.try_store().unwrap()
    }

    pub fn try_store(&self) -> Result<Store> {
        Store::with_tripwire(&self.home, self.tripwire.clone())
    }

    /// A handle that shares nothing with any other, as in another process.
    pub fn open(&self) -> Result<Timeline> {
        let (store, name) = (self.try_store()?, self.workspace.id.as_str());
        let tree = Directory::new(&self.workspace, &self.skip, store.cache_file(name));
        let tree = Box::new(tree.with_tripwire(self.tripwire.clone()));
        Timeline::open(&store, name, tree, self.options.clone())
    }

    pub fn try_timeline(&self) -> Result<Timeline> {
        let Some(kept) = &self.kept else { return self.open() };
        let mut kept = kept.lock().unwrap();
        if kept.is_none() {
            kept.insert(self.open()?).watch()?;
        }
        Ok(kept.clone().unwrap())
    }

    pub fn timeline(&self) -> Timeline {
        self.try_timeline().unwrap()
    }

    /// The timeline of its copy, with no files.
    pub fn copy(&self) -> Result<Timeline> {
        Timeline::of_copy(&self.try_store()?, COPY, self.options.clone())
    }

    /// Makes that copy in `../copy`, and runs a script there as its action.
    pub fn act_in_copy(&self, script: &str) {
        let (copy, timeline) = (self.copy().unwrap(), &self.timeline());
        let packing = Packing { one_root: false, leaves: None, portable: |text, _| text.into() };
        copy.start_copy(Some(Source { timeline, checkpoint: None, home: None }), &packing).unwrap();
        let files = Workspace {
            root: self.workspace.root.with_file_name("copy"),
            ..self.workspace.clone()
        };
        let tree = Directory::new(&files, &[], self.store().cache_file(COPY));
        copy.attach(Box::new(tree), Tenancy::Own).unwrap();
        let action = copy.begin(&Action::new(script), &SandboxId::random()).unwrap();
        self.sh(&format!("cd ../copy; {script}"));
        action.finish(None).unwrap();
    }

    pub fn apply(&self) -> Result<Rewound> {
        self.try_timeline()?.apply(&self.copy()?, &[], false, &RewindOptions::default())
    }

    /// Ends the kept handle, if there is one.
    pub fn restart(&self) {
        self.kept.iter().for_each(|kept| drop(kept.lock().unwrap().take()));
    }

    pub fn try_begin(&self, action: &Action) -> Result<OpenAction> {
        self.try_timeline()?.begin(action, &SandboxId::random())
    }

    pub fn begin(&self, label: &str) -> OpenAction {
        self.try_begin(&Action::new(label)).unwrap()
    }

    pub fn act_by(&self, change: impl FnOnce()) -> Outcome {
        let action = self.begin("change");
        change();
        action.finish(Some(Ending::Code(0))).unwrap()
    }

    /// Runs a script as an action.
    pub fn act(&self, script: &str) -> Outcome {
        let action = self.begin(script);
        self.sh(script);
        action.finish(Some(Ending::Code(0))).unwrap()
    }

    /// Runs a script as the user, and returns what it prints.
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.workspace.root).env_clear();
        shell.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.scratch.path());
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@a.test");
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn files(&self) -> Files {
        files_in(&self.workspace.root)
    }

    pub fn notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock().unwrap())
    }

    pub fn checkpoint(&self) -> String {
        block_on(self.timeline().checkpoint(None)).unwrap().id.to_string()
    }

    pub fn log(&self) -> Vec<Entry> {
        block_on(self.timeline().log(&LogQuery::default())).unwrap()
    }

    pub fn diff(&self, range: DiffRange, all: bool) -> Vec<FileDiff> {
        let query = DiffQuery { range, paths: Vec::new(), all, stat: false };
        block_on(async { self.timeline().diff(&query).await?.try_collect().await }).unwrap()
    }

    pub fn rewind_with(&self, rewind: &Rewind, options: &RewindOptions) -> Result<Rewound> {
        block_on(self.try_timeline()?.rewind(rewind, options))
    }

    pub fn rewind(&self, rewind: &Rewind) -> Result<Rewound> {
        self.rewind_with(rewind, &RewindOptions::default())
    }

    pub fn undo(&self) -> Rewound {
        self.rewind(&UNDO).unwrap()
    }

    pub fn restore(&self, checkpoint: &str) -> Rewound {
        self.rewind(&restore(checkpoint)).unwrap()
    }

    pub fn assert_sound(&self) {
        assert_eq!(self.store().check(true).unwrap().problems, [""; 0]);
    }

    pub fn packs(&self) -> Vec<PathBuf> {
        fs::read_dir(self.home.join("packs")).unwrap().map(|pack| pack.unwrap().path()).collect()
    }

    pub fn journal(&self) -> PathBuf {
        self.home.join("timelines").join(TIMELINE).join("journal")
    }

    pub fn store_size(&self) -> u64 {
        self.store().check(false).unwrap().bytes
    }
}

pub fn restore(checkpoint: &str) -> Rewind {
    Rewind::Restore { checkpoint: checkpoint.to_owned(), before: false, git: false }
}

pub fn files_in(root: &Path) -> Files {
    let mut files = Files::new();
    let mut work = vec![root.to_owned()];
    while let Some(directory) = work.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let status = path.symlink_metadata().unwrap();
            let (kind, mode) = (status.file_type(), status.permissions().mode() & 0o7777);
            let thing = match () {
                () if kind.is_dir() => Thing::Directory(mode),
                () if kind.is_symlink() => Thing::Link(fs::read_link(&path).unwrap()),
                () if kind.is_fifo() => Thing::Fifo(mode),
                () if kind.is_file() => Thing::File(mode, fs::read(&path).unwrap()),
                () => continue,
            };
            files.insert(path.strip_prefix(root).unwrap().to_owned(), thing);
            work.extend(kind.is_dir().then_some(path));
        }
    }
    files
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Waits until a file is old enough for a scan to trust its status.
pub fn let_age(path: &Path) {
    use std::os::unix::fs::MetadataExt;
    let status = path.metadata().unwrap();
    let changed =
        std::time::UNIX_EPOCH + Duration::new(status.ctime() as u64, status.ctime_nsec() as u32);
    wait_until(|| changed.elapsed().is_ok_and(|age| age > Duration::from_millis(60)));
}
