//! What a command can do to a workspace, and that `undo` takes it back.

use super::{Stage, assert_same, both_ways, git_state, id, repository};
use crate::harness::Cases;

pub fn cases() -> Cases {
    both_ways![whatever_a_command_destroys_comes_back].needing(&["git"]).and(
        both_ways![
            undo_keeps_what_the_user_and_another_sandbox_did_since,
            no_command_can_hide_a_file_from_history,
            a_changed_type_is_put_right_and_nothing_outside_is_written,
        ]
        .caller_only(),
    )
}

fn whatever_a_command_destroys_comes_back(stage: &Stage) {
    repository(stage);
    stage.host("echo staged >> README; git add README; echo unstaged >> src/main.txt; echo new > untracked; chmod 500 src");
    let git = git_state(stage, ".");
    for damage in [
        "chmod -R u+w .; rm -rf ./* ./.[!.]*",
        "git clean -qfdx; chmod u+w src; git reset -q --hard HEAD~",
        "rm -rf node_modules/*; chmod 000 src",
    ] {
        let mut before = stage.snapshot();
        stage.step(damage);
        stage.run("undo").ok();
        let mut after = stage.snapshot();
        // Git's own files are merged, unless the whole repository went.
        for files in [&mut before, &mut after].into_iter().filter(|_| damage.starts_with("git")) {
            files.retain(|path, _| !path.starts_with(".git"));
        }
        assert_same(&after, &before);
        assert_eq!(git_state(stage, "."), git, "{damage}");
    }
}

fn undo_keeps_what_the_user_and_another_sandbox_did_since(stage: &Stage) {
    stage.host("seq 9 > file; mkdir dir");
    stage.step("sed -i s/5/five/ file; mkdir made; touch made/theirs");
    let step = id(stage, 0);
    stage.host("sed -i s/1/one/ file; touch made/mine");
    stage.sh("sed -i s/9/nine/ file").ok();
    stage.run(&format!("undo {step}")).ok();
    assert_eq!(stage.read("file"), "one\n2\n3\n4\n5\n6\n7\n8\nnine\n");
    stage.host("ls made").prints("mine\n");
}

fn no_command_can_hide_a_file_from_history(stage: &Stage) {
    stage.write("src/work", "first\n");
    stage.write(".gitignore", "");
    stage.step("echo '*' > .gitignore; printf 'Signature: 8a477f597d28d172789f06886806bc55' | tee CACHEDIR.TAG > src/CACHEDIR.TAG");
    stage.write("src/later", "the user's\n");
    let hidden = stage.snapshot();
    stage.step("echo spoilt > src/work; rm src/later");
    stage.run("undo").ok();
    assert_same(&stage.snapshot(), &hidden);
    stage.step("mv src __pycache__");
    stage.step("rm -r __pycache__");
    while stage.run("undo").code == 0 {}
    stage.host("cat .gitignore src/*").prints("the user's\nfirst\n");
}

fn a_changed_type_is_put_right_and_nothing_outside_is_written(stage: &Stage) {
    stage.write("../outside/inner", "canary");
    stage.host("echo file > file; echo other > other; mkdir dir; echo inner > dir/inner; echo more > dir/more");
    let before = stage.snapshot();
    stage.step("rm -r file dir; mkdir -p file/deep; touch file/deep/x; ln -s ../outside dir; ln -sf ../outside/inner other");
    let (step, after) = (id(stage, 0), stage.snapshot());
    for (words, state) in
        [("undo", &before), ("redo", &after), (&format!("restore --before {step}"), &before)]
    {
        stage.run(words).ok();
        assert_same(&stage.snapshot(), state);
    }
    stage.run(&format!("restore {step}")).ok();
    stage.run(&format!("restore --before {step} -- dir/more"));
    stage.host("ls ../outside; cat ../outside/inner").prints("inner\ncanary");
}
