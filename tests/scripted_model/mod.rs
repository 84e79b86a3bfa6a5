//! A model server that answers from a script, over real HTTP, in every wire format.
//!
//! It shares no code with Sandbar's client, and it refuses the requests that the providers refuse.

mod answer;
mod anthropic;
mod chat;
mod gemini;
mod listings;
mod ollama;
mod responses;
mod rules;
mod script;

use std::{
    io,
    net::TcpListener,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{Router, extract::DefaultBodyLimit, http::HeaderMap};
use serde_json::{Value, json};
use tokio::sync::oneshot;

pub use self::script::Line;

/// The only key that it takes. Chat Completions and Ollama also work with none.
pub const KEY: &str = "scripted-key";

/// One API, from the server's side.
trait Format: Sync {
    /// Refuses what the provider would. Returns the text of the newest tool results.
    fn check(&self, request: &Asked) -> Result<Vec<String>, String>;

    /// The events of a reply. The last three end it.
    fn events(&self, turn: &Turn<'_>) -> Vec<Value>;

    /// The reply in one piece.
    fn whole(&self, turn: &Turn<'_>) -> Value;

    /// The body of an HTTP error.
    fn error(&self, _status: u16, message: &str) -> Value {
        json!({"error": {"type": "invalid_request_error", "message": message}})
    }

    /// The event by which it reports an overload in mid-stream.
    fn overloaded(&self) -> Value;

    /// The body by which it refuses a conversation that is too long.
    fn too_long(&self, request: &Asked, tokens: usize, limit: usize) -> Value;
}

/// A request.
struct Asked {
    /// Whose server to act as: the part of the path before the API's own, if any.
    host: String,
    path: String,
    query: String,
    headers: HeaderMap,
    body: Value,
}

/// A request, and the line that answers it.
struct Turn<'a> {
    request: &'a Asked,
    line: &'a Line,
    number: usize,
    /// Keeps the ids of its calls apart from another server's.
    port: u16,
    /// The tokens of the request. 80 of them come from the cache.
    input: usize,
}

/// A request that was taken.
#[derive(Clone)]
pub struct Heard {
    /// All of it.
    pub body: Value,
    /// The answers to the calls of the reply before.
    pub results: Vec<String>,
}

#[derive(Default)]
struct Script {
    lines: Vec<Line>,
    port: u16,
    heard: Vec<Heard>,
    refused: Vec<String>,
    limit: Option<usize>,
    window: Option<usize>,
}

/// The server, which stops when this is dropped. After the last line it starts the script again.
pub struct ScriptedModel {
    /// What `--base-url` takes, for any of the formats.
    pub url: String,
    script: Arc<Mutex<Script>>,
    _stop: oneshot::Sender<()>,
}

impl ScriptedModel {
    /// Listens on loopback. Port 0 picks a free one.
    pub fn start(port: u16, lines: Vec<Line>) -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let url = format!("http://127.0.0.1:{port}/v1");
        let script = Arc::new(Mutex::new(Script { lines, port, ..Script::default() }));
        let router = Router::new().fallback(answer::answer).layer(DefaultBodyLimit::disable());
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

    /// The address at which it has the ways of one host: `openai`, `azure`, `openrouter`, `vercel`,
    /// `mistral`, `deepseek`, `llamacpp`, `vllm`, `lmstudio` or `ollama`.
    pub fn url_as(&self, host: &str) -> String {
        self.url.replace("/v1", &format!("/{host}{}", if host == "azure" { "" } else { "/v1" }))
    }

    /// Refuses a request of more tokens than this, at four bytes each, and reports true counts.
    /// Otherwise every request counts as 100.
    pub fn limit_context(&self, tokens: usize) {
        lock(&self.script).limit = Some(tokens);
    }

    /// Tells whoever asks that its models hold this many tokens.
    pub fn tell_window(&self, tokens: usize) {
        lock(&self.script).window = Some(tokens);
    }

    /// The requests so far, but for those that it refused as wrong or too long.
    pub fn heard(&self) -> Vec<Heard> {
        lock(&self.script).heard.clone()
    }

    /// Why it refused each of those.
    pub fn refused(&self) -> Vec<String> {
        lock(&self.script).refused.clone()
    }
}

fn lock(script: &Mutex<Script>) -> MutexGuard<'_, Script> {
    script.lock().expect("no request panics")
}
