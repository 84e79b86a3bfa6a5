//! Read-only actions, which the sandbox itself keeps from the workspace.

use std::{os::unix::fs::MetadataExt, path::Path};

use futures::TryStreamExt;
use sandbar::{Action, Command, ErrorKind, byte_stream};
use sandbar_agent::tools::ToolOptions;
use serde_json::json;

use super::{assert_has, session::Session};
use crate::{
    cases,
    docker::fixtures::Image,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![a_read_only_command_reads_and_writes_elsewhere, a_read_only_write_or_copy_is_refused]
        .everywhere()
        .and(cases![
            no_program_changes_the_workspace,
            programs_work_as_usual_in_home_and_tmp,
            git_reads_a_linked_worktree_and_cannot_change_its_repository,
        ])
        .and(cases![an_image_keeps_a_command_from_the_workspace_too].on(&["docker"]))
        .and(cases![no_system_call_changes_the_workspace].needing(&["python3"]))
        .and(
            cases![
                other_actions_write_while_a_read_only_one_runs,
                what_the_user_changes_meanwhile_is_no_step
            ]
            .caller_only(),
        )
}

fn read_only(world: &World) -> Session {
    let session = Session::new(world);
    session.tools.set_read_only(true);
    session
}

/// Checks that nothing at all happens to a directory: any change would show in a `ctime`.
fn untouched(directory: &Path, during: impl FnOnce()) {
    let times = || -> Vec<_> {
        let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten();
        let time = |file: std::fs::Metadata| (file.ctime(), file.ctime_nsec());
        entries.map(|entry| (time(entry.metadata().unwrap()), entry.into_path())).collect()
    };
    let before = times();
    during();
    assert_eq!(times(), before);
}

fn a_read_only_command_reads_and_writes_elsewhere(world: &World) {
    world.write("canary", "alive\n");
    let session = read_only(world);
    assert_has(&session.sh("echo dead > canary"), "only /tmp and ~ are writable");
    session.sh("rm canary; touch new");
    let told = session.sh("cp canary /tmp/copy && cp canary ~/copy && cat /tmp/copy ~/copy && ls");
    assert_eq!(told, "alive\nalive\ncanary\n[exit 0]");
    assert_has(
        &session.refused("write_file", json!({"path": "canary", "content": ""})),
        "read-only",
    );
    assert_has(&session.sh("seq 20000"), "all of the output is in");

    session.tools.set_read_only(false);
    assert_has(&session.sh("touch new"), "added new");
}

fn a_read_only_write_or_copy_is_refused(world: &World) {
    world.write("dir/canary", "alive\n");
    let session = Session::new(world);
    session.sh(
        "ln -s $PWD/dir/canary /tmp/link; ln -s $PWD/dir /tmp/dir; ln -s $PWD/new /tmp/dangling",
    );
    let (sandbox, action) =
        (&session.sandbox, || Action { read_only: true, ..Action::new("write") });
    session.runtime.block_on(async {
        let write =
            async |path: &str| sandbox.write(&action(), path.as_ref(), byte_stream("x")).await;
        let archive = sandbox.pack("dir".as_ref()).await.unwrap();
        let archive: Vec<u8> = archive.map_ok(Vec::from).try_concat().await.unwrap();
        let copy = async |to: &str| {
            sandbox.unpack(&action(), to.as_ref(), byte_stream(archive.clone())).await
        };
        for path in ["dir/canary", "new", "deep/new", "/tmp/link", "/tmp/dir/new"] {
            assert_eq!(write(path).await.unwrap_err().kind, ErrorKind::Denied, "{path}");
        }
        write("/tmp/dangling").await.unwrap_err();
        for path in [".", "new", "/tmp/dir"] {
            assert_eq!(copy(path).await.unwrap_err().kind, ErrorKind::Denied, "{path}");
        }
        write("~/deep/er/new").await.unwrap();
        copy("/tmp/copy").await.unwrap();
    });
    let told = session.sh("ls; ls dir; cat dir/canary /tmp/copy/canary ~/deep/er/new");
    assert_eq!(told, "dir\ncanary\nalive\nalive\nx\n[exit 0]");
}

#[rustfmt::skip]
fn no_program_changes_the_workspace(world: &World) {
    world.host("mkdir empty; echo alive > canary; ln -s canary link");
    let session = read_only(world);
    session.sh("ln -s $PWD/canary /tmp/link; ln -s $PWD /tmp/dir; ln -s $PWD/new /tmp/dangling; touch /tmp/own");
    untouched(&world.project, || {
        for attempt in [
            "echo x >> canary", ": > canary", ": 3<> canary", "truncate -s0 canary", "touch new",
            "sed -i s/a/b/ canary", "rm canary", "rmdir empty", "mkdir new", "mkfifo new",
            "mv canary new", "mv /tmp/own new", "ln -s canary new", "ln canary /tmp/hard",
            "chmod 600 canary", "chmod 700 .", "chown $(id -u) canary", "chown -h $(id -u) link",
            "touch canary", "touch -h link", "touch -h $PWD", "echo x > /tmp/link",
            "chmod 600 /tmp/link", "touch /tmp/dir/new", "echo x > /tmp/dangling",
            "exec 3< canary; echo x > /dev/fd/3", "exec 3< canary; echo x > /proc/$$/fd/3",
            "exec 3< canary; chmod 600 /proc/$$/fd/3", "echo x > /proc/self/cwd/canary",
            "mv $(dirname $PWD) /tmp/moved", "setsid -w sh -c 'rm canary'",
            "kill -9 $PPID; chmod 600 canary",
        ] {
            let told = session.sh(attempt);
            assert!(!told.contains("[exit 0]") && !told.contains("[exit 127]"), "{attempt}: {told}");
        }
        // These act on the links themselves.
        session.sh("touch -h /tmp/link; chown -h $(id -u) /tmp/link; ln -P /tmp/link /tmp/twin");
        session.sh("(until [ -e /tmp/go ]; do sleep 0.01; done; rm canary) &");
        session.sh("touch /tmp/go");
        assert_has(&session.ok("job", json!({"id": 1, "action": "wait"})), "[exit 0]");
    });
}

