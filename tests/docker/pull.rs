//! Pulling from a real registry on loopback.

use std::{net::TcpListener, process::Command};

use super::fixtures::{Image, assert_nothing_left, docker};
use crate::harness::{Cases, Run, Started, Terminal, World};

/// The user `tester` with the password `sesame`: as the registry checks it, and as Docker stores it.
const PASSWORDS: &str = "tester:$2b$04$8jbeZNe7mFIRTlFMN0U/6eqqRb4NnD/tFSTbYOku4VEjDWS8mXQrG\n";
const LOGIN: &str = "dGVzdGVyOnNlc2FtZQ==";

pub fn cases() -> Cases {
    crate::cases![
        a_missing_image_is_pulled_once_with_the_stored_login,
        an_image_that_cannot_be_pulled_leaves_nothing
    ]
    .caller_only()
    .needing(&["docker-registry"])
}

struct Registry {
    address: String,
    _server: Started,
}

impl Registry {
    /// Starts one that wants a login, which the world's user has stored.
    fn start(world: &World) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let top = world.top.join("registry");
        let settings = serde_json::json!({
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": top.join("data")}},
            "http": {"addr": address},
            "auth": {"htpasswd": {"realm": "test", "path": top.join("passwords")}},
        });
        world.write(top.join("passwords"), PASSWORDS);
        world.write(top.join("settings.yml"), settings.to_string());
        let logins = serde_json::json!({"auths": {&address: {"auth": LOGIN}}});
        world.write(world.home.join(".docker/config.json"), logins.to_string());
        let server =
            Command::new("docker-registry").arg("serve").arg(top.join("settings.yml")).start();
        server.wait_for("listening on");
        Self { address, _server: server }
    }

    /// An image that the registry has, and the engine does not.
    fn publish<'a>(&self, world: &'a World) -> Image<'a> {
        let image = Image::named(world, format!("{}/tools/busybox", self.address), &[]);
        world.command("docker").args(["push", &image.name]).run().ok();
        docker(&format!("rmi {}", image.name)).ok();
        image
    }
}

fn a_missing_image_is_pulled_once_with_the_stored_login(world: &World) {
    let registry = Registry::start(world);
    let image = registry.publish(world);
    let pulling = format!("pulling {}", image.name);
    world.script(&image.flag(), "echo ran").run().ok().prints("ran\n").says(&pulling);
    world.script(&image.flag(), "echo ran").run().ok().prints("ran\n").quietly();

    // A kept sandbox pulls in another process, whose notices must reach the terminal too.
    docker(&format!("rmi {}", image.name)).ok();
    let mut terminal =
        Terminal::start(world.sandbar(["sandbox", "create", "--image", &image.name]));
    terminal.wait_for(&pulling);
    assert_eq!(terminal.finish(), Some(0));
}

fn an_image_that_cannot_be_pulled_leaves_nothing(world: &World) {
    let registry = Registry::start(world);
    let unknown = format!("{}/unknown:1", registry.address);
    let failure = format!("cannot pull the image {unknown}");
    world.script(&format!("--image {unknown}"), "touch ran").run().exits(125).says(&failure);
    world.run(&format!("sandbox create --image {unknown}")).fails().says(&failure);

    let image = registry.publish(world);
    world.write(world.home.join(".docker/config.json"), "{}");
    world.script(&image.flag(), "touch ran").run().exits(125).says("docker login");
    assert!(!world.exists("ran"));
    assert_nothing_left(world);
}
