//! Images that a test makes, and what the engine holds of a test's sandboxes.

use std::{
    os::unix::fs::{FileTypeExt, MetadataExt},
    process::Command,
};

use crate::harness::{Ran, Run, World};

const IMPORT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../images/import.sh");

/// Runs `docker` with these words, split at spaces.
#[track_caller]
pub fn docker(words: &str) -> Ran {
    Command::new("docker").args(words.split_whitespace()).run()
}

/// An image that holds only a static busybox.
pub struct Image<'a> {
    pub name: String,
    world: &'a World,
}

impl<'a> Image<'a> {
    /// `changes` are lines of a Dockerfile, such as `USER 7`.
    pub fn new(world: &'a World, changes: &[&str]) -> Self {
        Self::named(world, format!("sandbar-test:{}", sandbar::SandboxId::random()), changes)
    }

    pub fn named(world: &'a World, name: String, changes: &[&str]) -> Self {
        let changes = changes.iter().flat_map(|change| ["--change", change]);
        Command::new(IMPORT).args(["busybox", &name]).args(changes).run().ok();
        Self { name, world }
    }

    pub fn flag(&self) -> String {
        format!("--image {}", self.name)
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        // Sandboxes go first, since their containers hold on to the image.
        self.world.remove_sandboxes();
        docker(&format!("rmi {}", self.name));
    }
}

/// The containers, running or not, that have the world's project mounted.
pub fn containers(world: &World) -> Vec<String> {
    let listed = docker(&format!("ps --all --quiet --filter volume={}", world.project.display()));
    listed.ok().stdout.lines().map(str::to_owned).collect()
}

/// No container and no sandbox is left.
#[track_caller]
pub fn assert_nothing_left(world: &World) {
    assert_eq!(containers(world), [""; 0]);
    assert_eq!(world.state.join("sandboxes").read_dir().into_iter().flatten().count(), 0);
}

/// All that Sandbar and its commands have left on the host is the user's.
#[track_caller]
pub fn assert_all_is_the_users(world: &World) {
    for entry in [&world.project, &world.state].into_iter().flat_map(walkdir::WalkDir::new) {
        let entry = entry.unwrap();
        // An overlay's whiteout is the kernel's own, and the user can remove it.
        if !entry.file_type().is_char_device() {
            assert_eq!(entry.metadata().unwrap().uid(), world.user.0, "{}", entry.path().display());
        }
    }
}
