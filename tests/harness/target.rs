//! The drivers that cases run on.

use sandbar::Capabilities;

/// A driver, and for the remote one the driver that its server uses.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    pub driver: &'static str,
    pub hosted_on: Option<&'static str>,
}

impl Target {
    pub const ALL: &[&str] = &["local", "docker", "memory", "remote", "remote-docker"];

    pub fn named(name: &'static str) -> Self {
        let (driver, hosted_on) = match name {
            "remote" => ("remote", Some("local")),
            "remote-docker" => ("remote", Some("docker")),
            driver => (driver, None),
        };
        Self { name, driver, hosted_on }
    }

    /// What the driver itself says that it can do.
    pub fn can(self) -> Capabilities {
        let drivers = sandbar::drivers();
        drivers.iter().find(|driver| driver.name() == self.driver).unwrap().capabilities()
    }

    pub fn needs_docker(self) -> bool {
        self.hosted_on.unwrap_or(self.driver) == "docker"
    }
}
