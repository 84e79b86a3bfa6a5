//! Fails the Nth write, sync, rename or removal, for every N, and checks what is left.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use sandbar_checkpoint::Budget;
use sandbar_core::{Action, DiskWrite, EntryKind, Result, Tripwire};

use crate::{
    Case, cases,
    project::{COPY, Files, Project, UNDO, files_in, noise, restore},
};

pub const CASES: &[Case] = cases![
    a_first_capture_survives_any_fault,
    an_action_survives_any_fault,
    an_undo_survives_any_fault,
    a_restore_survives_any_fault,
    an_apply_survives_any_fault,
    a_collection_survives_any_fault,
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// One write fails, and the process goes on.
    Error,
    /// The process dies: that write and all later ones are never made.
    Kill,
    /// The same, and all that the store has not synced is lost.
    PowerCut,
    /// The same, but what was written last to each file reaches the disk in part.
    TornWrite,
}

/// An inode, and its birth time in case the number is used again.
type FileId = (u64, Option<SystemTime>);

/// What of the store would survive a power cut.
#[derive(Default)]
struct Durable {
    names: HashMap<PathBuf, Vec<(PathBuf, Option<FileId>)>>,
    contents: HashMap<FileId, Vec<u8>>,
}

impl Durable {
    fn sync(&mut self, path: &Path) {
        if path.is_dir() {
            let names = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
            self.names.insert(
                path.to_owned(),
                names.map(|path| (path.clone(), file_id(&path))).collect(),
            );
        } else {
            self.contents.insert(file_id(path).unwrap(), fs::read(path).unwrap());
        }
    }

    fn sync_all(&mut self, path: &Path) {
        self.sync(path);
        fs::read_dir(path).into_iter().flatten().for_each(|it| self.sync_all(&it.unwrap().path()));
    }

    fn cut_power(&self, store: &Path, tear: bool) {
        let mut left = Vec::new();
        let mut work = vec![store.to_owned()];
        while let Some(directory) = work.pop() {
            for (path, id) in self.names.get(&directory).into_iter().flatten() {
                let bytes = id.map(|id| {
                    let mut bytes = self.contents.get(&id).cloned().unwrap_or_default();
                    let now = fs::read(path).ok().filter(|_| tear && file_id(path) == Some(id));
                    let unsynced =
                        now.as_ref().and_then(|now| now.get(bytes.len()..)).unwrap_or_default();
                    bytes.extend(&unsynced[..unsynced.len() * 2 / 3]);
                    bytes
                });
                work.extend(id.is_none().then(|| path.clone()));
                left.push((path, bytes));
            }
        }
        let _ = fs::remove_dir_all(store);
        fs::create_dir(store).unwrap();
        for (path, bytes) in left {
            bytes.map_or_else(|| fs::create_dir(path), |bytes| fs::write(path, bytes)).unwrap();
        }
    }
}

fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().filter(fs::Metadata::is_file).map(|it| (it.ino(), it.created().ok()))
}

/// The checkpoints that have been acknowledged, and what each must restore.
type Promises = Vec<(String, Files)>;

/// Runs `work` with each fault at each write, each time on a new copy of the project as it is now.
/// `check` is told whether the work succeeded.
fn try_every_fault(
    project: &mut Project,
    promised: &Promises,
    work: impl Fn(&Project, &mut Promises) -> Result<()>,
    check: impl Fn(&Project, bool, Fault),
) {
    project.restart();
    project.sh("mkdir -p ../store ../start; cp -a ../project ../store ../start");
    for fault in [Fault::Error, Fault::Kill, Fault::PowerCut, Fault::TornWrite] {
        for nth in 0.. {
            project.sh("rm -rf ../store ./*; cp -a ../start/* ..");
            let mut durable = Durable::default();
            durable.sync_all(&project.home);
            let seen = Arc::new(Mutex::new((0, durable)));
            let shared = Arc::clone(&seen);
            project.tripwire = Tripwire::new(move |write| {
                let (count, durable) = &mut *shared.lock().unwrap();
                *count += 1;
                if *count == nth + 1 || (*count > nth && fault != Fault::Error) {
                    return Err(io::Error::other("injected fault"));
                }
                // The workspace announces relative paths.
                if let DiskWrite::Sync(path) = write
                    && path.is_absolute()
                {
                    durable.sync(path);
                }
                Ok(())
            });
            let mut promised = promised.clone();
            let succeeded = work(project, &mut promised).is_ok();
            project.restart();
            project.tripwire = Tripwire::default();
            let (count, durable) = &*seen.lock().unwrap();
            if matches!(fault, Fault::PowerCut | Fault::TornWrite) {
                durable.cut_power(&project.home, fault == Fault::TornWrite);
            }
            let _where = Whereabouts(format!("{fault:?} at write {nth}"));
            verify(project, &promised, || check(project, succeeded, fault));
            project.restart();
            if *count <= nth {
                assert!(succeeded && nth > 3);
                break;
            }
        }
    }
}

