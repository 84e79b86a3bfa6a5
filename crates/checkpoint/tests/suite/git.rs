//! Undo and diff in repositories, judged by git itself.

use std::os::unix::ffi::OsStrExt;

use sandbar_core::{DiffRange, ErrorKind, Rewind, Selection};

use crate::{
    Case, cases,
    project::{CACHE_TAG, Project, UNDO, noise},
};

pub const CASES: &[Case] = cases![
    everyday_git_is_undone_after_the_user_has_packed_and_pruned,
    undoing_a_commit_keeps_what_the_user_has_staged_since,
    a_split_index_keeps_its_other_half,
    a_commit_that_the_user_has_built_on_is_a_conflict,
    a_new_repository_is_undone_and_redone_whole,
    a_change_to_the_index_alone_is_no_step,
    restore_leaves_git_alone_unless_it_is_broken_or_asked,
    a_linked_worktree_has_its_commit_undone,
    work_in_another_worktree_is_never_taken_back,
    a_cache_that_git_tracks_is_captured,
    a_repository_in_a_cache_is_captured_once_git_would_find_it,
    git_applies_a_patch_of_every_kind_of_change,
    a_diff_hides_ignored_files_but_a_command_cannot_hide_its_edits,
];

const STATE: &str = "git fsck --strict --no-dangling; git status --porcelain --branch
    git show-ref --head; git stash list; git ls-files --stage";

fn start(project: &Project, options: &str) {
    project.sh(&format!(
        "git init -qb main {options}; echo 1 > a; git add a; git commit -qm one
         git branch side; git tag -am tag v1; echo 2 > a; git commit -qam two"
    ));
}

fn everyday_git_is_undone_after_the_user_has_packed_and_pruned(project: &mut Project) {
    start(project, "");
    project.sh("echo stashed > a; git stash -q; echo dirty > a; echo new > b; git add b");
    for script in [
        "git commit -qam three",
        "git reset -q --hard HEAD~",
        "git stash -q",
        "git stash drop -q",
        "git checkout -qf side",
        "git branch -qD side; git tag -d v1; git branch x/y",
    ] {
        let before = project.sh(STATE);
        project.act(script);
        let after = project.sh(STATE);
        project.sh("git reflog expire --expire=now HEAD main; git gc -q --prune=now");
        project.undo();
        assert_eq!(project.sh(STATE), before, "{script}");
        project.rewind(&Rewind::Redo).unwrap();
        assert_eq!(project.sh(STATE), after, "{script}");
        project.undo();
        assert_eq!(project.sh(STATE), before, "{script}");
    }
}

fn undoing_a_commit_keeps_what_the_user_has_staged_since(project: &mut Project) {
    for options in ["", "--object-format=sha256", "; git config core.splitIndex true"] {
        project.sh("rm -rf ./* .git");
        start(project, options);
        project.sh("git update-index --index-version 4");
        project.act("echo 3 > a; echo 3 > c; git add .; git commit -qm three");
        project.sh("echo user > b; git add b; touch later; git add -N later");
        project.undo();
        let state = project.sh("git fsck --no-dangling; git log -1 --format=%s; git status -s");
        assert_eq!(state, "two\nA  b\n A later\n");
    }
}

fn a_split_index_keeps_its_other_half(project: &mut Project) {
    start(project, "");
    project.act("touch made; git update-index --split-index");
    project.sh("touch -d 2020-01-01 a; git status");
    assert_eq!(project.undo().notes, [""; 0]);
    assert_eq!(project.sh("git status -s; git ls-files"), "a\n");
}

fn a_commit_that_the_user_has_built_on_is_a_conflict(project: &mut Project) {
    start(project, "");
    project.act("echo 3 > a; git commit -qam three");
    project.sh("git commit -qm four --allow-empty");
    let error = project.rewind(&UNDO).unwrap_err();
    assert!(
        error.kind == ErrorKind::Conflict && error.message.contains("refs/heads/main"),
        "{error}"
    );
    let merge = Rewind::Undo { selection: Selection::LastStep, merge: true };
    project.rewind(&merge).unwrap();
    assert_eq!(project.sh("git log -1 --format=%s; git status -s"), "four\n M a\n");

    project.act("rm -rf .git");
    project.sh("git init -q");
    assert!(project.rewind(&merge).unwrap_err().hint.unwrap().contains("--git"));
}

