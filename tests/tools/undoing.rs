//! The model's `undo`.

use sandbar_agent::tools::{Preview, ToolOptions};
use serde_json::json;

use super::{assert_has, session::Session};
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![the_model_takes_back_its_steps_one_by_one].everywhere().caller_only().and(
        cases![nobody_elses_change_is_taken_back, a_step_shared_with_another_sandbox_stays].once(),
    )
}

fn the_model_takes_back_its_steps_one_by_one(world: &World) {
    world.write("precious", "kept\n");
    let session = Session::new(world);
    session.ok("write_file", json!({"path": "new", "content": "x"}));
    assert_has(&session.sh("rm precious"), "deleted precious");
    let session = session.resumed(world);
    let Preview::Other { summary } = session.preview("undo", json!({})) else {
        panic!("no summary")
    };
    assert_has(&summary, "(rm precious), in 1 file: precious");
    assert_has(&session.ok("undo", json!({})), "added precious");
    assert_has(&session.ok("undo", json!({})), "deleted new");
    assert_has(&session.refused("undo", json!({})), "no step left");
    assert_eq!(session.sh("ls; cat precious"), "precious\nkept\n[exit 0]");
}

fn nobody_elses_change_is_taken_back(world: &World) {
    let session = Session::new(world);
    let own = session.answer("shell", json!({"command": "touch own"})).steps.remove(0).id;
    session.sh("echo model > disputed");
    world.host("touch users; echo user > disputed");
    world.sh("touch other-sandboxs").ok();
    Session::on(world, session.sandbox.record.id.as_str(), ToolOptions::default())
        .sh("touch other-sessions");

    let before = world.snapshot();
    for entry in &world.log()[..3] {
        assert_has(&session.refused("undo", json!({"step": entry["id"]})), "not among the latest");
    }
    assert_has(&session.refused("undo", json!({})), "disputed");
    assert_eq!(world.snapshot(), before);
    assert_eq!(session.answer("undo", json!({"step": own})).undone, [own]);
    world
        .host("ls; cat disputed")
        .prints("disputed\nother-sandboxs\nother-sessions\nusers\nuser\n");
}

fn a_step_shared_with_another_sandbox_stays(world: &World) {
    let session = Session::new(world);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            session.sh("touch begun; until [ -e theirs ]; do sleep 0.01; done; touch own")
        });
        crate::harness::wait_until("the command runs", || world.exists("begun"));
        world.sh("touch theirs; until [ -e own ]; do sleep 0.01; done").ok();
    });
    while !session.answer("undo", json!({})).is_error {}
    assert!(world.exists("theirs"));
}