fn verify(project: &Project, promised: &Promises, check: impl FnOnce()) {
    project.assert_sound();
    project.log();
    check();
    project.store().gc(&Budget::default()).unwrap();
    assert_eq!(project.sh("find . ../store -name '.sandbar-*' -o -name '*.tmp'"), "");
    for (id, files) in promised {
        project.restore(id);
        assert_eq!(project.files(), *files);
    }
}

/// Says which fault a failing check was about.
struct Whereabouts(String);

impl Drop for Whereabouts {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

const START: &str =
    "mkdir -p src/deep; echo 1 > src/deep/a; echo 1 > edited; echo 1 > turns; ln -s a link";
const CHANGE: &str =
    "rm -r src turns link; echo 2 > edited; mkdir turns; echo 2 > turns/b; echo 2 > new";

/// Two checkpoints, with a change of every kind between them.
fn two_states(project: &Project) -> Promises {
    project.sh(START);
    let before = (project.checkpoint(), project.files());
    let id = project.act(CHANGE).steps[0].id.to_string();
    vec![before, (id, project.files())]
}

fn a_first_capture_survives_any_fault(project: &mut Project) {
    project.sh(START);
    project.write("needs a pack", noise(1, 550_000));
    let files = project.files();
    let work = |project: &Project, promised: &mut Promises| {
        use sandbar_core::History;
        let entry = crate::project::block_on(project.try_timeline()?.checkpoint(None))?;
        promised.push((entry.id.to_string(), files.clone()));
        Ok(())
    };
    try_every_fault(project, &Vec::new(), work, |project, _, _| assert_eq!(project.files(), files));
}

fn an_action_survives_any_fault(project: &mut Project) {
    project.sh(START);
    let promised = vec![(project.checkpoint(), project.files())];
    project.write("edited", "by the user");
    let before = project.files();
    let work = |project: &Project, promised: &mut Promises| {
        let action = project.try_begin(&Action::new("change"))?;
        project.sh(CHANGE);
        promised.push((action.finish(None)?.steps[0].id.to_string(), project.files()));
        Ok(())
    };
    try_every_fault(project, &promised, work, |project, succeeded, fault| {
        if project.files() == before {
            return assert!(!succeeded);
        }
        // A power cut may lose that the action had begun, but never the state before it.
        if succeeded || matches!(fault, Fault::Error | Fault::Kill) {
            project.undo();
        } else {
            let log = project.log();
            project.restore(log[log.len() - 3].id.as_str());
        }
        assert_eq!(project.files(), before);
    });
}

/// Checks that a rewind was done whole or not at all, or else has an entry that says so.
fn whole_or_nothing(project: &Project, promised: &Promises, succeeded: bool, fault: Fault) {
    let (files, newest) = (project.files(), &project.log()[0]);
    if fault == Fault::Error && newest.label.ends_with("(failed partway)") {
        return assert!(!succeeded);
    }
    let is_done = newest.kind != EntryKind::Action;
    assert!(is_done || !succeeded);
    assert_eq!(files, promised[usize::from(!is_done)].1);
}

fn an_undo_survives_any_fault(project: &mut Project) {
    let promised = two_states(project);
    let work = |project: &Project, _: &mut Promises| project.rewind(&UNDO).map(drop);
    try_every_fault(project, &promised, work, |project, succeeded, fault| {
        whole_or_nothing(project, &promised, succeeded, fault);
        if project.files() != promised[0].1 {
            project.undo();
        }
        assert_eq!(project.files(), promised[0].1);
    });
}

fn a_restore_survives_any_fault(project: &mut Project) {
    let promised = two_states(project);
    let work =
        |project: &Project, _: &mut Promises| project.rewind(&restore(&promised[0].0)).map(drop);
    try_every_fault(project, &promised, work, |project, succeeded, fault| {
        whole_or_nothing(project, &promised, succeeded, fault);
    });
}

fn an_apply_survives_any_fault(project: &mut Project) {
    project.sh(START);
    let promised = vec![(project.checkpoint(), project.files())];
    project.act_in_copy(CHANGE);
    let work = files_in(&project.path("../copy"));
    let apply = |project: &Project, _: &mut Promises| project.apply().map(drop);
    try_every_fault(project, &promised, apply, |project, succeeded, fault| {
        let is_done = project.files() == work;
        assert!(
            is_done || (!succeeded && (fault == Fault::Error || project.files() == promised[0].1))
        );
        assert!(is_done || project.store().has_unapplied(COPY).unwrap());
        project.apply().unwrap();
        assert!(project.files() == work && !project.store().has_unapplied(COPY).unwrap());
    });
}

fn a_collection_survives_any_fault(project: &mut Project) {
    use sandbar_core::History;
    project.act_by(|| project.write("dropped", noise(1, 550_000)));
    project.sh("rm dropped; echo 1 > kept");
    crate::project::block_on(project.timeline().checkpoint(Some("named"))).unwrap();
    let promised = vec![("named".to_owned(), project.files())];
    project.act("echo 2 > kept");
    let work = |project: &Project, _: &mut Promises| {
        project.try_store()?.gc(&crate::project::KEEP_NOTHING).map(drop)
    };
    try_every_fault(project, &promised, work, |project, succeeded, _| {
        assert!(!succeeded || project.store_size() < 100_000);
    });
}