fn a_new_repository_is_undone_and_redone_whole(project: &mut Project) {
    project.act("git init -q; echo 1 > a; git add a; git commit -qm one");
    let state = project.sh(STATE);
    project.sh("git gc -q");
    project.undo();
    assert_eq!(project.sh("ls -A"), "");
    project.rewind(&Rewind::Redo).unwrap();
    assert_eq!(project.sh(STATE), state);
    project.sh("git commit -qm two --allow-empty");
    assert_eq!(project.rewind(&UNDO).unwrap_err().kind, ErrorKind::Conflict);
}

fn a_change_to_the_index_alone_is_no_step(project: &mut Project) {
    start(project, "");
    project.act("echo 3 > b");
    assert_eq!(project.act("touch -d 2020-01-01 a; git status").steps, []);
    project.sh("echo 4 > a");
    assert_eq!(project.act("git add a").steps, []);
    assert_eq!(project.undo().targets[0].label, "echo 3 > b");
}

fn restore_leaves_git_alone_unless_it_is_broken_or_asked(project: &mut Project) {
    start(project, "");
    let (state, checkpoint) = (project.sh(STATE), project.checkpoint());
    project.act("echo 3 > a; git commit -qam three");
    assert!(project.restore(&checkpoint).notes[0].contains("--git"));
    assert_eq!(project.sh("git log -1 --format=%s; cat a"), "three\n2\n");
    let with_git = Rewind::Restore { checkpoint: checkpoint.clone(), before: false, git: true };
    project.rewind(&with_git).unwrap();
    assert_eq!(project.sh(STATE), state);
    project.act("rm -rf .git/HEAD .git/objects");
    project.restore(&checkpoint);
    assert_eq!(project.sh(STATE), state);
}

fn a_linked_worktree_has_its_commit_undone(project: &mut Project) {
    start(project, "");
    project.sh("git worktree add -q ../linked side");
    project.workspace.git_dir = Some(project.path(".git").into());
    project.workspace.root = project.path("../linked").canonicalize().unwrap();
    let (state, checkpoint) = (project.sh(STATE), project.checkpoint());
    project.act("echo 3 > a; git commit -qam three");
    project.undo();
    assert_eq!(project.sh(STATE), state);
    project.act("rm -rf ../project/.git/* .git");
    project.undo();
    assert_eq!(project.sh(STATE), state);

    project.sh("cd ../project; touch staged; git add staged; git worktree add -qd ../third");
    project.rewind(&Rewind::Restore { checkpoint, before: false, git: true }).unwrap();
    assert_eq!(project.sh("git -C ../project status -s; git -C ../third status -s"), "A  staged\n");
}

fn work_in_another_worktree_is_never_taken_back(project: &mut Project) {
    start(project, "");
    project.sh("git worktree add -q ../linked side");
    for other in ["../linked", "../project"] {
        if other == "../project" {
            project.restart();
            project.workspace.id = "wks_linked".parse().unwrap();
            project.workspace.git_dir = Some(project.path(".git").into());
            project.workspace.root = project.path("../linked").canonicalize().unwrap();
        }
        let look = "git fsck --no-dangling; git status -sb; git rev-parse HEAD; git reflog";
        let (own, checkpoint) = (project.sh(look), project.checkpoint());
        let commit = "echo $$ >> a; git commit -qam more";
        let theirs = || project.sh(&format!("cd {other}; {look}"));
        assert_eq!(project.act(&format!("cd {other}; {commit}")).steps, []);
        project.act(&format!("{commit}; cd {other}; {commit}; touch $$; git add $$"));
        let expected = theirs();
        assert!(project.undo().notes[0].contains("another worktree"));
        assert_eq!((project.sh(look), theirs()), (own.clone(), expected.clone()));

        project.act(&format!("git update-ref $(git -C {other} symbolic-ref HEAD) v1~0"));
        project.undo();
        assert_eq!(theirs(), expected, "what a command here did to their branch is undone");

        project.sh(&format!("{commit}; git pack-refs --all; git worktree add -q ../new$$"));
        project.rewind(&Rewind::Restore { checkpoint, before: false, git: true }).unwrap();
        assert_eq!((project.sh(look), theirs()), (own, expected));
        assert_eq!(project.sh("for new in ../new*; do git -C $new status -s; done"), "");
    }
    project.act("git worktree add -q inner");
    project.undo();
    assert_eq!(project.sh("git branch --list inner; git worktree prune -nv"), "");
}

