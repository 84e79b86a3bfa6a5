//! The virtual files, and their way to and from the store.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use futures::TryStreamExt;
use sandbar::{Action, Command, ErrorKind, ScanRequest, Search, Tree, byte_stream};

use super::{block_on, run, start, text};
use crate::{
    cases,
    harness::{Cases, World, wait_until},
};

pub fn cases() -> Cases {
    cases![
        all_that_a_checkpoint_keeps_survives_a_move_and_an_apply,
        any_damage_can_be_undone,
        a_killed_keeper_loses_neither_files_nor_home,
        each_tree_hears_of_each_change_once,
        a_read_only_action_changes_only_home_and_tmp,
        a_search_sees_what_commands_wrote,
    ]
}

fn odd_project(world: &World) {
    world.host(
        "mkdir -p top/empty top/locked; cd top; printf '\\0\\377\\r\\n' > bytes; echo a > locked/in
         chmod 750 bytes; chmod 500 locked; ln -s nowhere dangling; ln -s ../top/bytes link
         mkfifo pipe; touch 'new\nline' -- -dash",
    );
    world.write(Path::new("top").join(OsStr::from_bytes(b"caf\xe9")), "odd");
}

fn all_that_a_checkpoint_keeps_survives_a_move_and_an_apply(world: &World) {
    odd_project(world);
    let (before, sandbox) = (world.snapshot(), world.create(""));
    world
        .within(&sandbox, "cat top/caf*; cat top/link | wc -c; ls top | wc -l")
        .ok()
        .prints("odd4\n9\n");
    world.within(&sandbox, "cp -a top copy && mv top moved").ok();
    assert!(world.snapshot() == before);

    world.run(&format!("apply --sandbox-id {sandbox}")).ok();
    let after = world.snapshot();
    assert_eq!(after.len(), 2 * before.len());
    for (path, was) in &before {
        let below = path.strip_prefix("top").unwrap();
        for top in ["moved", "copy"] {
            assert_eq!(after.get(&Path::new(top).join(below)), Some(was), "{top}: {path:?}");
        }
    }
}

fn any_damage_can_be_undone(world: &World) {
    odd_project(world);
    let sandbox = world.create("");
    world.within(&sandbox, "echo new > made; echo more >> top/bytes").ok();
    let state = || {
        let list =
            "find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec md5sum {} + | sort";
        world.within(&sandbox, list).ok().stdout
    };
    let before = state();
    for damage in [
        "rm -rf ./*",
        "mv top a; mv made top",
        "rm -rf top; mkdir top; echo other > top/bytes",
        "rm made; ln -s /tmp made; chmod -R 700 .",
    ] {
        world.within(&sandbox, damage).ok();
        assert_ne!(state(), before);
        world.run(&format!("undo --sandbox-id {sandbox}")).ok();
        assert_eq!(state(), before, "{damage}");
    }
}

fn a_killed_keeper_loses_neither_files_nor_home(world: &World) {
    world.write("old/file", "from the start\n");
    let sandbox = world.create("");
    world.within(&sandbox, "mv old new; echo a > made; echo noted > ~/note; touch /tmp/gone").ok();
    let state = world.state.join("sandboxes").join(&sandbox).join("state");
    wait_until("the home is saved", || {
        std::fs::read_to_string(state.join("home-1.tar")).is_ok_and(|it| it.contains("noted"))
    });
    rustix::process::kill_process(super::keeper(world, &sandbox), rustix::process::Signal::KILL)
        .unwrap();
    let is_stopped = || world.run("sandbox list --json").json()[0]["state"] == "stopped";
    wait_until("it has gone", is_stopped);

    world
        .within(&sandbox, "cat new/file made ~/note; ls")
        .ok()
        .prints("from the start\na\nnoted\nmade\nnew\n");
    world.within(&sandbox, "test -e /tmp/gone").exits(1);
    world.run(&format!("undo --sandbox-id {sandbox}")).ok();
    world.within(&sandbox, "ls; cat old/file").ok().prints("old\nfrom the start\n");
}

fn each_tree_hears_of_each_change_once(world: &World) {
    world.host("mkdir -p a/b untouched; touch a/b/c untouched/file");
    let changed = |tree: &mut Box<dyn Tree>| {
        let found = tree.scan(&ScanRequest::default()).unwrap().found.into_iter();
        let shown =
            found.map(|(path, item)| format!("{}{path}", if item.is_some() { '+' } else { '-' }));
        shown.collect::<Vec<_>>().join(" ")
    };
    block_on(async {
        let sandbox = start(world, "memory").await;
        let mut early = sandbox.tree().unwrap();
        assert_eq!(changed(&mut early), "");
        run(&sandbox, Command::script("echo x > a/b/c; cat untouched/file; touch /tmp/t ~/t"))
            .await;
        assert_eq!(changed(&mut early), "+a/b/c");
        run(&sandbox, Command::script("mv a/b d")).await;
        assert_eq!(changed(&mut early), "-a/b -d +d +d/c");
        assert_eq!(changed(&mut early), "");
        assert_eq!(changed(&mut sandbox.tree().unwrap()), "-a/b -d +d +d/c");
        sandbox.stop().await.unwrap();
    });
}

fn a_read_only_action_changes_only_home_and_tmp(world: &World) {
    world.write("file", "old\n");
    block_on(async {
        let sandbox = start(world, "memory").await;
        let action = || Action { read_only: true, ..Action::new("look") };
        let attempts = "echo x > file; echo x >> file; touch new; rm -f file; mv file /tmp; mkdir d; \
            chmod 0 file; sed -i s/old/new/ file; ln -s $PWD/file /tmp/l; echo x > /tmp/l";
        let script = format!("{attempts}; cp file ~/copy; ls; cat /tmp/l ~/copy");
        let finished = sandbox.run(&action(), &Command::script(script)).await.unwrap();
        assert_eq!(text(&finished.stdout), "file\nold\nold\n");
        assert_eq!(text(&finished.stderr).matches("Read-only file system").count(), 9);
        assert_eq!(finished.exit.steps, []);
        let refused = sandbox.write(&action(), "file".as_ref(), byte_stream("x")).await;
        assert_eq!(refused.unwrap_err().kind, ErrorKind::Denied);
        let read =
            sandbox.read("file".as_ref()).await.unwrap().map_ok(Vec::from).try_concat().await;
        assert_eq!(read.unwrap(), b"old\n");
        sandbox.stop().await.unwrap();
    });
}

fn a_search_sees_what_commands_wrote(world: &World) {
    world.host("mkdir src build; echo build > .gitignore; echo needle | tee src/old build/out");
    block_on(async {
        let sandbox = start(world, "memory").await;
        run(&sandbox, Command::script("printf 'hay\\na needle\\n' > src/new")).await;
        let search = Search { pattern: Some("need+le".into()), ..Search::default() };
        let hits = sandbox.search(&search).await.unwrap().hits.into_iter();
        let hits: Vec<_> =
            hits.map(|hit| format!("{}:{}", hit.path, hit.line.unwrap().0)).collect();
        assert_eq!(hits, ["src/new:2", "src/old:1"]);
        sandbox.stop().await.unwrap();
    });
}
