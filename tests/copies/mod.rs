//! Copy workspaces: forks, and applying their work.

mod apply;
mod away;
mod forks;
mod git;
mod kin;
mod renames;
mod upkeep;

use std::ops::Deref;

use crate::harness::{Case, Ran, Run, World};

pub fn cases() -> Vec<Case> {
    let lists = [
        apply::cases(),
        away::cases(),
        forks::cases(),
        git::cases(),
        kin::cases(),
        renames::cases(),
        upkeep::cases(),
    ];
    lists.into_iter().flat_map(|list| list.0).collect()
}

/// A sandbox that works on a copy of a world's project.
struct Twin<'a> {
    world: &'a World,
    id: String,
}

impl<'a> Twin<'a> {
    #[track_caller]
    fn of(world: &'a World) -> Self {
        Self { world, id: world.create("--copy") }
    }

    #[track_caller]
    fn fork(&self, flags: &str) -> Self {
        let id = self.run(&format!("sandbox fork {} {flags}", self.id)).ok().line();
        Self { world: self.world, id }
    }

    /// Runs a script in it, which must succeed.
    #[track_caller]
    fn step(&self, script: &str) -> Ran {
        self.within(&self.id, &format!("set -e; {script}")).ok()
    }

    /// Runs `sandbar COMMAND --sandbox-id ID REST`.
    #[track_caller]
    fn ask(&self, words: &str) -> Ran {
        let (command, rest) = words.split_once(' ').unwrap_or((words, ""));
        self.sandbar([command, "--sandbox-id", &self.id]).args(rest.split_whitespace()).run()
    }

    #[track_caller]
    fn stop(&self) {
        self.run(&format!("sandbox stop {}", self.id)).ok();
    }

    #[track_caller]
    fn has_unapplied(&self) -> bool {
        self.run(&format!("sandbox show --json {}", self.id)).ok().json()["unapplied"] == true
    }
}

impl Deref for Twin<'_> {
    type Target = World;

    fn deref(&self) -> &World {
        self.world
    }
}

/// A repository with one commit, an ignored secret and installed dependencies.
fn repository(world: &World) {
    world.write("notes", "one\ntwo\nthree\nfour\nfive\n");
    world.write(".gitignore", ".env\nnode_modules/\n");
    world.write(".env", "KEY=secret\n");
    world.write("node_modules/left/index.js", "left\n");
    world.host("git init -q; git add -A; git commit -qm first");
}
