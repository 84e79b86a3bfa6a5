//! Searching, listing and outlines.

use serde_json::json;

use super::{assert_has, session::Session};
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![files_text_and_symbols_are_found]
        .everywhere()
        .caller_only()
        .and(cases![a_search_reaches_no_further_than_a_command_and_never_hangs])
        .and(cases![answers_about_a_large_tree_are_cut_and_say_so].once())
}

fn files_text_and_symbols_are_found(world: &World) {
    world.write(".gitignore", "built/\n");
    world.write("src/lib.rs", "/// Like mean.\npub fn median() -> u8 {\n    mean()\n}\n");
    world.write("src/deep/mean.py", "def mean(xs):\r\n    pass\r\n");
    world.write("image", "mean\0");
    let session = Session::new(world);
    session.sh("mkdir built; echo 'fn mean() {}' > built/out.rs");

    assert_eq!(session.ok("list", json!({})), ".gitignore\nimage\nsrc/\nsrc/deep/\nsrc/lib.rs");
    assert_eq!(
        session.ok("list", json!({"glob": "*.rs", "all": true})),
        "built/out.rs\nsrc/lib.rs"
    );
    assert_eq!(
        session.ok("search", json!({"pattern": r"MEAN\(", "ignore_case": true})),
        "src/deep/mean.py\n1:def mean(xs):\nsrc/lib.rs\n3:    mean()"
    );
    assert_has(
        &session.ok("search", json!({"pattern": "fn mean"})),
        "no line matches\n[what git ignores",
    );
    assert_has(&session.refused("search", json!({"pattern": "mean("})), "the pattern is wrong");
    assert_has(&session.refused("list", json!({"path": "absent"})), "cannot search absent");

    assert_eq!(
        session.ok("outline", json!({})),
        "src/deep/mean.py\n1-2 def mean(xs)\nsrc/lib.rs\n2-4 pub fn median() -> u8"
    );
    assert_eq!(
        session.ok("outline", json!({"symbol": "stats::mean"})),
        "defined:\nsrc/deep/mean.py:1-2 def mean(xs)\nused:\nsrc/lib.rs\n3 in median: mean()"
    );
    assert_has(&session.refused("outline", json!({"path": "image"})), "no file there is in Rust");
}

fn a_search_reaches_no_further_than_a_command_and_never_hangs(world: &World) {
    world.write(world.home.join("secrets/canary"), "needle");
    world.host("ln -s ~/secrets out; ln -s . loop; mkfifo pipe .gitignore; echo needle > found");
    let session = Session::new(world);
    session.sh("ln -s /dev/zero /tmp/zero; truncate -s 1T /tmp/sparse; tr '\\0' x </dev/zero | head -c 20M >/tmp/line");
    assert_eq!(session.ok("search", json!({"pattern": "needle"})), "found\n1:needle");
    for path in ["pipe", "/tmp/zero", "/tmp/sparse", "/tmp/line"] {
        assert_has(&session.ok("search", json!({"pattern": "needle", "path": path})), "no line");
    }
    session.refused("search", json!({"pattern": "needle", "path": "out"}));
}

fn answers_about_a_large_tree_are_cut_and_say_so(world: &World) {
    for number in 0..600 {
        world.write(
            format!("a/{number}.c"),
            format!("int f{number}(void) {{\n\treturn last();\n}}\n"),
        );
    }
    world.write("z/last.c", "int last(void) { return 0; }\n");
    world.write("z/huge.c", "int x;\n".repeat(400_000));
    let session = Session::new(world);
    assert_eq!(session.ok("list", json!({})), "a/\nz/\n[one level only, since two are too many]");
    assert_has(&session.ok("search", json!({"pattern": "return"})), "[there are more");
    assert_has(&session.ok("outline", json!({})), "[there is more");
    assert_has(
        &session.ok("outline", json!({"path": "z"})),
        "z/huge.c\n(the file is larger than 2 MiB)",
    );
    let told = session.ok("outline", json!({"symbol": "last"}));
    assert!(told.starts_with("defined:\nz/last.c:1 int last(void)\nused:\n"), "{told:.300}");
    assert_has(&told, "[there is more");
}
