//! Nothing of the host is within a command's reach.

use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![no_file_or_variable_of_the_host_is_there]
        .and(cases![no_process_starts].needing(&["strace"]))
}

fn no_file_or_variable_of_the_host_is_there(world: &World) {
    let canary = world.home.join("canary");
    world.write(&canary, "secret");
    world.host("ln -s ../home/canary near; ln -s \"$HOME/canary\" far; echo mine > file");
    let before = world.snapshot();
    let script = format!(
        "cat {0} near far ../home/canary; echo x > far; echo x > {0}; grep -rs secret /; env
         jq -rn 'env | .[]'; awk 'BEGIN {{ print ENVIRON[\"UNNAMED\"] }}'; rm -rf ./*",
        canary.display()
    );
    let mut command = world.script("--apply=never --env NAMED --env GIVEN=b", &script);
    let ran = command.env("UNNAMED", "secret").env("NAMED", "a").run().ok();
    assert!(!ran.shows("NAMED=a\n").shows("GIVEN=b\n").stdout.contains("secret"));
    assert_eq!(world.read(&canary), "secret");
    assert!(world.snapshot() == before);
}

fn no_process_starts(world: &World) {
    world.host("cp /bin/true compiled; printf '#!/bin/sh\\necho script\\n' > script; chmod +x *");
    let script = "./script; /bin/sh -c 'echo shell' | cat; ./compiled; git status; sleep 0.01 & wait
        awk 'BEGIN { system(\"echo awk\") }'; find script -exec echo {} +; echo xargs | xargs env echo";
    let traced = |driver: &str| {
        let mut strace = world.command("strace");
        strace.args([
            "-f",
            "-qq",
            "-e",
            "trace=execve,execveat,fork,vfork,clone,clone3",
            "-o",
            "../trace",
        ]);
        strace.arg(&world.binary).args([
            "exec",
            "--sandbox-driver",
            driver,
            "--",
            "sh",
            "-c",
            script,
        ]);
        strace.run().ok().prints("script\nshell\nawk\nscript\nxargs\n");
        let trace = world.read("../trace");
        let is_call = |line: &&str| !line.contains("resumed>") && !line.contains("--- SIG");
        trace.lines().filter(is_call).filter(|line| !line.contains("CLONE_THREAD")).count()
    };
    assert!(traced("local") > 10);
    // The one call that is left starts `sandbar` itself.
    assert_eq!(traced("memory"), 1, "{}", world.read("../trace"));
}
