//! Sandbar is killed at an awkward instant, or a container is removed behind its back.

use std::sync::{Mutex, mpsc};

use rustix::process::Signal;

use super::{
    fixtures::{Image, assert_nothing_left, containers, docker},
    proxy::{Proxy, asks},
};
use crate::harness::{Cases, Run, World, process_exists, wait_until};

pub fn cases() -> Cases {
    crate::cases![
        a_signal_at_any_request_leaves_no_container,
        a_killed_command_takes_its_container_along,
        a_container_removed_by_hand_is_made_again,
    ]
    .caller_only()
}

fn a_signal_at_any_request_leaves_no_container(world: &World) {
    for signal in [Signal::KILL, Signal::INT] {
        for request in ["/containers/create", "/attach", "/start", "/wait"] {
            // The proxy holds the request until the signal is sent, and then lets it through.
            let ((arrive, arrived), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
            let released = Mutex::new(released);
            let proxy = Proxy::tampering(world, move |piece| {
                if asks(piece, request) {
                    let _ = arrive.send(());
                    let _ = released.lock().unwrap().recv();
                }
                piece.into()
            });
            let running = world.script("", "true").env("DOCKER_HOST", proxy.address()).start();
            wait_until(request, || arrived.try_recv().is_ok());
            running.signal(signal);
            drop(release);
            running.finish();
            world.run("sandbox list").ok();
            assert_nothing_left(world);
        }
    }
}

fn a_killed_command_takes_its_container_along(world: &World) {
    let image = Image::new(world, &["VOLUME /data"]);
    let running =
        world.script(&image.flag(), &format!("echo going; {}", world.long_sleep())).start();
    running.wait_for("going");
    let inspected = docker(&format!("inspect {}", containers(world)[0])).ok().json();
    let mut mounts = inspected[0]["Mounts"].as_array().unwrap().iter();
    let volume = mounts.find_map(|mount| mount["Name"].as_str()).unwrap();

    running.signal(Signal::KILL);
    wait_until("the container has gone", || containers(world).is_empty());
    wait_until("its volume has gone", || docker(&format!("volume inspect {volume}")).code != 0);
    assert!(!process_exists(&world.long_sleep()));
}

fn a_container_removed_by_hand_is_made_again(world: &World) {
    let image = Image::new(world, &[]);
    for (flags, note) in
        [(String::new(), ""), (image.flag(), "was removed, so it starts again from its image")]
    {
        let id = world.create(&flags);
        world.sh_in(&id, "echo kept > ~/note").ok();
        docker(&format!("rm --force sandbar-{id}")).ok();
        wait_until("the sandbox has stopped", || {
            world.run("sandbox list --json").json()[0]["state"] == "stopped"
        });
        world.sh_in(&id, "cat ~/note").ok().prints("kept\n").says(note);
        world.run(&format!("sandbox rm {id}")).ok();
        assert_nothing_left(world);
    }
}
