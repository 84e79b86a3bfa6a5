//! An engine on another machine: here, the real one behind a port.

use std::{os::unix::fs::PermissionsExt, process::Command};

use rustix::process::Signal;

use super::fixtures::{Image, docker};
use crate::{
    cases,
    harness::{Cases, Ran, Run, World, docker_socket, process_exists, wait_until},
    remote::{certificates, noise, proxy::Proxy},
};

pub fn cases() -> Cases {
    cases![
        it_gets_a_confined_copy_whose_work_can_be_undone_and_applied,
        a_kept_sandbox_outlasts_a_stop_and_the_loss_of_its_container,
        a_command_runs_once_and_loses_no_byte_through_cuts_and_a_stall,
        a_killed_clients_container_goes_when_the_lease_is_over,
        the_lack_of_an_image_is_explained,
        a_container_made_elsewhere_is_checkpointed_in_its_working_directory,
        it_is_reached_by_ssh,
    ]
    .and(cases![it_is_reached_by_tls_from_variables_or_a_context].needing(&["openssl", "socat"]))
    .caller_only()
}

struct Far<'a> {
    world: &'a World,
    // It goes first, since it removes the sandboxes.
    image: Image<'a>,
    proxy: Proxy,
}

impl<'a> Far<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, image: Image::new(world, &[]), proxy: Proxy::to_socket(docker_socket()) }
    }

    fn aim(&self, mut command: Command) -> Command {
        command.env("DOCKER_HOST", format!("tcp://{}", self.proxy.address));
        command
    }

    #[track_caller]
    fn run(&self, words: &str) -> Ran {
        self.aim(self.world.sandbar(words.split_whitespace())).run()
    }

    #[track_caller]
    fn create(&self) -> String {
        self.run(&format!("sandbox create {}", self.image.flag())).ok().line()
    }
}

fn it_gets_a_confined_copy_whose_work_can_be_undone_and_applied(world: &World) {
    let far = Far::new(world);
    world.host("git init -q; echo .env > .gitignore; echo secret > .env; echo old > file");
    let id = far.create();

    let look = "pwd; ls -A; id -u; grep CapEff /proc/self/status; ls /sys/class/net; touch /bin/x";
    let seen = "/workspace\n.git\n.gitignore\nfile\n1000\nCapEff:\t0000000000000000\nlo\n";
    world.sh_in(&id, look).fails().prints(seen);
    world
        .sh_in(&id, "cat ~/.gitconfig /etc/hosts")
        .ok()
        .shows("test@example.com")
        .shows("localhost");
    world
        .sh_in(&id, "wget -q http://example.invalid/")
        .fails()
        .says("--allow-host example.invalid");
    docker(&format!("inspect --format {{{{.Mounts}}}} sandbar-{id}")).ok().prints("[]\n");

    world.sh_in(&id, "rm -rf .git file").ok();
    world.run(&format!("undo --sandbox-id {id}")).ok();
    world.sh_in(&id, "test -f .git/HEAD && echo new >> file").ok();
    assert_eq!(world.read("file"), "old\n");
    world.run(&format!("apply --sandbox-id {id}")).ok();
    assert_eq!(world.read("file"), "old\nnew\n");
}

fn a_kept_sandbox_outlasts_a_stop_and_the_loss_of_its_container(world: &World) {
    let far = Far::new(world);
    let id = far.create();
    world.sh_in(&id, "head -c 2000000 /dev/urandom > noise; echo 1 > file; echo 2 > ~/note").ok();
    world.script(&format!("--sandbox-id {id} --root"), "echo 3 > /installed").run().ok();
    world.run(&format!("sandbox stop {id}")).ok();
    far.proxy.set(|state| (state.up.bytes, state.down.bytes) = (0, 0));

    world.sh_in(&id, "cat file ~/note /installed").ok().prints("1\n2\n3\n");

    let moved = far.proxy.state().up.bytes;
    assert!(moved + far.proxy.state().down.bytes < 100 << 10);
    world.run(&format!("sandbox stop {id}")).ok();
    docker(&format!("rm sandbar-{id}")).ok();
    world.sh_in(&id, "cat file").ok().prints("1\n").says("last finished action");
    world.run(&format!("sandbox rm --force {id}")).ok();
    docker(&format!("inspect sandbar-{id}")).fails();
}

