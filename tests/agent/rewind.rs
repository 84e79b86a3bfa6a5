//! `sandbar session rewind`, and what the model is told of the user's own undos.

use serde_json::json;

use super::{
    assert_has, assert_has_all, calls, conversation, edit, run, say, serve, sessions, shell, text,
    turn,
};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![files_and_conversation_go_back_together_and_nothing_is_lost]
        .needing(&["git"])
        .caller_only()
        .and(
            cases![
                a_conflict_in_any_turn_changes_nothing,
                the_models_own_undos_are_rewound_too,
                the_models_undo_is_part_of_its_turn,
                turns_whose_checkpoints_are_gone_keep_their_files_and_words,
                either_half_goes_back_alone_and_the_model_is_told,
                the_model_hears_once_of_an_undo_that_was_not_its_own,
            ]
            .once(),
        )
        .and(
            cases![a_copy_is_rewound_and_the_directory_left_alone]
                .on(&["local", "memory"])
                .caller_only(),
        )
}

fn files_and_conversation_go_back_together_and_nothing_is_lost(world: &World) {
    world.write("list", "1\n2\n3\n4\n5\n6\n7\n");
    world.host(
        "echo .env > .gitignore; echo KEY > .env; git init -q; git add -A; git commit -qm first",
    );
    let id = turn(world, "good", [shell("echo good > kept"), say("One.")]).0["session"].clone();
    let (id, good) = (text(&id), world.snapshot());
    turn(world, "--continue bad", [calls([edit("list", "1", "one")]), say("Two.")]);
    turn(world, "--continue worse", [shell("rm .env kept; git commit -qam oops"), say("Three.")]);
    world.host("echo mine >> list");

    let before = world.snapshot();
    world.run(&format!("session rewind {id} 2 --dry-run")).ok().shows("+ .env");
    world.run(&format!("session rewind {id} 4")).exits(2).says("has 3 turns");
    assert!(world.snapshot() == before && sessions(world).len() == 1);

    let rewound = world.run(&format!("session rewind {id} 2 --json")).ok().json();
    assert_eq!(json!([rewound["turns"], rewound["prompt"]]), json!([2, "bad"]));
    assert_eq!(world.read("list"), "1\n2\n3\n4\n5\n6\n7\nmine\n");
    for path in [".env", "kept"].map(std::path::Path::new) {
        assert_eq!(world.snapshot()[path], good[path]);
    }
    world.host("git log --format=%s").prints("first\n");
    let said = conversation(&turn(world, "--continue anew", [say("Four.")]).1[0]);
    assert!(
        said.contains("One.") && ["bad", "worse", "[Sandbar]"].iter().all(|it| !said.contains(it))
    );

    world.sh("touch later").ok();
    world.run(&format!("undo {}", text(&rewound["files"]["entry"]["id"]))).ok();
    assert!(!world.exists(".env") && world.read("list").starts_with("one"));
    let (_, heard) = turn(world, &format!("-s {} on", text(&rewound["backup"])), [say("Five.")]);
    assert_has(&conversation(&heard[0]), "worse");
}

fn a_conflict_in_any_turn_changes_nothing(world: &World) {
    let id = turn(world, "one", [shell("echo a > a"), say("One.")]).0["session"].clone();
    turn(world, "--continue two", [shell("echo b > b"), say("Two.")]);
    world.write("a", "mine\n");
    let before = (world.snapshot(), sessions(world));
    world.run(&format!("session rewind {} 1", text(&id))).exits(1).says("conflict in a");
    assert_eq!((world.snapshot(), sessions(world)), before);
}

