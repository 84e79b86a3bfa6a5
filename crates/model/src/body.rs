//! A request's body. Each request repeats the one before, so what was encoded once is kept.

use std::io::Write;

use serde_json::Value;

use crate::{
    Message, Request,
    conversation::alike,
    exchange::{Exchange, opening},
    format::Format,
    knobs::{self, Knobs},
};

pub(crate) struct Encoder {
    format: &'static dyn Format,
    /// What a reply's native form must come from, to be of use.
    origin: String,
    pub knobs: Knobs,
    /// The messages of every exchange but the last, and their items, each with a comma after it.
    seen: Vec<Message>,
    items: Vec<u8>,
    /// Where each of those exchanges ends, in `seen` and in `items`.
    ends: Vec<(usize, usize)>,
    /// Replies before this place go back without their reasoning.
    plain_before: usize,
}

impl Encoder {
    pub fn new(format: &'static dyn Format, origin: String, knobs: Knobs) -> Self {
        let (seen, items, ends) = Default::default();
        Self { format, origin, knobs, seen, items, ends, plain_before: 0 }
    }

    pub fn encode(&mut self, request: &Request<'_>) -> Vec<u8> {
        let messages = request.messages;
        let same = alike(&self.seen, messages);
        if same < self.seen.len() {
            self.plain_before = self.plain_before.min(same);
        }
        self.plain_before = self.plain_before.min(messages.len());
        let is_closed = |end: usize| end <= same && messages.get(end).and_then(opening).is_some();
        while self.ends.pop_if(|(end, _)| !is_closed(*end)).is_some() {}
        let (mut start, bytes) = self.ends.last().copied().unwrap_or_default();
        self.seen.truncate(start);
        self.items.truncate(bytes);

        for end in (start + 1..messages.len()).filter(|&at| opening(&messages[at]).is_some()) {
            let items = self.items_of(&messages[start..end], start);
            write_items(&mut self.items, &items);
            self.seen.extend_from_slice(&messages[start..end]);
            self.ends.push((end, self.items.len()));
            start = end;
        }
        let mut last = self.items_of(&messages[start..], start);
        last.last_mut().into_iter().for_each(|item| self.format.mark_for_cache(item));

        let mut body = Vec::with_capacity(self.items.len() + (64 << 10));
        // The list goes last in the object, in place of its closing brace.
        write_items(&mut body, &[self.format.settings(&self.knobs, request)]);
        body.truncate(body.len() - "},".len());
        let _ = write!(body, ",\"{}\":[", self.format.list_name());
        write_items(&mut body, self.format.system_item(request.system).as_slice());
        body.extend_from_slice(&self.items);
        write_items(&mut body, &last);
        body.pop();
        body.extend_from_slice(b"]}");
        body
    }

    /// A body other than `refused` that gives way to what the server said of it, if there is one.
    pub fn amend(&mut self, request: &Request<'_>, refused: &[u8], said: &str) -> Option<Vec<u8>> {
        let before = (self.knobs.clone(), self.plain_before);
        loop {
            self.ends.clear();
            if !self.knobs.concede(said) {
                if !knobs::blames_reasoning(said) || self.plain_before == request.messages.len() {
                    (self.knobs, self.plain_before) = before;
                    return None;
                }
                self.plain_before = request.messages.len();
            }
            let body = self.encode(request);
            if body != refused {
                return Some(body);
            }
        }
    }

    /// Takes back what was given up since the knobs were these.
    pub fn restore(&mut self, knobs: Knobs) {
        if self.knobs != knobs {
            self.knobs = knobs;
            self.ends.clear();
        }
    }

    fn items_of(&self, messages: &[Message], place: usize) -> Vec<Value> {
        let origin = (place >= self.plain_before).then_some(self.origin.as_str());
        self.format.items(&Exchange::new(messages, place, origin), &self.knobs)
    }
}

fn write_items(out: &mut Vec<u8>, items: &[Value]) {
    for item in items {
        // Neither a `Value` nor a `Vec` can make this fail.
        let _ = serde_json::to_writer(&mut *out, item);
        out.push(b',');
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use serde_json::json;

    use super::*;
    use crate::{
        Native, Reply, ToolCall, ToolResult,
        format::{Dialect, Reader},
        provider::Api,
    };

    fn step(random: &mut fastrand::Rng) -> Vec<Message> {
        let word = |random: &mut fastrand::Rng| ["", " ", "a", "b"][random.usize(..4)].to_owned();
        let (id, text) = (word(random), word(random));
        let native =
            random.bool().then(|| Native::new("own".into(), vec![json!({"n": word(random)})]));
        match random.u8(..3) {
            0 => vec![Message::User(text)],
            1 => vec![Message::Reply(Reply { text, native, ..Reply::default() })],
            _ => {
                let calls = vec![ToolCall { id: id.clone(), ..ToolCall::default() }];
                let results = vec![ToolResult { id, text, is_error: false }];
                let reply = Reply { calls, native, ..Reply::default() };
                vec![Message::Reply(reply), Message::Results(results)]
            }
        }
    }

    fn encoder(format: &'static dyn Format) -> Encoder {
        Encoder::new(format, "own".into(), Knobs::default())
    }

    #[test]
    fn what_is_kept_never_shows_however_the_conversation_is_cut_or_edited() {
        let chat = Api::Chat(Dialect::Common);
        for api in [Api::Anthropic, Api::Responses, chat, Api::Gemini, Api::Ollama] {
            let mut random = fastrand::Rng::with_seed(7);
            let (mut kept, mut messages) = (encoder(api.format()), Vec::new());
            for _ in 0..400 {
                let at = random.usize(..=messages.len());
                match random.u8(..10) {
                    0 => messages.truncate(at),
                    1 => drop(messages.drain(..at)),
                    2 => drop(messages.splice(at..(at + 1).min(messages.len()), step(&mut random))),
                    _ => messages.extend(step(&mut random)),
                }
                let request = Request { system: "s", messages: &messages, tools: &[] };
                let read = |body: Vec<u8>| serde_json::from_slice::<Value>(&body).unwrap();
                assert_eq!(
                    read(kept.encode(&request)),
                    read(encoder(api.format()).encode(&request))
                );
            }
        }
    }

    #[test]
    fn a_late_step_encodes_no_more_than_an_early_one() {
        struct Counting(AtomicUsize);
        impl Format for Counting {
            fn settings(&self, _: &Knobs, _: &Request<'_>) -> Value {
                json!({"model": "m"})
            }
            fn items(&self, _: &Exchange<'_>, _: &Knobs) -> Vec<Value> {
                vec![self.0.fetch_add(1, Ordering::Relaxed).into()]
            }
            fn reader(&self) -> Box<dyn Reader> {
                Api::Ollama.format().reader()
            }
        }
        static FORMAT: Counting = Counting(AtomicUsize::new(0));
        let (mut kept, mut messages) = (encoder(&FORMAT), vec![Message::User("go".into())]);
        for _ in 0..1000 {
            let reply = Reply { text: "on".into(), ..Reply::default() };
            messages.extend([Message::Reply(reply), Message::User("go".into())]);
            kept.encode(&Request { system: "", messages: &messages, tools: &[] });
            assert_eq!(FORMAT.0.swap(0, Ordering::Relaxed), 2);
        }
    }
}
