//! A model server that answers from a script, over real HTTP, in all three wire formats.
//!
//! It shares no code with Sandbar's client, and it refuses the requests that the providers refuse.

mod anthropic;
mod chat;
mod responses;
mod script;

use std::{
    convert::Infallible,
    io,
    net::TcpListener,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::script::Fault;
pub use self::script::Line;

/// The only key that it takes. Chat Completions also works with none.
pub const KEY: &str = "scripted-key";

/// One API, from the server's side.
trait Format: Sync {
    /// Refuses what the provider would. Returns the text of the newest tool results.
    fn check(&self, headers: &HeaderMap, request: &Value) -> Result<Vec<String>, String>;

    /// The events of reply `number`. The last three end it.
    fn events(&self, line: &Line, number: usize) -> Vec<Value>;

    /// The event by which it reports an overload in mid-stream.
    fn overloaded(&self) -> Value;
}

/// A request that was taken.
#[derive(Clone)]
pub struct Heard {
    /// All of it.
    pub body: Value,
    /// The answers to the calls of the reply before.
    pub results: Vec<String>,
}

struct Script {
    lines: Vec<Line>,
    heard: Mutex<Vec<Heard>>,
}

/// The server, which stops when this is dropped. After the last line it starts the script again.
pub struct ScriptedModel {
    /// What `--base-url` takes, for any of the formats.
    pub url: String,
    script: Arc<Script>,
    _stop: oneshot::Sender<()>,
}

impl ScriptedModel {
    /// Listens on loopback. Port 0 picks a free one.
    pub fn start(port: u16, lines: Vec<Line>) -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let script = Arc::new(Script { lines, heard: Mutex::default() });
        let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        let router = router.with_state(script.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (stop, stopped) = oneshot::channel();
        runtime.spawn(async {
            use axum::serve::ListenerExt;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await
        });
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { url, script, _stop: stop })
    }

    /// The requests so far, but for those that it refused as wrong.
    pub fn heard(&self) -> Vec<Heard> {
        self.script.heard.lock().expect("no request panics").clone()
    }
}

async fn answer(
    State(script): State<Arc<Script>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = header("authorization").map(|value| value.strip_prefix("Bearer ").unwrap_or(""));
    let (format, key): (&dyn Format, _) = match uri.path() {
        "/v1/chat/completions" => (&chat::Chat, bearer.or(Some(KEY))),
        "/v1/messages" => (&anthropic::Anthropic, header("x-api-key").or(bearer)),
        "/v1/responses" => (&responses::Responses, bearer),
        path => return refuse(404, &format!("nothing is at {path}")),
    };
    if key != Some(KEY) {
        return refuse(401, &format!("incorrect API key: {}", key.unwrap_or("none")));
    }
    let streams =
        require(body["stream"] == true && body["model"].is_string(), "stream and model are needed");
    let results = match streams.and_then(|()| format.check(&headers, &body)) {
        Ok(results) => results,
        Err(why) => return refuse(400, &why),
    };
    let number = {
        let mut heard = script.heard.lock().expect("no request panics");
        heard.push(Heard { body, results });
        heard.len() - 1
    };
    reply(format, &script.lines[number % script.lines.len()], number)
}

fn reply(format: &dyn Format, line: &Line, number: usize) -> Response {
    let mut events = format.events(line, number);
    match &line.fault {
        Some(Fault::Status(status, retry_after)) => {
            return ([("retry-after", retry_after.to_string())], refuse(*status, "not now"))
                .into_response();
        }
        Some(fault @ (Fault::BreakOff | Fault::Stall | Fault::Overloaded)) => {
            events.truncate(events.len() - 3);
            events.extend((*fault == Fault::Overloaded).then(|| format.overloaded()));
        }
        _ => {}
    }
    let frames = events.into_iter().map(|event| match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!(": a comment\r\n\r\ndata: {event}\r\n\r\n"),
    });
    // In two pieces, which may part a character.
    let pieces = frames.flat_map(|frame| {
        let (first, second) = frame.as_bytes().split_at(frame.len() / 2);
        [first, second].map(|piece| Ok::<_, Infallible>(piece.to_vec()))
    });
    let silence = futures::stream::pending().take(usize::from(line.fault == Some(Fault::Stall)));
    let body = Body::from_stream(futures::stream::iter(pieces).chain(silence));
    ([("content-type", "text/event-stream")], body).into_response()
}

fn refuse(status: u16, message: &str) -> Response {
    let error =
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}});
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), Json(error)).into_response()
}

fn require(condition: bool, rule: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(rule.to_owned()) }
}

/// Refuses an object that lacks a `needed` field, or has one that is not `optional` either.
fn fields(object: &Value, needed: &[&str], optional: &[&str]) -> Result<(), String> {
    for name in needed {
        require(!object[name].is_null(), &format!("missing required parameter: {name}"))?;
    }
    let mut names = object.as_object().into_iter().flat_map(|object| object.keys());
    let unknown = names.find(|name| ![needed, optional].concat().contains(&name.as_str()));
    unknown.map_or(Ok(()), |name| Err(format!("unknown parameter: {name}")))
}

fn check_tool(name: &Value, schema: &Value) -> Result<(), String> {
    require(is_name(name), "a tool's name must match ^[a-zA-Z0-9_-]{1,64}$")?;
    require(schema["type"] == "object", "a tool's schema must be of type object")
}

fn is_name(name: &Value) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=64).contains(&text(name).len()) && text(name).bytes().all(plain)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Pairs calls with their results, as every provider insists.
#[derive(Default)]
struct Pairing {
    open: Vec<String>,
    results: Vec<String>,
}

impl Pairing {
    fn call(&mut self, id: &Value) -> Result<(), String> {
        require(
            is_name(id) && !self.open.iter().any(|open| id == open),
            "call ids must be unique",
        )?;
        self.open.push(text(id).to_owned());
        self.results.clear();
        Ok(())
    }

    fn result(&mut self, id: &Value, result: &Value) -> Result<(), String> {
        let at = self.open.iter().position(|open| id == open).ok_or("a result has no call")?;
        self.open.remove(at);
        let parts = list(result).iter().map(|part| &part["text"]).chain([result]);
        self.results.push(parts.map(text).collect());
        require(
            self.results.last().is_some_and(|result| !result.is_empty()),
            "a result must not be empty",
        )
    }

    fn settled(&self) -> Result<(), String> {
        require(self.open.is_empty(), "a call has no result right after it")
    }
}
