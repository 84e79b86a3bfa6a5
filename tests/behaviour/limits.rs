//! `--memory`, `--cpus` and `--pids`: each is enforced, or else refused.

use std::{fs, path::PathBuf};

use sandbar_confine::{Cgroups, DEFAULT_PIDS};

use crate::{
    cases,
    harness::{Cases, Run, World, wait_until},
};

pub fn cases() -> Cases {
    cases![a_memory_hog_is_killed_and_the_sandbox_goes_on].and(
        cases![
            runaway_forking_is_stopped_and_the_sandbox_goes_on,
            processor_time_is_rationed_by_a_group_that_goes_with_the_sandbox,
        ]
        .and(cases![processes_are_capped_by_default].when(|| !Cgroups::are_unified()))
        .given(|can| can.programs),
    )
}

/// A sandbox with this limit. Where `doctor` says that it cannot be had, it must be refused.
fn limited(world: &World, flag: &str, value: &str) -> Option<String> {
    let flags = format!("{flag} {value}");
    if world.runs_on() == "local" && world.run("doctor").stdout.contains(flag) {
        world.script(&flags, "touch ran").run().exits(125).says("cannot enforce");
        assert!(!world.exists("ran"));
        return None;
    }
    Some(world.create(&flags))
}

/// Starts a job, and returns its process id on the host.
fn job(world: &World, sandbox: &str) -> u32 {
    let sleep = world.long_sleep();
    world.run(&format!("exec --sandbox-id {sandbox} --detach -- {sleep}")).ok();
    let line = sleep.replace(' ', "\0") + "\0";
    let mut found = None;
    wait_until("the job runs", || {
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        found = processes.find(|entry| {
            fs::read(entry.path().join("cmdline")).is_ok_and(|read| read == line.as_bytes())
        });
        found.is_some()
    });
    found.unwrap().file_name().to_str().unwrap().parse().unwrap()
}

fn first_number(path: PathBuf) -> Option<u32> {
    fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()
}

fn a_memory_hog_is_killed_and_the_sandbox_goes_on(world: &World) {
    let Some(sandbox) = limited(world, "--memory", "64M") else { return };
    let hog = "s=x; while :; do s=$s$s; done";
    world.sh_in(&sandbox, hog).exits(137).says("memory limit of").says("--memory");
    world.sh_in(&sandbox, "echo on").ok().prints("on\n").quietly();
}

fn runaway_forking_is_stopped_and_the_sandbox_goes_on(world: &World) {
    let Some(sandbox) = limited(world, "--pids", "40") else { return };
    let script = "bash -c 'for n in $(seq 200); do sleep 600 & done; echo all'";
    let flags = format!("--sandbox-id {sandbox} --timeout 3");
    world
        .script(&flags, script)
        .run()
        .exits(124)
        .prints("")
        .says("limit of 40 processes")
        .says("--pids");
    world.sh_in(&sandbox, "echo on").ok().prints("on\n");
}

fn processor_time_is_rationed_by_a_group_that_goes_with_the_sandbox(world: &World) {
    let Some(sandbox) = limited(world, "--cpus", "0.5") else { return };
    let group = Cgroups::of(job(world, &sandbox)).directory("cpu").unwrap();
    let quota =
        ["cpu.max", "cpu.cfs_quota_us"].iter().find_map(|name| first_number(group.join(name)));
    assert_eq!(quota, Some(50_000));
    world.run(&format!("sandbox stop {sandbox}")).ok();
    wait_until("the group has gone", || !group.exists());
}

fn processes_are_capped_by_default(world: &World) {
    let sandbox = world.create("");
    let cap = if world.runs_on() == "local" && world.user.0 != 0 {
        world.sh_in(&sandbox, "bash -c 'ulimit -Hu'").line().parse().ok()
    } else {
        first_number(Cgroups::of(job(world, &sandbox)).directory("pids").unwrap().join("pids.max"))
    };
    assert!(cap.is_some_and(|cap| cap <= DEFAULT_PIDS), "{cap:?}");
}
