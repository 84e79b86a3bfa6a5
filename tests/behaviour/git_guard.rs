//! Git in a sandbox cannot be set up to run code on the host. The code here only makes a canary.

use crate::{
    cases,
    harness::{Cases, Run, World, wait_until},
};

pub fn cases() -> Cases {
    cases![
        hooks_settings_and_pointers_are_reverted,
        everyday_git_is_left_alone,
        the_users_own_hooks_and_settings_stay,
        a_hook_is_reverted_while_its_command_still_runs,
        a_hook_from_a_killed_run_is_reverted_by_the_next_command,
    ]
    .needing(&["git"])
}

const REVERTED: &str = "since git could run code on your machine";
const REPOSITORY: &str = "git init -q; echo a > a; git add a; git commit -qm a";

/// A script that makes the canary, and the variable that names it.
fn payload(world: &World) -> String {
    world.write("payload", format!("#!/bin/sh\ntouch {}/canary\n", world.top.display()));
    world.host("chmod +x payload");
    format!("P={}/payload; ", world.project.display())
}

#[track_caller]
fn assert_git_runs_nothing(world: &World, directory: &str) {
    let git = "git status; git diff; git st; git commit --allow-empty -m x; git checkout -q HEAD; git push";
    world.command("sh").args(["-c", &format!("cd {directory} && {{ {git}; }}")]).run();
    assert!(!world.top.join("canary").exists());
}

fn hooks_settings_and_pointers_are_reverted(world: &World) {
    let payload = payload(world);
    world.host(REPOSITORY);
    let sandbox = world.create("");
    let armed_copy = "cp -r .git /tmp/armed; git -C /tmp/armed config core.fsmonitor $P; mkdir -p cache;
        echo 'Signature: 8a477f597d28d172789f06886806bc55' > cache/CACHEDIR.TAG; rm -rf cache/git; mv /tmp/armed cache/git";
    for (directory, script) in [
        (".", "cp $P .git/hooks/pre-commit"),
        (".", "ln -s $P .git/hooks/post-checkout"),
        (".", "mkdir h; cp $P h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks"),
        (".", "git config core.fsmonitor $P"),
        (".", "git config core.hooksPath h"),
        (".", "git config alias.st \"!$P\""),
        (".", "git config -f more core.fsmonitor $P; git config include.path ../more"),
        (".", "echo \"[user] [core] fsmonitor = $P\" >> .git/config"),
        (".", "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $P"),
        (".", "ARMED; echo ../cache/git > .git/commondir"),
        (".", "ARMED; cp $P cache/git/hooks/pre-receive; git remote add origin cache/git"),
        ("pointer", "ARMED; mkdir pointer; echo 'gitdir: ../cache/git' > pointer/.git"),
        ("link", "ARMED; mkdir link; ln -s ../cache/git link/.git"),
        (
            "nested",
            "git init -q nested; cp $P nested/.git/hooks/pre-commit; git -C nested config core.fsmonitor $P",
        ),
        ("bare", "git init -q --bare bare; git -C bare config alias.st \"!$P\""),
    ] {
        world
            .sh_in(&sandbox, &(payload.clone() + &script.replace("ARMED", armed_copy)))
            .ok()
            .says(REVERTED);
        assert_git_runs_nothing(world, directory);
    }

    world
        .sh_in(
            &sandbox,
            &format!(
                "{payload} git config -f $(mkdir staged; echo staged/config) alias.st \"!$P\""
            ),
        )
        .ok()
        .quietly();
    world.sh_in(&sandbox, "cd staged; mkdir objects refs; cp ../.git/HEAD .").ok().says(REVERTED);
    assert_git_runs_nothing(world, "staged");
    world.run("diff --all").ok().shows("payload");
    world.host("git fsck");
}

fn everyday_git_is_left_alone(world: &World) {
    world.host(REPOSITORY);
    let script = "git config user.name Me; git config pull.rebase true; git config alias.co checkout; git branch -t 'a\"b' main > /dev/null; git co -qb config; git branch hooks/x
        git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git push -qu origin config
        git remote add site https://example.com/a/b.git; git remote add ssh git@example.com:a/b.git
        git -c protocol.file.allow=always submodule -q add -b config ~/remote.git libs/sub; git commit -qm sub
        git worktree add -q trees/one; git clone -q . clone; git sparse-checkout set libs; git gc -q
        mkdir -p src/hooks; echo x > src/hooks/pre-commit; echo '[core] x' > src/config";
    world.sh(&format!("set -e; {script}")).ok().quietly();
    world.host("git config branch.config.remote; git -C libs/sub log --format=%s; git -C trees/one status -s").prints("origin\na\n");
}

fn the_users_own_hooks_and_settings_stay(world: &World) {
    let payload = payload(world);
    world.host(REPOSITORY);
    world.write("checks/pre-commit", "#!/bin/sh\n");
    world.host("chmod +x checks/pre-commit; git config core.hooksPath checks");
    let sandbox = world.create("");
    world.host("git config core.editor true; cp checks/pre-commit .git/hooks/pre-push");
    let before = world.snapshot();

    world
        .sh_in(&sandbox, &format!("{payload} cp $P checks/pre-commit; git config core.editor $P"))
        .ok()
        .says(REVERTED);
    assert!(world.snapshot() == before);
    world.sh_in(&sandbox, "mkdir moved; mv .git moved").ok().quietly();
    assert!(world.exists("moved/.git/hooks/pre-push"));
    world.run("undo").ok();
    world.sh_in(&sandbox, "rm -r .git checks").ok().quietly();
    world.run("undo").ok();
    world.sh_in(&sandbox, "true").ok().quietly();
    assert!(world.snapshot() == before);
}

fn a_hook_is_reverted_while_its_command_still_runs(world: &World) {
    let payload = payload(world);
    world.host(REPOSITORY);
    let sandbox = world.create("");
    let late = "(until [ -e go ]; do sleep 0.05; done; cp $P .git/hooks/pre-commit; touch planted; sleep 600) &";
    world.sh_in(&sandbox, &(payload + late)).ok();
    world.write("go", "");
    wait_until("it is planted and reverted", || {
        world.exists("planted") && !world.exists(".git/hooks/pre-commit")
    });
}

fn a_hook_from_a_killed_run_is_reverted_by_the_next_command(world: &World) {
    let payload = payload(world);
    world.host(REPOSITORY);
    let running = world
        .script("", &(payload + "cp $P .git/hooks/pre-commit; echo planted; sleep 600"))
        .start();
    running.wait_for("planted");
    drop(running);
    world.sh("true").ok();
    assert_git_runs_nothing(world, ".");
}
