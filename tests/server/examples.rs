//! The examples in `examples/http` do what they show.

use super::serve;
use crate::{
    cases,
    harness::{Cases, Ran, Run, World},
};

pub fn cases() -> Cases {
    cases![the_curl_example_works]
        .needing(&["curl"])
        .and(cases![the_python_example_works].needing(&["python3"]))
        .once()
}

fn run(world: &World, program: &str, example: &str) -> Ran {
    let (server, api) = serve(world, "");
    let path = format!("{}/../../examples/http/{example}", env!("CARGO_MANIFEST_DIR"));
    let mut command = world.command(program);
    command.arg(path).env("SANDBAR_REMOTE", &server.url).env("SANDBAR_TOKEN", &server.token);
    let ran = command.run().ok().quietly();
    assert!(api.ids().is_empty());
    ran
}

fn the_curl_example_works(world: &World) {
    run(world, "sh", "curl.sh")
        .shows(r#""stdout":"3 notes.txt\n""#)
        .shows("tick 3\n")
        .shows("\none\ntwo\nthree\n");
}

fn the_python_example_works(world: &World) {
    run(world, "python3", "client.py")
        .prints("tick 1\ntick 2\ntick 3\nexit code 0\nafter rm: []\nafter undo: ['count.py']\n");
}
