//! A machine that refuses namespaces, played by a namespace of the test's own.

use std::process::Command;

use crate::{
    cases,
    harness::{Cases, Run, World, has_docker},
};

const SWITCHED_OFF: &str = "echo 0 > /proc/sys/user/max_user_namespaces";
/// With a part of `/proc` covered, as in a container, a namespace is granted but cannot mount it.
const MOUNTS_REFUSED: &str = "mount --bind /dev/null /proc/uptime";

pub fn cases() -> Cases {
    cases![
        nothing_runs_and_the_fix_is_named,
        doctor_names_the_fix,
        a_sandbox_that_cannot_be_set_up_does_not_run,
    ]
    .and(cases![docker_stands_in_unless_a_driver_was_named].when(has_docker))
    .on(&["local"])
    .needing(&["unshare"])
}

/// `sandbar WORDS` after `refusal`, with no driver named.
fn refused(world: &World, refusal: &str, words: &str) -> Command {
    let mut command = world.command("unshare");
    // Only the namespace's root may mount in it.
    let user = if refusal == MOUNTS_REFUSED { "--map-root-user" } else { "--map-current-user" };
    command.args(["--user", user, "--keep-caps", "--mount", "sh", "-ec"]);
    command.arg(format!("{refusal}; exec \"$0\" {words}")).arg(&world.binary);
    command.env_remove("SANDBAR_SANDBOX_DRIVER");
    command
}

fn without_docker<'a>(world: &World, command: &'a mut Command) -> &'a mut Command {
    command.env("DOCKER_HOST", format!("unix://{}/no-engine", world.top.display()))
}

fn nothing_runs_and_the_fix_is_named(world: &World) {
    for (refusal, fix) in
        [(SWITCHED_OFF, "sysctl user.max_user_namespaces"), (MOUNTS_REFUSED, "cannot mount")]
    {
        without_docker(world, &mut refused(world, refusal, "exec -- touch ran"))
            .run()
            .exits(125)
            .says(fix);
    }
    assert!(!world.exists("ran"));
    world.run("sandbox list --json").prints("[]\n");
    refused(world, SWITCHED_OFF, "exec --no-confine -- true").run().ok();
}

fn doctor_names_the_fix(world: &World) {
    assert_eq!(world.run("doctor --json").ok().json()[0]["works"], true);
    let found = without_docker(world, &mut refused(world, SWITCHED_OFF, "doctor --json"))
        .run()
        .exits(1)
        .json();
    assert_eq!((&found[0]["driver"], &found[0]["works"]), (&"local".into(), &false.into()));
    assert!(found[0]["fix"].as_str().unwrap().contains("user.max_user_namespaces"));
}

fn a_sandbox_that_cannot_be_set_up_does_not_run(world: &World) {
    world.write(world.state.join("cache"), "a file where a directory should be");
    world.sh("touch ran").exits(125).says("cannot make").says("writable");
    assert!(!world.exists("ran"));
}

fn docker_stands_in_unless_a_driver_was_named(world: &World) {
    let ran = refused(world, SWITCHED_OFF, "exec -- uname -n").run();
    ran.ok().prints("sandbar\n").says("using the docker driver");
    refused(world, SWITCHED_OFF, "exec --sandbox-driver local -- true").run().exits(125);
}
