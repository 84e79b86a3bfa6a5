//! Undoing what git did, judged by git itself.

use super::{Stage, assert_same, both_ways, git_state, id, repository};
use crate::harness::Cases;

/// What an editor or the user may do on the host before the undo.
const MEANWHILE: [&str; 3] = ["true", "touch src/main.txt; git status", "git gc -q --prune=now"];

pub fn cases() -> Cases {
    both_ways![a_commit_is_undone]
        .caller_only()
        .and(
            both_ways![
                a_hard_reset_is_undone,
                a_stash_is_undone,
                a_branch_switch_is_undone,
                a_rebase_is_undone,
                a_split_index_is_undone,
                undoing_a_commit_keeps_the_users_other_branches_and_staged_files,
                checkpoints_leave_git_byte_for_byte,
                restore_leaves_git_alone_unless_asked,
            ]
            .once(),
        )
        .needing(&["git"])
}

fn is_undone_and_redone(stage: &Stage, setup: &str, step: &str) {
    repository(stage);
    stage.host(setup);
    let before = git_state(stage, ".");
    for meanwhile in MEANWHILE {
        stage.step(step);
        let after = git_state(stage, ".");
        assert_ne!(after, before);
        for (words, state) in [("undo", &before), ("redo", &after), ("undo", &before)] {
            stage.host(meanwhile);
            stage.run(words).ok();
            assert_eq!(&git_state(stage, "."), state, "{words} after {meanwhile}");
        }
    }
}

fn a_commit_is_undone(stage: &Stage) {
    is_undone_and_redone(
        stage,
        "echo more >> README; echo new > new; git add new",
        "git commit -qam third; git tag v1",
    );
}

fn a_hard_reset_is_undone(stage: &Stage) {
    let setup = "echo staged >> src/main.txt; git add -u; echo unstaged >> src/main.txt";
    // Once the reflog has expired, a gc prunes the commit and only the store has it.
    is_undone_and_redone(
        stage,
        setup,
        "git reset -q --hard HEAD~; rm .git/ORIG_HEAD; git reflog expire --expire=now --all",
    );
}

fn a_stash_is_undone(stage: &Stage) {
    let setup = "echo older >> README; git stash -q; echo newer >> src/main.txt; touch untracked";
    is_undone_and_redone(stage, setup, "git stash -qu");
}

fn a_split_index_is_undone(stage: &Stage) {
    is_undone_and_redone(
        stage,
        "git config core.splitIndex true",
        "touch new; git add new; git update-index --split-index",
    );
}

fn a_branch_switch_is_undone(stage: &Stage) {
    is_undone_and_redone(
        stage,
        "git branch old HEAD~",
        "git switch -q old; git switch -qc feature/new; git branch -qD main",
    );
}

fn a_rebase_is_undone(stage: &Stage) {
    let setup = "git switch -qc side HEAD~; echo other > README; git add -A; git commit -qm side";
    is_undone_and_redone(stage, setup, "! git rebase main");
}

fn undoing_a_commit_keeps_the_users_other_branches_and_staged_files(stage: &Stage) {
    repository(stage);
    stage.step("echo theirs > theirs; git add -A; git commit -qm theirs");
    stage.host("git branch mine HEAD~2; echo mine > mine; git add mine; git pack-refs --all");
    stage.run("undo").ok().shows("git's history");
    stage
        .host("git log --format=%s; git log --format=%s mine --; git status --short")
        .prints("second\nfirst\nfirst\nA  mine\n");

    stage.step("git commit -qm theirs");
    stage.host("git commit -q --allow-empty -m mine");
    let before = git_state(stage, ".");
    stage.run("undo").exits(1).says("refs/heads/main");
    assert_eq!(git_state(stage, "."), before);
}

fn checkpoints_leave_git_byte_for_byte(stage: &Stage) {
    repository(stage);
    stage.write(".git/lfs/objects/ab/cd/abcd", "a large file");
    stage.host(
        "echo stashed >> README; git stash -q
         git switch -qc side HEAD~; echo other > README; git add -A; git commit -qm side; ! git rebase main
         echo staged > staged; git add staged; git config filter.lfs.clean 'touch ran'; echo '* filter=lfs' > .gitattributes
         for hook in pre-commit post-checkout; do echo 'touch ran' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done",
    );
    let stamps = || stage.host("find .git -printf '%p %i %T@ %C@\\n' | sort").stdout;
    let (before, stamps_before) = (stage.snapshot(), stamps());
    stage.run("checkpoint create start").ok();
    stage.step("echo change >> src/main.txt");
    for words in ["log", "diff", "undo", "redo", "restore start", "checkpoint gc"] {
        stage.run(words).ok();
    }
    assert_same(&stage.snapshot(), &before);
    assert_eq!(stamps(), stamps_before);
}

fn restore_leaves_git_alone_unless_asked(stage: &Stage) {
    repository(stage);
    let before = git_state(stage, ".");
    stage.step("echo more >> README; git commit -qam third");
    let step = id(stage, 0);
    stage.run(&format!("restore --before {step}")).ok();
    stage.host("git log -1 --format=%s; git status --short").prints("third\n M README\n");
    stage.run(&format!("restore --before --git {step}")).ok();
    assert_eq!(git_state(stage, "."), before);
}