fn no_system_call_changes_the_workspace(world: &World) {
    world.write("canary", "alive\n");
    let session = read_only(world);
    untouched(&world.project, || {
        let script = format!("python3 - <<'END'\n{}END", include_str!("read_only.py"));
        assert_eq!(session.sh(&script), "done\n[exit 0]");
    });
}

fn programs_work_as_usual_in_home_and_tmp(world: &World) {
    world.host("git init -q; echo text > file; git add .; git commit -qm first");
    let script = r#"set -e; project=$PWD
        for place in /tmp ~; do
            cd $place; rm -rf made; (umask 027; mkdir -p made/deep; echo a > made/new); cd made
            cp -a $project/file copy; printf '#!/bin/sh\necho ran' > run; chmod +x run; ./run
            ln -s copy link; ln copy hard; mv hard deep/; truncate -s2 new; touch -d @86400 new
            (echo out > /dev/stdout) > out; echo gone > /dev/null; echo piped > /dev/stderr
            mkfifo fifo; exec 3<> fifo; echo through > fifo; head -1 <&3; flock new true
            tar cf ../all.tar .; mkdir again; tar xpf ../all.tar -C again; rm ../all.tar
            stat -c '%n %a %h %s' new deep/hard again/run; stat -c %Y again/new; cat out link
            git clone -q $project clone; git -C clone commit -q --allow-empty -m second
            ! mkdir deep; ! rmdir deep; ! touch absent/file; ! ln -s x link; ! echo > deep
        done"#;
    let session = Session::new(world);
    let usual = session.sh(script);
    assert!(usual.ends_with("[exit 0]"), "{usual}");
    session.tools.set_read_only(true);
    assert_eq!(session.sh(script), usual);
}

fn git_reads_a_linked_worktree_and_cannot_change_its_repository(world: &World) {
    world.host(
        "git init -q ../main; cd ../main; echo old > file; echo same > same; git add .; git commit -qm first
         git worktree add -q ../project; cd ../project; echo new > file; touch same",
    );
    let session = read_only(world);
    untouched(&world.top.join("main"), || {
        assert_eq!(session.sh("git status --short"), " M file\n[exit 0]");
        assert_has(&session.sh("git diff"), "-old\n+new\n[exit 0]");
        assert_eq!(session.sh("git log --format=%s"), "first\n[exit 0]");
        assert_has(&session.sh("git commit -am second"), "Read-only file system");
        assert_has(&session.sh("git branch other"), "Read-only file system");
    });
}

fn other_actions_write_while_a_read_only_one_runs(world: &World) {
    let session = read_only(world);
    let script = "until [ -e other ]; do sleep 0.01; done; rm other";
    session.ok("shell", json!({"command": script, "background": true}));
    world.sh_in(session.sandbox.record.id.as_str(), "touch other").ok();
    assert_has(&session.ok("job", json!({"id": 1, "action": "wait"})), "Read-only file system");
    assert!(world.exists("other"));
}

fn what_the_user_changes_meanwhile_is_no_step(world: &World) {
    let session = read_only(world);
    let script = "until [ -e users ]; do sleep 0.01; done";
    session.ok("shell", json!({"command": script, "background": true}));
    world.write("users", "own");
    assert_eq!(session.ok("job", json!({"id": 1, "action": "wait"})), "[exit 0]");
    world.run("undo").exits(1);
    assert!(world.exists("users"));
}

fn an_image_keeps_a_command_from_the_workspace_too(world: &World) {
    world.write("canary", "alive\n");
    let image = Image::new(world, &[]);
    let session = Session::on(world, &world.create(&image.flag()), ToolOptions::default());
    session.tools.set_read_only(true);
    untouched(&world.project, || {
        let told = session.sh("chmod 600 canary; rm canary; cp -p canary /tmp && cat /tmp/canary");
        assert_eq!(told.matches("Read-only file system").count(), 2, "{told}");
        assert_has(&told, "alive\n[exit 0]");
        let action = Action { read_only: true, ..Action::new("as root") };
        let command = Command { root: true, ..Command::script("rm canary") };
        let refused = session.runtime.block_on(session.sandbox.run(&action, &command));
        assert_eq!(refused.unwrap_err().kind, ErrorKind::Usage);
    });
}