fn a_cache_that_git_tracks_is_captured(project: &mut Project) {
    project.sh(&format!(
        "git init -q; for d in now later; do mkdir $d; echo '{CACHE_TAG}' > $d/CACHEDIR.TAG; done
         git add now"
    ));
    project.checkpoint();
    project.sh("git add later");
    assert_eq!(project.act("rm -r now later").steps[0].changes.deleted, 2);
}

fn a_repository_in_a_cache_is_captured_once_git_would_find_it(project: &mut Project) {
    let plain = project.act(&format!(
        "git init -q; echo ignored > .gitignore; mkdir -p __pycache__
         for d in open ignored own; do mkdir -p $d/deep; echo '{CACHE_TAG}' > $d/CACHEDIR.TAG; done
         echo '*' > own/.gitignore"
    ));
    assert_eq!(plain.steps[0].changes.added, 1);
    assert_eq!(project.act("git init -q ignored/deep/r; git init -q own/deep/r").steps, []);
    for script in
        ["git init -q open/deep/r", "git init -q __pycache__", "rm .gitignore", "rm own/.gitignore"]
    {
        assert!(project.act(script).steps[0].git, "{script}");
    }
}

fn git_applies_a_patch_of_every_kind_of_change(project: &mut Project) {
    project.write("binary", [&noise(1, 999)[..], &[0]].concat());
    project.write("crlf", "one\r\ntwo\rstill two\r\nthree");
    project.sh("seq 50 > long; echo x | tee gone tool link was-file; touch emptied; ln -s a moved
        cp -a . ../copy");
    project.act_by(|| {
        project.write("binary", [&noise(2, 1234)[..], &[0]].concat());
        project.write("crlf", "one\r\n2\rstill two\r\nthree");
        for name in [&b"with space"[..], b"tab\t\"quote\" \\", b"\xff", "日本".as_bytes()] {
            project.write(std::ffi::OsStr::from_bytes(name), b"caf\xe9\n");
        }
        project.sh(
            "sed -i '2d;40s/$/!/' long; rm gone link moved emptied was-file; chmod +x tool
            ln -s long link; ln -s b moved; touch 'empty one'; mkdir was-file; echo y > was-file/f",
        );
    });
    let diff = project.diff(DiffRange::Of(Selection::LastStep), false);
    let patch: Vec<_> = diff.iter().flat_map(|file| file.patch.as_bytes()).copied().collect();
    project.write("../patch", patch);
    project.sh("cd ../copy; git apply --whitespace=nowarn ../patch");
    assert_eq!(crate::project::files_in(&project.path("../copy")), project.files());
}

fn a_diff_hides_ignored_files_but_a_command_cannot_hide_its_edits(project: &mut Project) {
    project.sh("git init -q; mkdir sub; printf '*.log\\r\\n!keep.log\\r\\n' > .gitignore
        echo local > .git/info/exclude; echo /out > sub/.gitignore; touch src tracked.log; git add -f tracked.log");
    let shown = |script: &str| {
        project.act(script);
        let diff = project.diff(DiffRange::Of(Selection::LastStep), false);
        diff.iter().map(|file| file.change.path.to_string()).collect::<Vec<_>>()
    };
    let all =
        "mkdir sub/out; echo 1 | tee a.log keep.log tracked.log local out sub/out/f sub/b.log";
    assert_eq!(shown(all), ["keep.log", "out", "tracked.log"]);
    assert_eq!(shown("echo '*' > .gitignore; echo hidden > src"), [".gitignore", "src"]);
}