fn the_models_own_undos_are_rewound_too(world: &World) {
    let undo = || calls([("undo", json!({}))]);
    let id = turn(world, "one", [shell("echo a > a"), say("One.")]).0["session"].clone();
    let first = world.snapshot();
    turn(
        world,
        "--continue two",
        [undo(), shell("touch b"), undo(), shell("touch c"), say("Two.")],
    );
    assert!(!world.exists("a") && !world.exists("b"));
    world.run(&format!("session rewind {}", text(&id))).ok();
    assert_eq!(world.snapshot(), first);
    world.run(&format!("session rewind {}", text(&id))).ok();
    assert!(world.snapshot().is_empty());
}

fn the_models_undo_is_part_of_its_turn(world: &World) {
    let undo = || calls([("undo", json!({}))]);
    turn(world, "one", [shell("echo a > a"), say("One.")]);
    let first = world.snapshot();
    let (second, _) = turn(world, "--continue two", [undo(), say("Two.")]);
    assert_eq!(second["changes"], json!([{"path": "a", "kind": "deleted", "lines": [0, 1]}]));

    // This turn cancels out, so `undo --turn` would take back the one before.
    let model = serve([shell("touch b"), undo(), say("Three.")]);
    let third = run(world, &model, "--continue three").run().ok().says("No file changed");
    assert!(!third.stderr.contains("undo --turn"), "{}", third.stderr);

    world.run("diff --turn").ok().shows("deleted file");
    world.run("undo --turn").ok();
    assert_eq!(world.snapshot(), first);
    world.run("undo --turn").ok();
    assert!(world.snapshot().is_empty());
}

fn turns_whose_checkpoints_are_gone_keep_their_files_and_words(world: &World) {
    let id = turn(world, "one", [shell("touch a"), say("One.")]).0["session"].clone();
    world.run("checkpoint forget").ok();
    turn(world, "--continue two", [shell("touch b"), say("Two.")]);
    let (rewind, before) =
        (format!("session rewind {} 1", text(&id)), (world.snapshot(), sessions(world)));
    world.run(&rewind).exits(1).says("history no longer holds");
    assert_eq!((world.snapshot(), sessions(world)), before);
    world.run(&format!("{rewind} --conversation")).ok();
}

fn either_half_goes_back_alone_and_the_model_is_told(world: &World) {
    let id = turn(world, "make-a", [shell("touch a"), say("One.")]).0["session"].clone();
    let rewind = |flags| world.run(&format!("session rewind {} {flags}", text(&id)));
    rewind("--files").ok().shows("- a");
    rewind("--files").exits(1).says("nothing to undo");
    let (_, heard) = turn(world, "--continue make-b", [shell("touch b"), say("Two.")]);
    assert_has_all(&conversation(&heard[0]), &["make-a", "undid", "that changed: a"]);

    rewind("--conversation").ok();
    let said = conversation(&turn(world, "--continue more", [say("Three.")]).1[0]);
    assert!(world.exists("b") && !said.contains("make-b"));
    assert_has_all(&said, &["kept their changes", "that changed: a"]);
}

fn the_model_hears_once_of_an_undo_that_was_not_its_own(world: &World) {
    turn(
        world,
        "go",
        [shell("touch a"), shell("touch b"), calls([("undo", json!({}))]), say("One.")],
    );
    assert!(!world.exists("b"));
    world.run("undo").ok();
    turn(world, "--continue more", [say("Two.")]);
    let said = conversation(&turn(world, "--continue last", [say("Three.")]).1[0]);
    assert_eq!(said.matches("- undid").count(), 1, "{said}");
    assert_has(&said, "touch a; that changed: a");
}

fn a_copy_is_rewound_and_the_directory_left_alone(world: &World) {
    world.write("a", "mine\n");
    let id = turn(world, "--copy go", [shell("rm a; touch b"), say("One.")]).0["session"].clone();
    world.run(&format!("session rewind {}", text(&id))).ok().says("--sandbox-id");
    let (_, heard) = turn(world, "--continue look", [shell("ls"), say("Two.")]);
    assert_eq!(heard[1].results, ["a\n[exit 0]"]);
    assert_eq!(world.snapshot().len(), 1);
}