fn a_command_runs_once_and_loses_no_byte_through_cuts_and_a_stall(world: &World) {
    let far = Far::new(world);
    let mut create = far.aim(world.sandbar(["sandbox", "create", "--image", &far.image.name]));
    let id = create.env("SANDBAR_REMOTE_LEASE", "30").run().ok().line();
    let (script, input) = ("echo ran >> count; cat", noise(3 << 20));
    far.proxy.stall();
    far.proxy.set(|state| state.cut_after = Some(1_000_001));

    let ran = world.script(&format!("--sandbox-id {id}"), script).run_with(&input);

    assert!(ran.ok().says("lost the connection").bytes == input);
    world.sh_in(&id, "cat count; ls /.sandbar/door").fails().prints("ran\n").says("denied");
}

fn a_killed_clients_container_goes_when_the_lease_is_over(world: &World) {
    let (far, sleep) = (Far::new(world), world.long_sleep());
    let containers = || docker(&format!("ps -aq --filter ancestor={}", far.image.name)).ok().stdout;
    let mut exec = far.aim(world.script(&far.image.flag(), &format!("echo begun; {sleep}")));
    let running = exec.env("SANDBAR_REMOTE_LEASE", "5").start();
    running.wait_for("begun");
    assert_ne!(containers(), "");

    running.signal(Signal::KILL);

    wait_until("all has gone", || !process_exists(&sleep) && containers().is_empty());
}

fn the_lack_of_an_image_is_explained(world: &World) {
    let far = Far::new(world);
    far.run("exec --image host -- true").exits(2).says("cannot borrow");
    if docker("image inspect sandbar-base").code != 0 {
        far.run("exec -- true").exits(125).says("docker build --tag sandbar-base images/base");
    }
}

fn a_container_made_elsewhere_is_checkpointed_in_its_working_directory(world: &World) {
    let far = Far::new(world);
    let run = format!("run -d --rm --network none -w /src {} sleep 100", far.image.name);
    let container = docker(&run).ok().line();
    docker(&format!("exec {container} touch theirs")).ok();
    let id = far.run(&format!("sandbox create --sandbox-provider-id {container}")).ok().line();

    world.sh_in(&id, "rm theirs").ok();
    world.run(&format!("undo --sandbox-id {id}")).ok();
    world.run(&format!("sandbox rm --force {id}")).ok();

    docker(&format!("exec {container} ls")).ok().prints("theirs\n");
    docker(&format!("rm --force {container}")).ok();
}

fn it_is_reached_by_ssh(world: &World) {
    let (image, ssh) = (Image::new(world, &[]), world.top.join("bin/ssh"));
    // In place of the login, it runs here what would be run there.
    let login =
        "#!/bin/sh\n[ \"$3 $5\" = 'me there' ] || { echo Permission denied >&2; exit 255; }";
    let engine = format!("unix://{}", docker_socket().display());
    world.write(&ssh, format!("{login}\nshift 5; DOCKER_HOST={engine} exec \"$@\"\n"));
    std::fs::set_permissions(&ssh, PermissionsExt::from_mode(0o755)).unwrap();
    let mut exec = world.script(&image.flag(), "pwd");
    exec.env("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", world.top.display()));

    exec.env("DOCKER_HOST", "ssh://me@there").run().ok().prints("/workspace\n");
    exec.env("DOCKER_HOST", "ssh://you@there").run().exits(125).says("Permission denied");
}

fn it_is_reached_by_tls_from_variables_or_a_context(world: &World) {
    let (image, keys) = (Image::new(world, &[]), certificates(world));
    let listen = "OPENSSL-LISTEN:0,bind=127.0.0.1,fork,cert=cert.pem,key=key.pem,cafile=ca.pem";
    let engine = format!("UNIX-CONNECT:{}", docker_socket().display());
    let socat =
        world.command("socat").current_dir(&keys).args(["-d", "-d", listen, &engine]).start();
    socat.wait_for("listening on");
    let said = socat.stderr.text();
    let port = said.lines().find(|line| line.contains("listening on")).unwrap().rsplit(':').next();
    let address = format!("tcp://127.0.0.1:{}", port.unwrap());
    let exec = || world.script(&image.flag(), "pwd");

    let mut by_variables = exec();
    by_variables.env("DOCKER_HOST", &address).env("DOCKER_TLS_VERIFY", "1");
    by_variables.run().exits(125).says("ca.pem");
    by_variables.env("DOCKER_CERT_PATH", &keys).run().ok().prints("/workspace\n");

    let files = format!("ca={0}/ca.pem,cert={0}/cert.pem,key={0}/key.pem", keys.display());
    world.host(&format!("docker context create far --docker host={address},{files}"));
    exec().env_remove("DOCKER_HOST").env("DOCKER_CONTEXT", "far").run().ok().prints("/workspace\n");
}
