//! Which workspace a directory belongs to.
#![allow(clippy::unwrap_used)]

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use sandbar_core::{ErrorKind, Result, Workspace};
use sandbar_workspace::Workspaces;
use tempfile::TempDir;

/// A user's home directory, with Sandbar's data beside it.
struct Machine {
    _scratch: TempDir,
    home: PathBuf,
    workspaces: Workspaces,
}

impl Machine {
    fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("home");
        fs::create_dir(&home).unwrap();
        let workspaces = Workspaces::new(&scratch.path().join("data"), Some(&home));
        Self { _scratch: scratch, home, workspaces }
    }

    fn make(&self, directory: &str) -> PathBuf {
        fs::create_dir_all(self.home.join(directory)).unwrap();
        self.home.join(directory)
    }

    fn try_locate(&self, directory: impl AsRef<Path>, by_command: bool) -> Result<Workspace> {
        self.workspaces.locate(&self.home.join(directory), &|_, _| Ok(by_command))
    }

    fn locate(&self, directory: &str) -> Workspace {
        self.try_locate(directory, false).unwrap()
    }

    /// Lays out a repository and a worktree of it, as git does.
    fn worktree(&self, repository: &str, worktree: &str) -> PathBuf {
        let own = self.make(&format!("{repository}/.git/worktrees/w"));
        let common = self.make(&format!("{repository}/.git"));
        fs::create_dir(common.join("objects")).unwrap();
        fs::write(common.join("HEAD"), "ref: refs/heads/main\n").unwrap();
        let pointer = self.make(worktree).join(".git");
        fs::write(own.join("gitdir"), format!("{}\n", pointer.display())).unwrap();
        fs::write(pointer, format!("gitdir: {}\n", own.display())).unwrap();
        common
    }
}

#[test]
fn the_nearest_marker_makes_the_root_but_never_in_the_home_directory() {
    let machine = Machine::new();
    for directory in [".git", "a/.git", "a/src/deep", "a/inner/.sandbar", "plain"] {
        machine.make(directory);
    }
    symlink("a/src", machine.home.join("shortcut")).unwrap();
    assert_eq!(machine.locate("a/src/deep").root, machine.home.join("a"));
    assert_eq!(machine.locate("shortcut"), machine.locate("a"));
    assert_eq!(machine.locate("a/inner").root, machine.home.join("a/inner"));
    assert_eq!(machine.locate("plain").root, machine.home.join("plain"));
}

#[test]
fn a_known_root_beats_markers_that_a_command_made_or_deleted() {
    let machine = Machine::new();
    machine.make("a/.git");
    let known = machine.locate("a");
    fs::remove_dir(machine.home.join("a/.git")).unwrap();
    machine.make("a/src");
    assert_eq!(machine.locate("a/src"), known);
    machine.make("a/src/.git");
    assert_eq!(machine.try_locate("a/src", true).unwrap(), known);
}

#[test]
fn one_command_in_a_plain_directory_does_not_make_it_the_root_of_all_below() {
    let machine = Machine::new();
    let inner = machine.make("code/inner");
    let outer = machine.locate("code");
    assert_eq!(machine.locate("code/inner").root, inner);
    machine.make("code/made/.git");
    assert_eq!(machine.try_locate("code/made", true).unwrap(), outer);
    machine.make("code/.git");
    assert_eq!(machine.locate("code/inner"), outer);
}

#[test]
fn a_workspace_keeps_its_id_when_it_is_renamed_or_made_anew() {
    let machine = Machine::new();
    let old = machine.make("old");
    let id = machine.locate("old").id;
    fs::remove_dir(&old).unwrap();
    assert_eq!(machine.workspaces.find(&id).unwrap_err().kind, ErrorKind::NotFound);
    machine.make("old");
    assert_eq!(machine.locate("old").id, id);
    if old.metadata().unwrap().created().is_ok() {
        fs::rename(&old, machine.home.join("new")).unwrap();
        machine.make("old");
        assert_ne!(machine.locate("old").id, id);
        assert_eq!(machine.workspaces.find(&id).unwrap().root, machine.home.join("new"));
        assert_eq!(machine.locate("new").id, id);
    }
}

#[test]
fn a_link_in_a_workspaces_place_is_not_followed() {
    let machine = Machine::new();
    let root = machine.make("outer/inner");
    let id = machine.locate("outer/inner").id;
    fs::remove_dir(&root).unwrap();
    symlink(machine.make("secrets"), root).unwrap();
    assert_eq!(machine.workspaces.find(&id).unwrap_err().kind, ErrorKind::NotFound);
}

#[test]
fn the_home_directory_and_one_that_holds_sandbars_data_are_refused() {
    let machine = Machine::new();
    for directory in ["", "..", "/"] {
        assert_eq!(machine.try_locate(directory, false).unwrap_err().kind, ErrorKind::Usage);
    }
    let root = machine.make("a");
    let inside = Workspaces::new(&root.join("state/sandbar"), None);
    assert_eq!(inside.locate(&root, &|_, _| Ok(false)).unwrap_err().kind, ErrorKind::Usage);
    assert_eq!(fs::read_dir(root).unwrap().count(), 0);
}

#[test]
fn a_command_can_neither_widen_nor_drop_the_second_root() {
    let machine = Machine::new();
    let common = machine.worktree("main", "linked");
    machine.worktree("private", "other");
    assert_eq!(machine.locate("linked").git_dir, Some(common.clone().into()));

    let stolen = fs::read(machine.home.join("other/.git")).unwrap();
    for victim in ["linked", "plain"] {
        fs::write(machine.make(victim).join(".git"), &stolen).unwrap();
    }
    assert_eq!(machine.locate("plain").git_dir, None);
    fs::remove_dir_all(common.join("worktrees")).unwrap();
    assert_eq!(machine.locate("linked").git_dir, Some(common.into()));
}

#[test]
fn a_submodule_has_its_repository_as_a_second_root() {
    let machine = Machine::new();
    machine.make("top/.git/modules/lib/objects");
    let own = machine.make("top/.git/modules/lib");
    fs::write(own.join("HEAD"), "ref: refs/heads/main\n").unwrap();
    fs::write(own.join("config"), "[core]\n\tworktree = ../../../lib\n").unwrap();
    fs::write(machine.make("top/lib").join(".git"), "gitdir: ../.git/modules/lib\n").unwrap();
    assert_eq!(machine.locate("top/lib").git_dir, Some(own.into()));
}
