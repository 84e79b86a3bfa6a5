//! The context window: learning it, setting it, and passing it.

use sandbar::ErrorKind;
use sandbar_model::{Message, ModelSpec};

use super::{PROVIDERS, Talk, say, serve, spec};
use crate::{
    cases,
    harness::{Cases, World},
};

pub fn cases() -> Cases {
    cases![
        a_conversation_that_is_too_long_is_told_from_other_failures,
        the_window_is_learned_from_a_server_that_tells_it,
        ollama_is_given_a_window,
        a_server_that_would_cut_the_conversation_is_not_sent_it,
    ]
}

fn a_conversation_that_is_too_long_is_told_from_other_failures(world: &World) {
    for place in PROVIDERS.into_iter().chain([("compatible", "llamacpp")]) {
        let server = serve([say("Fits.")]);
        server.limit_context(1000);
        let mut talk = Talk::new(world, &spec(world, &server, place));
        talk.messages.push(Message::User("word ".repeat(1000)));
        assert_eq!(talk.step().unwrap_err().kind, ErrorKind::Limit, "{place:?}");
        talk.messages.pop();
        assert_eq!((&*talk.step().unwrap().text, server.refused().len()), ("Fits.", 1));
    }
}

fn the_window_is_learned_from_a_server_that_tells_it(world: &World) {
    let local = ["llamacpp", "lmstudio", "ollama"].map(|host| ("compatible", host));
    for place in PROVIDERS.into_iter().chain(local) {
        let server = serve([say("Hello.")]);
        server.tell_window(12_345);
        let mut talk = Talk::new(world, &spec(world, &server, place));
        (0..2).for_each(|_| drop(talk.step().unwrap()));
        let tells = !["openai", "azure"].contains(&place.1);
        assert_eq!(talk.model.facts().context_window, tells.then_some(12_345), "{place:?}");
    }
}

fn ollama_is_given_a_window(world: &World) {
    for (context_window, sent) in [(None, 32_768), (Some(100_000), 100_000)] {
        let server = serve([say("Hello.")]);
        let spec = ModelSpec { context_window, ..spec(world, &server, ("ollama", "ollama")) };
        let mut talk = Talk::new(world, &spec);
        assert_eq!(talk.model.facts().context_window, Some(sent));
        talk.step().unwrap();
        assert_eq!(server.heard()[0].body["options"]["num_ctx"], sent);
    }
}

fn a_server_that_would_cut_the_conversation_is_not_sent_it(world: &World) {
    for place in [("ollama", "ollama"), ("compatible", "ollama"), ("compatible", "lmstudio")] {
        let server = serve([say("Hello.")]);
        server.tell_window(1000);
        let mut talk = Talk::new(world, &spec(world, &server, place));
        talk.step().unwrap();
        talk.messages.push(Message::User("word ".repeat(1000)));
        assert_eq!((talk.step().unwrap_err().kind, server.heard().len()), (ErrorKind::Limit, 1));
    }
}
