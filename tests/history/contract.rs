//! What each history command does, with each of its flags.

use serde_json::{Value, json};

use super::{Stage, assert_same, both_ways, id};
use crate::{
    cases,
    harness::{Cases, Run, World, wait_until},
};

pub fn cases() -> Cases {
    both_ways![
        the_log_lists_each_kind_of_entry,
        undo_goes_further_back_and_redo_comes_forward,
        undo_takes_an_id_or_paths,
        a_conflict_changes_nothing_unless_markers_are_wanted,
        restore_equals_a_checkpoint_and_can_be_undone,
        diff_compares_steps_checkpoints_and_the_present,
    ]
    .and(cases![
        a_sandbox_id_brings_its_own_history,
        going_back_needs_force_while_a_command_writes,
        bad_requests_are_refused_with_the_right_status,
        the_store_is_checked_collected_and_forgotten,
    ])
    .once()
}

fn column(entries: &Value, field: &str) -> Value {
    entries.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

fn the_log_lists_each_kind_of_entry(stage: &Stage) {
    stage.run("log --json").ok().prints("[]\n");
    stage.host("echo 1 > kept; echo 1 > gone");
    stage.step("echo 2 > kept; rm gone; mkdir empty; ln -s kept link");
    stage.step("true");
    stage.write("mine", "by hand");
    let named = stage.run("checkpoint create good").ok().line();
    stage.run("undo").ok();
    stage.run("redo").ok();
    stage.step("rm mine");
    stage.run("restore good").ok();

    let log = Value::from(stage.log());
    let kinds =
        json!(["restore", "action", "redo", "undo", "manual", "outside", "action", "outside"]);
    assert_eq!(column(&log, "kind"), kinds);
    assert_eq!(json!([log[4]["id"], log[4]["label"]]), json!([named, "good"]));
    assert_eq!(log[6]["changes"], json!({"added": 1, "modified": 1, "deleted": 1}));
    assert!(log[6]["sandbox"].is_string() && log[6].get("session") == Some(&Value::Null));
    log[6]["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    let kinds_with = |flags| column(&stage.run(&format!("log --json {flags}")).ok().json(), "kind");
    assert_eq!(kinds_with("-n 2"), json!(["restore", "action"]));
    assert_eq!(kinds_with("mine"), json!(["restore", "action", "outside"]));
    assert_eq!(kinds_with("--since 20m"), kinds);
    assert_eq!(kinds_with("--since 2999-01-01"), json!([]));
    stage.run("log -p -n 1").ok().shows("+by hand");
}

fn undo_goes_further_back_and_redo_comes_forward(stage: &Stage) {
    stage.run("undo").exits(1).says("nothing to undo");
    for word in ["a", "b", "c"] {
        stage.step(&format!("echo {word} >> file"));
    }
    stage.write("mine", "by hand");
    let entries = stage.log().len();
    stage.run("undo --dry-run").ok().shows("Would undo").shows("~ file");
    assert_eq!(stage.log().len(), entries);
    for (command, content) in [
        ("undo", "a\nb\n"),
        ("undo", "a\n"),
        ("redo", "a\nb\n"),
        ("redo", "a\nb\nc\n"),
        ("undo", "a\nb\n"),
    ] {
        stage.run(command).ok().shows("~ file");
        assert_eq!(
            (stage.read("file"), stage.read("mine")),
            (content.into(), "by hand".into()),
            "{command}"
        );
    }
    stage.step("touch other");
    stage.run("redo").exits(1).says("nothing to redo");
    for _ in 0..3 {
        stage.run("undo").ok();
    }
    assert_eq!(stage.run("undo --json").exits(1).json()["error"]["kind"], "nothing_to_do");
    assert_eq!(stage.snapshot().len(), 1);
}

fn undo_takes_an_id_or_paths(stage: &Stage) {
    stage.host("mkdir .sandbar sub");
    stage.step("touch first");
    let first = id(stage, 0);
    stage.step("touch top sub/one sub/two");
    stage.run(&format!("undo {}", &first[..7])).ok();
    stage.run(&format!("undo {first}")).exits(1).says("undone already");
    stage.run("-C sub undo -- one ../top").ok();
    stage.host("find . -type f").prints("./sub/two\n");
    stage.run("undo").ok().shows("- sub/two");

    stage.write("mine", "by hand");
    stage.run("checkpoint create").ok();
    let undone = stage.run(&format!("undo --json {}", id(stage, 1))).ok().json();
    assert_eq!(undone["files"], json!([{"path": "mine", "kind": "deleted"}]));
    assert!(!stage.exists("mine"));
}

fn a_conflict_changes_nothing_unless_markers_are_wanted(stage: &Stage) {
    stage.write("file", "old\n");
    stage.step("echo theirs > file; touch other");
    stage.write("file", "mine\n");
    let before = stage.snapshot();
    stage.run("undo").exits(1).prints("").says("conflict in file").says("--merge");
    assert_same(&stage.snapshot(), &before);

    stage.run("undo --merge").exits(1).shows("conflict: file");
    let merged = stage.read("file");
    assert!(
        ["<<<<<<<", "mine\n", "old\n", ">>>>>>>"].iter().all(|part| merged.contains(part)),
        "{merged}"
    );
    assert!(!stage.exists("other"));
    stage.run("redo").ok();
    assert_same(&stage.snapshot(), &before);
}

fn restore_equals_a_checkpoint_and_can_be_undone(stage: &Stage) {
    stage.host("echo 1 > a; echo 1 > b");
    let start = stage.snapshot();
    stage.step("echo 2 > a; echo 2 > b");
    let (step, after_step) = (id(stage, 0), stage.snapshot());
    stage.write("unsaved", "in no checkpoint yet");
    let latest = stage.snapshot();

    stage.run(&format!("restore --dry-run {step}")).ok().shows("- unsaved");
    assert_same(&stage.snapshot(), &latest);
    stage.run(&format!("restore {step}")).ok().shows("- unsaved");
    assert_same(&stage.snapshot(), &after_step);
    stage.run("undo").ok();
    assert_same(&stage.snapshot(), &latest);
    stage.run(&format!("restore --before {step} -- a")).ok();
    stage.host("cat a b unsaved").prints("1\n2\nin no checkpoint yet");
    stage.run(&format!("restore --before {step}")).ok();
    assert_same(&stage.snapshot(), &start);
}

fn diff_compares_steps_checkpoints_and_the_present(stage: &Stage) {
    stage.host("echo 1 > a; echo secret > .gitignore");
    stage.run("checkpoint create start").ok();
    stage.step("echo 2 > a");
    let middle = id(stage, 0);
    stage.step("echo new > b; echo key > secret");
    stage.write("c", "by hand\n");
    let paths =
        |flags: &str| column(&stage.run(&format!("diff --json {flags}")).ok().json(), "path");
    assert_eq!(paths(""), json!(["b"]));
    assert_eq!(paths("--turn --all"), json!(["b", "secret"]));
    assert_eq!(paths("start"), json!(["a", "b", "c"]));
    assert_eq!(paths("start -- c"), json!(["c"]));
    let patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n";
    stage.run(&format!("diff start {middle}")).ok().prints(patch).quietly();
    stage
        .run("diff --stat start")
        .ok()
        .prints("~ a  2 +-\n+ b  1 +\n+ c  1 +\n3 files changed, +3 -1\n");
    stage
        .run(&format!("show {middle}"))
        .ok()
        .shows("echo 2 > a")
        .shows("ended    exit 0")
        .shows(patch);
}

fn a_sandbox_id_brings_its_own_history(world: &World) {
    let sandbox = world.create("--name box");
    world.sh_in(&sandbox, "touch one two").ok();
    world.run("sandbox stop box").ok();
    let from_home =
        |words: &str| world.sandbar(words.split(' ')).current_dir(&world.home).run().ok();
    from_home("log --sandbox-id box").shows("touch one two");
    from_home("undo --sandbox-id box -- one");
    assert!(!world.exists("one") && world.exists("two"));
    assert_eq!(world.run("sandbox show box --json").json()["state"], "stopped");
}

fn going_back_needs_force_while_a_command_writes(world: &World) {
    let sandbox = world.create("");
    world.sh_in(&sandbox, "touch first").ok();
    let first = id(world, 0);
    let writer = format!("--sandbox-id {sandbox} --detach");
    world.script(&writer, "while :; do echo more >> log; sleep 0.02; done").run().ok();
    wait_until("the job writes", || world.exists("log"));
    world.run(&format!("undo {first}")).exits(1).says("--force");
    assert!(world.exists("first"));
    world.run(&format!("undo --force {first}")).ok();
    assert!(!world.exists("first"));
}

fn bad_requests_are_refused_with_the_right_status(world: &World) {
    world.sh("touch file").ok();
    world.run("checkpoint create taken").ok();
    for (words, code, reason) in [
        ("show nothing", 1, "no checkpoint nothing"),
        ("restore nothing", 1, "no checkpoint nothing"),
        ("restore taken -- mistyped", 1, "mistyped"),
        ("undo file", 1, "put -- before it"),
        ("diff file", 1, "put -- before it"),
        ("log --sandbox-id nobody", 1, "nobody"),
        ("checkpoint create taken", 1, "already"),
        ("undo -- ../home", 2, "outside the workspace"),
        ("undo --turn taken", 2, "cannot be used with"),
        ("log --since whenever", 2, "such as 20m"),
        ("restore", 2, "<ID>"),
    ] {
        world.run(words).exits(code).prints("").says(reason);
        let error = world.run(&format!("--json {words}")).exits(code).json();
        assert!(
            error["error"]["kind"].is_string() && error["error"]["message"].is_string(),
            "{words}"
        );
    }
    assert!(world.exists("file"));
}

fn the_store_is_checked_collected_and_forgotten(world: &World) {
    world.sh("head -c 2000000 /dev/urandom > noise").ok();
    world.sh("rm noise").ok();
    let report = world.run("checkpoint gc --json --max-size 1K").ok().json();
    assert!(
        report["entries_dropped"] == 0 && report["bytes_after"].as_u64() > Some(2_000_000),
        "{report}"
    );
    world.run("checkpoint check --read-data").ok().shows("sound");

    let files = || walkdir::WalkDir::new(&world.state).into_iter().map(Result::unwrap);
    let largest = files().max_by_key(|file| file.metadata().unwrap().len()).unwrap().into_path();
    let mut bytes = std::fs::read(&largest).unwrap();
    bytes[1_000_000] ^= 1;
    std::fs::write(&largest, bytes).unwrap();
    world.run("checkpoint check --read-data").exits(1).shows("damaged");
    world.run("undo").exits(1);
    assert!(!world.exists("noise"));

    world.run("checkpoint forget").ok().shows("Forgot 3 checkpoints");
    assert!(world.log().is_empty());
    assert!(files().map(|file| file.metadata().unwrap().len()).sum::<u64>() < 500_000);
    world.run("checkpoint check --read-data").ok();
}
