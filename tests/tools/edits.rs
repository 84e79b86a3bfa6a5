//! Edits beside the user's own, and their diffs.

use sandbar_agent::tools::Preview;
use serde_json::{Value, json};

use super::{assert_has, session::Session};
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![
        the_models_own_commands_are_not_taken_for_the_user,
        a_file_of_any_length_replaces_any_other
    ]
    .everywhere()
    .and(cases![a_change_by_the_user_is_not_overwritten, a_link_and_its_target_are_one_file])
    .caller_only()
    .and(
        cases![
            a_change_by_the_user_is_not_hidden_by_the_models_own,
            a_change_by_the_user_is_not_taken_for_a_jobs,
            an_edit_is_shown_as_a_diff_before_and_after,
        ]
        .once(),
    )
}

const UNSEEN: &str = "has changed since you read it";

fn read(path: &str) -> Value {
    json!({"path": path})
}

fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

fn a_change_by_the_user_is_not_overwritten(world: &World) {
    world.host("mkdir sub; for name in edited deleted unread; do echo old > $name; done");
    let session = Session::new(world);
    session.ok("read_file", read("edited"));
    session.ok("read_file", read("deleted"));
    session.ok("write_file", write("written", "first"));
    session.refused("read_file", read("made"));
    let session = session.resumed(world);
    world.host("rm deleted; for name in edited written made unread; do echo user > $name; done");

    for path in ["edited", "./sub/../edited", "written", "made", "deleted"] {
        assert_has(&session.refused("write_file", write(path, "model")), UNSEEN);
    }
    world.host("cat edited written made; ! test -e deleted").prints("user\nuser\nuser\n");
    session.ok("read_file", read("edited"));
    session.refused("read_file", read("deleted"));
    for path in ["edited", "edited", "deleted", "unread"] {
        session.ok("write_file", write(path, "model"));
        assert_eq!(world.read(path), "model");
    }
}

fn a_link_and_its_target_are_one_file(world: &World) {
    world.host("mkdir dir; echo old > dir/file; ln -s dir/file link; ln -s dir way");
    let session = Session::new(world);
    for (seen, written) in [("link", "dir/file"), ("dir/file", "link"), ("link", "way/file")] {
        session.ok("read_file", read(seen));
        world.host("echo user >> dir/file");
        assert_has(&session.refused("write_file", write(written, "model")), UNSEEN);
        session.ok("read_file", read(seen));
        session.sh("echo own >> link");
        session.ok("write_file", write(written, "model\n"));
    }
    session.refused("read_file", read("way/new"));
    world.write("dir/new", "user");
    assert_has(&session.refused("write_file", write("way/new", "model")), UNSEEN);
}

fn the_models_own_commands_are_not_taken_for_the_user(world: &World) {
    world.write("file", "one\r\n-- two\nthree");
    let session = Session::new(world);
    for command in
        ["sed -i /two/d file", "echo more >> file", "chmod +x file; echo x > file", "rm file"]
    {
        session.ok("read_file", read("file"));
        session.sh(command);
        session.sh("printf 'and more' >> file");
        session.ok("write_file", write("file", "one\r\n-- two\nthree"));
    }
    session.sh("rm file");
    session.ok("write_file", write("file", "new"));
    session.ok("undo", json!({}));
    session.ok("write_file", write("file", "newer"));
}

fn a_change_by_the_user_is_not_hidden_by_the_models_own(world: &World) {
    world.write("file", "one\ntwo\n");
    let session = Session::new(world);
    // Before the model read it, though it is recorded only later.
    world.host("echo three >> file");
    session.ok("read_file", read("file"));
    session.sh("sed -i s/one/1/ file");
    session.ok("write_file", write("file", "one\ntwo\n"));

    world.host("echo user >> file");
    session.sh("sed -i s/one/1/ file");
    assert_has(&session.refused("write_file", write("file", "")), UNSEEN);
    let told = session.ok("edit_file", json!({"path": "file", "old": "two", "new": "2"}));
    assert_has(&told, "that change is kept");
    assert_has(&session.refused("write_file", write("file", "")), UNSEEN);
    assert_eq!(world.read("file"), "1\n2\nuser\n");

    session.ok("read_file", read("file"));
    session.sh("echo model >> file");
    world.host("sed -i s/model/mine/ file");
    assert_has(&session.refused("write_file", write("file", "")), UNSEEN);
}

fn a_change_by_the_user_is_not_taken_for_a_jobs(world: &World) {
    world.write("file", "old");
    let session = Session::new(world);
    session.ok("read_file", read("file"));
    session.ok("shell", json!({"command": world.long_sleep(), "background": true}));
    world.write("file", "user");
    assert_has(&session.ok("job", json!({"id": 1, "action": "stop"})), "modified file");
    assert_has(&session.refused("write_file", write("file", "model")), UNSEEN);
    assert_has(&session.refused("undo", json!({})), "no step left");
    assert_eq!(world.read("file"), "user");
}

fn an_edit_is_shown_as_a_diff_before_and_after(world: &World) {
    world.host(r"printf 'a\r\nb\r\n' > edited; echo a > unread; echo a > previewed");
    let session = Session::new(world);
    let edit = json!({"path": "edited", "old": "b", "new": "c"});
    let diff = "--- a/edited\n+++ b/edited\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n";
    let preview = Preview::Edit { path: "edited".into(), diff: diff.into() };
    assert_eq!(session.preview("edit_file", edit.clone()), preview);
    assert_eq!(world.read("edited"), "a\r\nb\r\n");
    assert_eq!(session.answer("edit_file", edit).diff.unwrap(), diff);

    let written = |path| session.answer("write_file", write(path, "b\n")).diff.unwrap();
    assert_eq!(written("unread"), "--- a/unread\n+++ b/unread\n@@ -1 +1 @@\n-a\n+b\n");
    assert_eq!(written("new"), "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+b\n");

    session.preview("write_file", write("previewed", "model"));
    world.write("previewed", "changed while the question was open");
    assert_has(&session.refused("write_file", write("previewed", "model")), UNSEEN);
}

fn a_file_of_any_length_replaces_any_other(world: &World) {
    let session = Session::new(world);
    for length in [1 << 20, 128 << 10, 5, 0, (128 << 10) + 1] {
        // Each write reads the one before, and would be refused if that had not come back whole.
        session.ok("write_file", write("file", &"x".repeat(length)));
        assert_eq!(session.sh("wc -c < file"), format!("{length}\n[exit 0]"));
    }
}
