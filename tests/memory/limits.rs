//! The memory limit.

use std::{fs, io::Read, process::Stdio};

use super::keeper;
use crate::{
    cases,
    harness::{Cases, Run, World},
};

pub fn cases() -> Cases {
    cases![
        a_command_fails_at_the_limit_and_the_sandbox_goes_on,
        files_fill_the_limit_until_they_are_removed,
        a_workspace_may_be_larger_than_the_limit,
        endless_output_takes_no_memory,
        what_cannot_be_had_is_refused,
        a_long_list_is_whole_or_refused,
    ]
}

fn a_command_fails_at_the_limit_and_the_sandbox_goes_on(world: &World) {
    let sandbox = world.create("--memory 8M");
    for hog in [
        "x=$(yes)",
        "x=a; while :; do x=$x$x; done",
        "yes | sort",
        "x=$(seq 9999); while :; do a+=(\"$x\"); done",
        "x=$(seq 9999); while :; do echo \"$x\"; done > file",
    ] {
        let script = format!("{hog}; echo went on");
        world.within(&sandbox, &script).exits(137).prints("").says("limit of 8 MiB; --memory");
        world.within(&sandbox, "echo on").ok().prints("on\n").quietly();
    }
}

fn files_fill_the_limit_until_they_are_removed(world: &World) {
    let sandbox = world.create("--memory 4M");
    world.within(&sandbox, "yes > /tmp/full").exits(1).says("No space left").says("limit of 4 MiB");
    world.write("../large", vec![b'x'; 1 << 20]);
    let copy = format!("sandbox cp ../large {sandbox}:large");
    world.run(&copy).fails().says("limit of 4 MiB");
    world.within(&sandbox, "rm /tmp/full").ok().quietly();
    world.run(&copy).ok();
}

fn a_workspace_may_be_larger_than_the_limit(world: &World) {
    world.host("mkdir data; yes | head -c 20000000 > data/large; echo small > data/small");
    let sandbox = world.create("--memory 4M");
    world.within(&sandbox, "cat data/small; cp -r data copy").ok().prints("small\n").quietly();
    world.within(&sandbox, "wc -l data/large").fails().says("limit of 4 MiB");
    world.within(&sandbox, "rm -r data").ok();
    world.run(&format!("undo --sandbox-id {sandbox}")).ok();
    for directory in ["data", "copy"] {
        world.run(&format!("sandbox cp {sandbox}:{directory}/large ../back")).ok();
        world.host("cmp data/large ../back");
    }
}

fn endless_output_takes_no_memory(world: &World) {
    let sandbox = world.create("--memory 4M");
    let resident = || {
        let status = format!("/proc/{}/statm", keeper(world, &sandbox).as_raw_pid());
        let pages: usize =
            fs::read_to_string(status).unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        pages * rustix::param::page_size()
    };
    for endless in ["yes", "x=$(seq 9999); while :; do echo \"$x\"; done"] {
        let mut command = world.script(&format!("--sandbox-id {sandbox}"), endless);
        let mut reader = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut piece) = (reader.stdout.take().unwrap(), vec![0; 8 << 20]);
        stdout.read_exact(&mut piece).unwrap();
        let before = resident();
        (0..4).for_each(|_| stdout.read_exact(&mut piece).unwrap());
        assert!(resident() < before + (12 << 20), "{endless}");
        drop(stdout);
        assert_eq!(reader.wait().unwrap().code(), Some(141));
    }
}

fn what_cannot_be_had_is_refused(world: &World) {
    for flags in
        ["--cpus 1", "--pids 9", "--mount /usr", "--network all", "--publish 8000", "--root"]
    {
        world.script(flags, "echo ran").run().fails().prints("");
    }
}

fn a_long_list_is_whole_or_refused(world: &World) {
    let many = "cd /tmp; mkdir 0; cd 0; touch $(seq -f %0250g 100); cd ..
        for n in $(seq 44); do cp -r 0 $n; done";
    world.sh(&format!("{many}; find . -type f | wc -l")).ok().prints("4500\n");
    world.sh("echo {1..10000} '{1..10001}' | wc -w").ok().prints("10001\n");
    world.sh("for n in {1..10001}; do echo $n; done").exits(2).prints("").says("use seq");
}
