//! Edits follow a file that the other side renamed.

use super::Twin;
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![edits_follow_a_rename_on_either_side, a_deleted_file_is_not_taken_for_a_renamed_one]
        .once()
}

fn edits_follow_a_rename_on_either_side(world: &World) {
    world.host("seq 6 > digits; printf '%s\\n' a b c d e f > letters");
    let copy = Twin::of(world);
    copy.step("mkdir deep; sed s/1/one/ digits > deep/numbers; rm digits; sed -i s/a/A/ letters");
    world.host("sed -i s/6/six/ digits; mv letters alphabet");
    let before = world.snapshot();
    copy.ask("apply").ok().says("digits is now deep/numbers").says("letters is now alphabet");
    world
        .host("ls; echo $(cat alphabet deep/numbers)")
        .prints("alphabet\ndeep\nA b c d e f one 2 3 4 5 six\n");
    world.run("undo").ok();
    assert_eq!(world.snapshot(), before);
}

fn a_deleted_file_is_not_taken_for_a_renamed_one(world: &World) {
    world.host("seq 6 > mine; seq 11 16 > theirs; seq 21 26 > twice; echo '*.bak' > .gitignore");
    let copy = Twin::of(world);
    copy.step("echo 7 >> mine; rm theirs; seq 14 19 > unlike; cp twice one; mv twice two");
    world.host("mv mine mine.bak; echo 17 >> theirs; echo 27 >> twice");
    copy.ask("apply").exits(1).says("mine, theirs, twice");
    copy.ask("apply --merge").exits(1).says("mine stays deleted").says("kept theirs");
}
