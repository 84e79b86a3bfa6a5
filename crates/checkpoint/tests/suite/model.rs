//! Random file operations, outside edits, undos, redos, restores and collections, each checked
//! against a model that simply keeps a copy of the directory for every entry.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use fastrand::Rng;
use sandbar_checkpoint::Budget;
use sandbar_core::{ErrorKind, History, Rewind};

use crate::{
    Case, cases,
    project::{Files, Project, Thing, UNDO, block_on, noise, restore},
};

pub const CASES: &[Case] = cases![random_histories_agree_with_a_plain_model];

/// A part of a directory ends after the first of these names, so splits and joins are tried too.
const NAMES: [&str; 4] = ["n625", "a", "a.b", "z"];

#[derive(Clone)]
struct Change {
    before: Files,
    after: Files,
}

#[derive(Default)]
struct Model {
    /// The steps that stand, oldest first.
    steps: Vec<Change>,
    /// Undos that can be redone, each with its step.
    undos: Vec<(Change, Change)>,
    states: Vec<(String, Files)>,
}

fn random_histories_agree_with_a_plain_model(project: &mut Project) {
    let seeds = std::env::var("SANDBAR_TEST_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
        project.sh("rm -rf ./*");
        project.store().forget(crate::project::TIMELINE).unwrap();
        for round in 0..80 {
            model.play(project, &mut rng, &format!("seed {seed}, round {round}"));
        }
        for (id, files) in &model.states {
            project.restore(id);
            assert_eq!(project.files(), *files, "seed {seed}, checkpoint {id}");
        }
        project.assert_sound();
    }
}

impl Model {
    fn play(&mut self, project: &Project, rng: &mut Rng, at: &str) {
        let before = project.files();
        match rng.u8(..20) {
            0..8 => {
                let outcome =
                    project.act_by(|| (0..rng.u8(1..6)).for_each(|_| operate(project, rng)));
                let after = project.files();
                assert_eq!(outcome.steps.len(), usize::from(before != after), "{at}");
                self.states
                    .extend(outcome.steps.iter().map(|it| (it.id.to_string(), after.clone())));
                self.step(Change { before, after });
            }
            8..10 => operate(project, rng),
            10..14 => {
                let step = self.steps.last().cloned();
                if let Some(undo) = reverse(project, &UNDO, step.as_ref(), at) {
                    self.undos.push((undo, self.steps.pop().unwrap()));
                }
            }
            14..16 => {
                let undo = self.undos.last().map(|(undo, _)| undo.clone());
                if reverse(project, &Rewind::Redo, undo.as_ref(), at).is_some() {
                    self.steps.push(self.undos.pop().unwrap().1);
                }
            }
            16 => {
                let Some((id, after)) = rng.choice(&self.states).cloned() else { return };
                project.rewind(&restore(&id)).expect(at);
                assert_eq!(project.files(), after, "{at}");
                self.step(Change { before, after });
            }
            17 => {
                let entry = block_on(project.open().unwrap().checkpoint(None)).unwrap();
                self.states.push((entry.id.to_string(), before));
            }
            18 => _ = project.store().gc(&Budget::default()).expect(at),
            _ => project.restart(),
        }
    }

    fn step(&mut self, change: Change) {
        if change.before != change.after {
            self.steps.push(change);
            self.undos.clear();
        }
    }
}

/// Takes a change back, and checks the result. Returns what that did, unless it was refused.
fn reverse(
    project: &Project,
    rewind: &Rewind,
    change: Option<&Change>,
    at: &str,
) -> Option<Change> {
    let before = project.files();
    let expected = change.ok_or(ErrorKind::NothingToDo).and_then(|change| merge(change, &before));
    let result = project.rewind(rewind).map(|_| project.files()).map_err(|error| error.kind);
    assert_eq!(result, expected, "{at}: {rewind:?}");
    if result.is_err() {
        assert_eq!(project.files(), before, "{at}: a refusal changed something");
    }
    Some(Change { before, after: result.ok()? })
}

/// What taking `change` back should make of `ours`. No file here is text, so none merges by line.
fn merge(change: &Change, ours: &Files) -> Result<Files, ErrorKind> {
    let is_directory = |thing: Option<&Thing>| matches!(thing, Some(Thing::Directory(_)));
    let mut paths: Vec<_> = change.before.keys().chain(change.after.keys()).collect();
    paths.sort();
    paths.dedup();
    let mut merged = ours.clone();
    for path in paths.into_iter().rev() {
        let (from, to, now) = (change.after.get(path), change.before.get(path), ours.get(path));
        let new = match (from, to, now) {
            _ if from == to || now == to => continue,
            _ if now == from || (is_directory(from) && is_directory(now) && !is_directory(to)) => {
                to.cloned()
            }
            _ if is_directory(to) && (is_directory(from) || is_directory(now)) => continue,
            (Some(Thing::File(m1, b1)), Some(Thing::File(m2, b2)), Some(Thing::File(m3, b3)))
                if b1 == b2 || b1 == b3 || b2 == b3 =>
            {
                Some(Thing::File(
                    if m3 == m1 { *m2 } else { *m3 },
                    if b3 == b1 { b2 } else { b3 }.clone(),
                ))
            }
            _ => return Err(ErrorKind::Conflict),
        };
        let is_held = is_directory(now) && merged.keys().any(|it| it.parent() == Some(path));
        match new {
            Some(new) if is_held && !is_directory(Some(&new)) => return Err(ErrorKind::Conflict),
            Some(new) => _ = merged.insert(path.clone(), new),
            None if is_held => {}
            None => _ = merged.remove(path),
        }
    }
    let above = |path: &PathBuf| path.ancestors().skip(1).map(Path::to_owned).collect::<Vec<_>>();
    for parent in
        merged.keys().flat_map(above).filter(|it| *it != Path::new("")).collect::<Vec<_>>()
    {
        let like = || change.before[&parent].clone();
        if !is_directory(Some(merged.entry(parent.clone()).or_insert_with(like))) {
            return Err(ErrorKind::Conflict);
        }
    }
    Ok(merged)
}

/// One file operation. Many fail, as when a parent is missing, and that is fine.
fn operate(project: &Project, rng: &mut Rng) {
    let pick = |rng: &mut Rng| {
        let names: Vec<_> = (0..rng.u8(1..4)).map(|_| NAMES[rng.usize(..NAMES.len())]).collect();
        project.path(names.join("/"))
    };
    let (path, other) = (pick(rng), pick(rng));
    let is_file = path.is_file();
    let bytes = |rng: &mut Rng| {
        let length = [1, 1, 1, 5, 5, 40, 300_000][rng.usize(..7)];
        [noise(rng.u64(..4), length), vec![0]].concat()
    };
    let _ = match rng.u8(..13) {
        0..4 if is_file || path.symlink_metadata().is_err() => fs::write(&path, bytes(rng)),
        4..7 => fs::create_dir_all(&path),
        7 => fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)),
        8 => fs::rename(&path, &other),
        9 => symlink(["/nowhere/at/all", "no/such/file"][rng.usize(..2)], &path),
        10 => fs::set_permissions(
            &path,
            PermissionsExt::from_mode([0o700, 0o755, 0o770][rng.usize(..3)]),
        ),
        11 if is_file => fs::hard_link(&path, &other),
        _ => fs::remove_file(&path),
    };
}
