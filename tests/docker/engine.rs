//! An engine that is down, closed, elsewhere or restarting, and what it is told.

use std::{
    fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::UnixListener,
    },
};

use super::{
    fixtures::{Image, assert_all_is_the_users, assert_nothing_left, containers, docker},
    proxy::{Proxy, asks},
};
use crate::harness::{Cases, Ran, Run, World, process_exists, wait_until};

pub fn cases() -> Cases {
    crate::cases![
        an_engine_that_is_down_is_named,
        an_engine_that_cannot_see_this_machines_files_is_refused,
        a_sandbox_comes_back_after_an_engine_restart,
        a_sandbox_runs_on_and_stops_while_the_engine_is_away,
        a_link_swapped_in_for_a_mount_stops_the_start,
        a_name_that_docker_cannot_take_is_refused,
    ]
    .caller_only()
    .and(crate::cases![commands_cannot_use_the_guests_socket].needing(&["perl"]))
    .and(crate::cases![
        a_socket_that_the_user_may_not_open_names_the_group,
        the_engine_is_told_no_secret_and_keeps_no_output,
        files_and_mount_points_are_the_users,
    ])
}

fn touch_on(world: &World, engine: &str) -> Ran {
    let ran = world.script("", "touch ran").env("DOCKER_HOST", engine).run();
    assert!(!world.exists("ran"));
    assert_nothing_left(world);
    ran.exits(125)
}

fn an_engine_that_is_down_is_named(world: &World) {
    let missing = format!("unix://{}/missing.sock", world.top.display());
    touch_on(world, &missing).says(&missing).says("start Docker");
    let proxy = Proxy::new(world);
    proxy.go_down();
    touch_on(world, &proxy.address()).says("cannot reach the Docker engine");
}

fn a_socket_that_the_user_may_not_open_names_the_group(world: &World) {
    let socket = world.top.join("closed.sock");
    drop(UnixListener::bind(&socket).unwrap());
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o000)).unwrap();
    // Root gets past the mode, and finds that nothing listens.
    let fix = if world.user.0 == 0 { "start Docker" } else { "join the docker group" };
    touch_on(world, &format!("unix://{}", socket.display())).says(fix);
}

fn an_engine_that_cannot_see_this_machines_files_is_refused(world: &World) {
    let proxy = Proxy::tampering(world, |piece| match str::from_utf8(piece) {
        Ok(text) => text.replace("/guest.sock", "/other.sock").into(),
        Err(_) => piece.into(),
    });
    touch_on(world, &proxy.address()).says("must be on this machine").says("cannot see");
}

fn a_link_swapped_in_for_a_mount_stops_the_start(world: &World) {
    let (project, aside, secret) =
        (world.project.clone(), world.top.join("aside"), world.top.join("secret"));
    world.write(secret.join("canary"), "tweet");
    let proxy = Proxy::tampering(world, move |piece| {
        if asks(piece, "/start") {
            fs::rename(&project, &aside).unwrap();
            symlink(&secret, &project).unwrap();
        }
        piece.into()
    });
    touch_on(world, &proxy.address()).says("was replaced while the container started");
}

fn a_name_that_docker_cannot_take_is_refused(world: &World) {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let project = world.top.join(OsStr::from_bytes(b"caf\xe9"));
    world.write(project.join("file"), "");
    world
        .script("", "true")
        .current_dir(project)
        .run()
        .exits(125)
        .says("not UTF-8")
        .says("local driver");
    assert_nothing_left(world);

    let project = world.top.join("a,b: c\\\"é");
    world.write(project.join("file"), "odd");
    let mut odd = world.script("", "cat file");
    odd.current_dir(project).env("SANDBAR_HOME", world.top.join("s,t:u")).run().ok().prints("odd");
}

fn a_sandbox_comes_back_after_an_engine_restart(world: &World) {
    let (proxy, image) = (Proxy::new(world), Image::new(world, &[]));
    for flags in [String::new(), image.flag()] {
        let mut create = world.sandbar(format!("sandbox create {flags}").split_whitespace());
        let id = create.env("DOCKER_HOST", proxy.address()).run().ok().line();
        let sleep = world.long_sleep();
        let script = format!("echo kept > ~/note; echo half > work; echo going; {sleep}");
        let running = world.script(&format!("--sandbox-id {id}"), &script).start();
        running.wait_for("going");

        // An engine that stops takes its containers with it.
        proxy.go_down();
        docker(&format!("kill sandbar-{id}")).ok();
        running.finish().exits(125);
        wait_until("the command has gone", || !process_exists(&sleep));
        world.sh_in(&id, "true").exits(125).says(&proxy.address()).says("start that engine");

        proxy.come_up();
        world.sh_in(&id, "cat ~/note").ok().prints("kept\n");
        world.run("undo").ok();
        assert!(!world.exists("work"));
        world.run(&format!("sandbox rm {id}")).ok();
        assert_nothing_left(world);
    }
}

fn a_sandbox_runs_on_and_stops_while_the_engine_is_away(world: &World) {
    let proxy = Proxy::new(world);
    let id =
        world.sandbar(["sandbox", "create"]).env("DOCKER_HOST", proxy.address()).run().ok().line();
    proxy.go_down();
    world.sh_in(&id, &format!("{} &", world.long_sleep())).ok();
    world.run(&format!("sandbox stop {id}")).ok();
    assert!(!process_exists(&world.long_sleep()));
    world.run(&format!("sandbox rm {id}")).fails().says("start that engine");

    proxy.come_up();
    world.run(&format!("sandbox rm {id}")).ok();
    assert_nothing_left(world);
}

fn the_engine_is_told_no_secret_and_keeps_no_output(world: &World) {
    let id = world.create("--env TOKEN=hunter2");
    world.sh_in(&id, "echo $TOKEN").ok().prints("hunter2\n");
    let inspected = docker(&format!("inspect {}", containers(world)[0])).ok();
    assert!(!inspected.stdout.contains("hunter2"));
    let walls = &inspected.json()[0]["HostConfig"];
    assert_eq!(walls["LogConfig"]["Type"], "none");
    assert_eq!(walls["PidsLimit"], 8192);
}

fn commands_cannot_use_the_guests_socket(world: &World) {
    let id = world.create("");
    let connect =
        r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new("/.sandbar/socket") or die "$!"'"#;
    world.sh_in(&id, connect).fails().says("Connection refused");
}

fn files_and_mount_points_are_the_users(world: &World) {
    world.write(world.home.join(".npm/_cacache/entry"), "cached");
    world.write(world.home.join("shown/deep/file"), "shown");
    let image = Image::new(world, &[]);
    for flags in [String::new(), image.flag()] {
        let id = world.create(&format!("{flags} --mount {}/shown/deep/file", world.home.display()));
        world
            .sh_in(
                &id,
                "mkdir -p made ~/.npm/_cacache && touch made/file ~/.npm/_cacache/new /tmp/file",
            )
            .ok();
        world.sh_in(&id, "rm -f ~/.npm/_cacache/entry").ok();
        world.run(&format!("sandbox stop {id}")).ok();
        assert_all_is_the_users(world);
        assert_eq!(
            Vec::from_iter(world.snapshot().into_keys()),
            ["made", "made/file"].map(std::path::Path::new)
        );
    }
}
