//! Servers that fail, or that bend their format.

use std::time::Duration;

use sandbar::ErrorKind;
use sandbar_model::{ModelSpec, Stop};
use serde_json::json;

use super::{FORMATS, Talk, assert_none_refused, commands, say, serve, shell, spec, with_fault};
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![
        calls_that_share_an_index_lack_ids_or_repeat_each_come_once,
        a_reply_at_the_token_limit_is_marked_and_can_be_sent_back,
        a_passing_failure_is_retried_in_plain_sight,
        retries_are_bounded_and_the_conversation_can_go_on,
    ]
}

fn calls_that_share_an_index_lack_ids_or_repeat_each_come_once(world: &World) {
    for (&place, fault) in FORMATS.iter().flat_map(|it| [(it, "sloppy"), (it, "echo")]) {
        let server = serve([with_fault(shell(&["a", "b"]), json!(fault))]);
        let mut talk = Talk::new(world, &spec(world, &server, place));
        for _ in 0..3 {
            assert_eq!(commands(&talk.step().unwrap()), ["a", "b"], "{place:?} {fault}");
        }
        assert_eq!(server.heard()[2].results, ["a", "b"]);
        assert_none_refused(&server, (place, fault));
    }
}

fn a_reply_at_the_token_limit_is_marked_and_can_be_sent_back(world: &World) {
    for &place in FORMATS {
        let server = serve(
            [shell(&["a", "b"]), say("Half"), say("")].map(|it| with_fault(it, json!("cut_off"))),
        );
        let mut talk = Talk::new(world, &spec(world, &server, place));
        assert_eq!([(); 4].map(|()| talk.step().unwrap().stop), [Stop::CutOff; 4], "{place:?}");
        assert_none_refused(&server, place);
    }
}

fn a_passing_failure_is_retried_in_plain_sight(world: &World) {
    let faults = [
        (json!({"status": [429, 0.01]}), "status 429"),
        (json!({"status": [529, 0.01]}), "status 529"),
        (json!("overloaded"), "Overloaded"),
        (json!("break_off"), "broke off"),
        (json!("stall"), "stopped answering"),
    ];
    std::thread::scope(|threads| {
        for (&place, (fault, reason)) in
            FORMATS.iter().flat_map(|it| faults.iter().map(move |fault| (it, fault)))
        {
            let mut line = shell(&["a"]);
            line["text"] = "Working.".into();
            let server = serve([with_fault(line.clone(), fault.clone()), line]);
            let stall_timeout = (fault == "stall").then_some(Duration::from_secs(2));
            let spec = ModelSpec { stall_timeout, ..spec(world, &server, place) };
            threads.spawn(move || {
                let mut talk = Talk::new(world, &spec);
                assert_eq!(commands(&talk.step().unwrap()), ["a"]);
                assert_eq!((&*talk.shown, server.heard().len()), ("Working.", 2));
                assert!(talk.notices[0].contains(reason), "{place:?}: {:?}", talk.notices);
            });
        }
    });
}

fn retries_are_bounded_and_the_conversation_can_go_on(world: &World) {
    let busy = |seconds: f64| json!({"fault": {"status": [429, seconds]}});
    for &place in FORMATS {
        let server = serve([vec![busy(0.0); 5], vec![busy(86400.0), say("At last.")]].concat());
        let mut talk = Talk::new(world, &spec(world, &server, place));
        let error = talk.step().unwrap_err();
        assert!(
            error.kind == ErrorKind::Model && error.message.contains("failed 5 times"),
            "{error}"
        );
        assert_eq!(talk.step().unwrap_err().hint.unwrap(), "try again in 86400 s");
        assert_eq!((talk.notices.len(), &*talk.step().unwrap().text), (4, "At last."));
    }
}
