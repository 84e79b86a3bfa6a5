//! Commits come back from a copy. Nothing that git would run does.

use super::{Twin, repository};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![a_linked_worktrees_repository_is_copied_and_not_shared]
        .on(&["local", "docker"])
        .caller_only()
        .and(
            cases![
                commits_come_back_beside_the_users_own_branches_and_staged_files,
                commits_on_a_branch_that_both_moved_get_a_branch_of_their_own,
                commits_never_become_staged_changes_on_another_branch,
                a_conflict_loses_no_tag_stash_or_commit_of_either_side,
                nothing_that_git_would_run_comes_back,
                a_look_with_git_is_no_work_to_apply,
            ]
            .once(),
        )
        .needing(&["git"])
}

pub const SOUND: &str = "git fsck --strict --no-dangling >&2";

fn commits_come_back_beside_the_users_own_branches_and_staged_files(world: &World) {
    repository(world);
    let copy = Twin::of(world);
    copy.step("echo six >> notes; git commit -qam second; git tag v1; git gc -q");
    world.host("git branch mine; echo staged > staged; git add staged; git gc -q");
    copy.ask("apply").ok().shows("git's history");
    let state = format!(
        "{SOUND}; git log --format=%s; git for-each-ref --format='%(refname:short)'; git status -s"
    );
    world.host(&state).prints("second\nfirst\nmain\nmine\nv1\nA  staged\n");
    world.run("undo").ok();
    world.host(&state).prints("first\nmain\nmine\nA  staged\n");
}

fn commits_on_a_branch_that_both_moved_get_a_branch_of_their_own(world: &World) {
    repository(world);
    let copy = Twin::of(world);
    copy.step("echo six >> notes; git commit -qam theirs");
    world.host("touch mine; git add mine; git commit -qm mine");
    copy.ask("apply").exits(1).says("refs/heads/main");
    copy.ask("apply --merge").exits(1).says(&format!("{}/main", copy.id));
    let logs = format!(
        "{SOUND}; git log --format=%s main; git log --format=%s {}/main; git status -s",
        copy.id
    );
    world.host(&logs).prints("mine\nfirst\ntheirs\nfirst\n M notes\n");
}

fn commits_never_become_staged_changes_on_another_branch(world: &World) {
    repository(world);
    let (stays, switches) = (Twin::of(world), Twin::of(world));
    stays.step("echo six >> notes; git commit -qam theirs");
    switches.step("git switch -qc theirs");
    world.host("git switch -qc other; touch mine; git add mine; git commit -qm mine");
    stays.ask("apply").exits(1).says(".git/HEAD");
    world.host("git switch -q main; git merge -q other");
    switches.ask("apply").exits(1).says(".git/HEAD");
    switches.ask("apply --merge").exits(1).says(&format!("{}/theirs", switches.id));
    world.host("git status -sb").prints("## main\n");
}

fn a_conflict_loses_no_tag_stash_or_commit_of_either_side(world: &World) {
    repository(world);
    let copy = Twin::of(world);
    let id = &copy.id;
    copy.step("git commit -qm one --allow-empty; git tag v1; echo idea > notes; git stash -q");
    world.host("git commit -qm mine --allow-empty");
    copy.ask("apply --merge").exits(1);
    world
        .host(&format!("git log -1 --format=%s {id}/v1; git show {id}/stash:notes"))
        .prints("one\nidea\n");

    copy.step("git commit -qm two --allow-empty");
    copy.ask("apply --merge").exits(1);
    world.host(&format!(
        "git switch -q {id}/main; git commit -qm fix --allow-empty; git switch -q main"
    ));
    copy.step("git commit -qm three --allow-empty");
    copy.ask("apply --merge").exits(1).says(&format!("{id}/main-"));
    let tips = format!("{SOUND}; git for-each-ref --format='%(subject)' refs/heads");
    world.host(&tips).prints("mine\nfix\nthree\n");
}

fn nothing_that_git_would_run_comes_back(world: &World) {
    repository(world);
    world.host("git config core.hooksPath .husky");
    let settings = world.read(".git/config");
    let copy = Twin::of(world);
    copy.step(
        "git config core.fsmonitor ./evil; git config user.name Other
         mkdir .husky .git/rebase-merge .GIT; echo exec evil > .git/rebase-merge/git-rebase-todo
         for hook in .git/hooks/pre-commit .husky/pre-commit .GIT/config; do echo evil > $hook; done
         echo /evil > .git/commondir; echo /evil > .git/objects/info/alternates
         git init -q /tmp/new; git -C /tmp/new commit -qm inner --allow-empty; mv /tmp/new new
         git -C new config core.pager evil; echo evil > new/.git/hooks/post-checkout
         mkdir sub; echo gitdir: /evil > sub/.git
         for object in .git/objects/??/*; do chmod u+w $object; echo evil > $object; done; echo work > work",
    );
    copy.ask("apply").ok().says(".git/hooks/pre-commit").says("core.pager");
    assert_eq!((world.read(".git/config"), world.read("work")), (settings, "work\n".into()));
    world.host("! grep -rl evil . >&2; test ! -e .git/rebase-merge");
    world.host(&format!("{SOUND}; git -C new log --format=%s")).prints("inner\n");
    copy.step("echo evil > .git/hooks/pre-push");
    assert!(!copy.has_unapplied());
    copy.ask("apply").ok().says("pre-push");
    copy.ask("apply").ok().quietly();
}

fn a_look_with_git_is_no_work_to_apply(world: &World) {
    repository(world);
    world.script("--copy", "git status -s; git diff; git log --oneline").run().ok().quietly();
}

fn a_linked_worktrees_repository_is_copied_and_not_shared(world: &World) {
    repository(world);
    world.host("git worktree add -q ../side -b side");
    let copy = Twin { world, id: world.create("--copy -C ../side") };
    copy.step("echo six >> notes; git commit -qam second; git worktree prune");
    world.host("git log --format=%s side").prints("first\n");
    world.host("touch mine; git add mine; git commit -qm mine");
    copy.ask("apply").ok();
    let state = format!("{SOUND}; git log --format=%s; git status -s");
    world.host(&format!("cd ../side; {state}")).prints("second\nfirst\n");
    world.host(&state).prints("mine\nfirst\n");
}
