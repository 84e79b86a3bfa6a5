//! `--sandbox-provider-id`, on containers that testcontainers makes.

use rustix::process::Signal;
use testcontainers::{
    Container, GenericImage, ImageExt,
    core::{ContainerRequest, Mount},
    runners::SyncRunner,
};

use super::fixtures::{Image, assert_all_is_the_users, docker};
use crate::harness::{Cases, Run, World, wait_until};

pub fn cases() -> Cases {
    crate::cases![a_workspace_at_another_path_is_checkpointed].and(
        crate::cases![
            the_container_is_left_as_it_was_found,
            a_container_without_the_workspace_needs_checkpoints_off,
            a_container_that_cannot_be_used_is_named,
        ]
        .caller_only(),
    )
}

fn sleeper(image: &Image) -> ContainerRequest<GenericImage> {
    let (name, tag) = image.name.split_once(':').unwrap();
    GenericImage::new(name, tag).with_cmd(["sleep", "600"]).with_network("none")
}

fn with_workspace(world: &World, image: &Image) -> ContainerRequest<GenericImage> {
    sleeper(image).with_mount(Mount::bind_mount(world.project.to_str().unwrap(), "/src"))
}

fn flag(container: &Container<GenericImage>) -> String {
    format!("--sandbox-provider-id {}", container.id())
}

fn a_workspace_at_another_path_is_checkpointed(world: &World) {
    let image = Image::new(world, &["ENV FLAVOUR=plain"]);
    let container = with_workspace(world, &image).start().unwrap();
    world.write("deep/file", "old\n");
    world.host("mkdir .sandbar");
    let before = world.snapshot();

    let flags = format!("{} --env SIZE=large", flag(&container));
    let mut command =
        world.script(&flags, "echo $PWD $FLAVOUR $SIZE; echo new > file; touch other");
    command.current_dir(world.project.join("deep")).run().ok().prints("/src/deep plain large\n");
    assert_eq!(world.read("deep/file"), "new\n");
    assert_all_is_the_users(world);
    world.run("undo").ok();
    assert_eq!(world.snapshot(), before);
}

fn the_container_is_left_as_it_was_found(world: &World) {
    let image = Image::new(world, &[]);
    let container = with_workspace(world, &image).start().unwrap();
    let look = || {
        let asks =
            [format!("top {} -o pid,args", container.id()), format!("diff {}", container.id())];
        asks.map(|words| docker(&words).ok().stdout)
    };
    let before = look();
    let linger = format!("setsid {0} & {0} & echo going", world.long_sleep());

    world.script(&flag(&container), &linger).run().ok();
    assert_eq!(look(), before);

    let id = world.create(&flag(&container));
    world.sh_in(&id, &linger).ok();
    assert_ne!(look(), before);
    world.run(&format!("sandbox rm {id}")).ok();
    assert_eq!(look(), before);

    let running = world.script(&flag(&container), &format!("{linger}; wait")).start();
    running.wait_for("going");
    running.signal(Signal::KILL);
    wait_until("the guest has gone", || look() == before);
}

fn a_container_without_the_workspace_needs_checkpoints_off(world: &World) {
    let image = Image::new(world, &["USER 7", "WORKDIR /app"]);
    let container = sleeper(&image).start().unwrap();
    world
        .script(&flag(&container), "true")
        .run()
        .exits(125)
        .says("--volume")
        .says("--no-checkpoints");
    let flags = format!("{} --no-checkpoints", flag(&container));
    world.script(&flags, "echo $(id -u) $PWD").run().ok().prints("7 /app\n");
}

fn a_container_that_cannot_be_used_is_named(world: &World) {
    let unknown = format!("--sandbox-provider-id {}", sandbar::SandboxId::random());
    world.script(&unknown, "true").run().exits(125).says("has no container");

    let image = Image::new(world, &[]);
    let container = with_workspace(world, &image).with_readonly_rootfs(true).start().unwrap();
    world.script(&flag(&container), "true").run().exits(125).says("--read-only");
    world
        .script(&format!("{} --memory 1G", flag(&container)), "true")
        .run()
        .exits(2)
        .says("--memory");
    container.stop_with_timeout(Some(0)).unwrap();
    world.script(&flag(&container), "true").run().exits(125).says("docker start");
    assert!(!container.is_running().unwrap());
    assert_eq!(world.run("sandbox list --json").ok().json(), serde_json::json!([]));
}
