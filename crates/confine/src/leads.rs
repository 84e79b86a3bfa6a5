//! Finds the programs on `PATH` that lead elsewhere, by a link or by their first line.
//!
//! Looking at each of a few thousand programs would double the time that a start takes, so the
//! answer is kept until one of the directories changes. It only says where to look: what may be
//! shown is decided afresh at each start.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Read,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use crate::{
    draft::Draft,
    system::{ALTERNATIVES, is_system},
};

const REMEMBERED: &str = "programs";

/// What this process last put in such a file. Each of a server's sandboxes starts with no cache.
static LAST: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// A directory that changed this recently could change again without its time moving.
const SETTLED: Duration = Duration::from_secs(1);

/// The programs in `directories` that need something that the plan does not show yet.
pub(crate) fn out_of(draft: &Draft, directories: &[PathBuf]) -> Vec<PathBuf> {
    let (mut key, mut settled) = (Vec::new(), true);
    for directory in directories.iter().map(PathBuf::as_path).chain([Path::new(ALTERNATIVES)]) {
        let Ok(found) = fs::metadata(directory) else { continue };
        let (inode, seconds, nanoseconds) = (found.ino(), found.ctime(), found.ctime_nsec());
        key.extend(format!("{directory:?} {inode} {seconds} {nanoseconds}\n").bytes());
        settled &= found.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > SETTLED));
    }
    key.push(0);

    let file = draft.launch.cache_dir.join(REMEMBERED);
    let last = LAST.lock().ok().filter(|last| last.starts_with(&key)).map(|last| last.clone());
    let known = last.unwrap_or_else(|| fs::read(&file).unwrap_or_default());
    if let Some(list) = known.strip_prefix(key.as_slice()) {
        let paths = list.split(|byte| *byte == 0).filter(|path| !path.is_empty());
        return paths.map(|path| OsStr::from_bytes(path).into()).collect();
    }
    let programs: Vec<_> =
        directories.iter().flat_map(|directory| scan(draft, directory)).collect();
    if settled {
        programs.iter().for_each(|path| key.extend(path.as_os_str().as_bytes().iter().chain(&[0])));
        // Failing to remember costs only time.
        let new = draft.state_dir.join(REMEMBERED);
        let _ = fs::write(&new, &key).and_then(|()| fs::rename(new, file));
        let _ = LAST.lock().map(|mut last| *last = key);
    }
    programs
}

fn scan(draft: &Draft, directory: &Path) -> Vec<PathBuf> {
    // The distribution's scripts name the distribution's interpreters, and shims name `env`.
    let packaged = is_system(directory) && !directory.starts_with("/usr/local");
    let read_scripts = !packaged && !directory.ends_with("shims");
    let is_local = |path: &Path| {
        let near = |path: &Path| {
            is_system(path) || path.starts_with(ALTERNATIVES) || path.starts_with(directory)
        };
        // What is missing today may be there tomorrow.
        let found = draft.bounds.find(path);
        found.is_ok_and(|found| near(&found.real) && found.aliases.iter().all(|path| near(path)))
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let leading = entries.filter(|entry| match entry.file_type() {
        Ok(kind) if kind.is_symlink() => !is_local(&entry.path()),
        Ok(kind) if kind.is_file() && read_scripts => {
            interpreter(&entry.path()).is_some_and(|path| !is_local(&path))
        }
        _ => false,
    });
    leading.map(|entry| entry.path()).collect()
}

/// The program that a script's `#!` line names.
pub(crate) fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = File::open(script).ok()?.read(&mut start).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.trim_ascii_start();
    let word = line.split(u8::is_ascii_whitespace).next()?;
    Some(PathBuf::from(OsStr::from_bytes(word))).filter(|path| path.is_absolute())
}
