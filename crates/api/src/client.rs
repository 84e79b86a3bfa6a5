//! The client: a sandbox and a history whose calls go to the router at the far end of a link.

use std::{net::SocketAddr, path::Path};

use async_trait::async_trait;
use axum::body::Body;
use futures::{TryStreamExt, stream::BoxStream};
use http::{Method, Request, header::CONTENT_TYPE};
use hyper::client::conn::http2::SendRequest;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sandbar_core::{
    Action, ActionId, ByteStream, Command, Control, DiffQuery, Entry, ErrorKind, FileDiff, History,
    Hits, LogQuery, OutputStream, Process, Result, Rewind, RewindOptions, Rewound, Sandbox, Search,
    Written,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Failure,
    frames::{self, Framed, from_json, to_json},
    wire::{FileQuery, MAX_JSON, Rewinding, Spawn, bytes_of, lost},
};

/// The largest answer about history, which only the user's own keeper gives.
const MAX_HISTORY: usize = 256 << 20;

/// One end of a link. Its clones share the link.
#[derive(Clone, Debug)]
pub struct Client(SendRequest<Body>);

impl Client {
    pub(crate) fn new(sender: SendRequest<Body>) -> Self {
        Self(sender)
    }

    /// Posts JSON to a route that answers with JSON.
    pub async fn call<T: DeserializeOwned>(
        &self,
        route: &str,
        input: &impl Serialize,
    ) -> Result<T> {
        json_of(self.post(route, input).await?).await
    }

    /// Posts a stream of frames to a route that answers with one.
    pub(crate) async fn exchange<I: Framed, O: Framed>(
        &self,
        route: &str,
        input: BoxStream<'static, Result<I>>,
    ) -> Result<BoxStream<'static, Result<O>>> {
        self.send(request(Method::POST, route), frames::to_body(input)).await.map(frames::from_body)
    }

    async fn post(&self, route: &str, input: &impl Serialize) -> Result<Body> {
        let request = request(Method::POST, route).header(CONTENT_TYPE, "application/json");
        self.send(request, to_json(input)?.into()).await
    }

    async fn get(&self, route: &str) -> Result<Body> {
        self.send(request(Method::GET, route), Body::empty()).await
    }

    async fn stream(&self, method: Method, route: &str, bytes: ByteStream) -> Result<Body> {
        self.send(request(method, route), Body::from_stream(bytes)).await
    }

    async fn send(&self, request: http::request::Builder, body: Body) -> Result<Body> {
        let request = request.body(body).map_err(|cause| ErrorKind::Limit.error(cause))?;
        let response = self.0.clone().send_request(request).await.map_err(lost)?;
        let (status, body) = (response.status(), Body::new(response.into_body()));
        if status.is_success() {
            return Ok(body);
        }
        let body = axum::body::to_bytes(body, Failure::MAX_LENGTH).await;
        Err(Failure::read(status, &body.unwrap_or_default()))
    }
}

fn request(method: Method, route: &str) -> http::request::Builder {
    Request::builder().method(method).uri(format!("http://sandbar{route}"))
}

async fn json_of<T: DeserializeOwned>(body: Body) -> Result<T> {
    json_within(body, MAX_JSON).await
}

async fn json_within<T: DeserializeOwned>(body: Body, limit: usize) -> Result<T> {
    let (mut pieces, mut json) = (bytes_of(body), Vec::new());
    while let Some(piece) = pieces.try_next().await? {
        if json.len() + piece.len() > limit {
            return Err(ErrorKind::Limit.error(format!("an answer is over {} MiB", limit >> 20)));
        }
        json.extend_from_slice(&piece);
    }
    from_json(&json)
}

fn listener(address: SocketAddr) -> String {
    format!("/listeners/{}", utf8_percent_encode(&address.to_string(), NON_ALPHANUMERIC))
}

#[async_trait]
impl Sandbox for Client {
    async fn spawn(&self, action: &Action, command: &Command) -> Result<OutputStream> {
        let call = Spawn { action: action.clone(), command: command.clone() };
        self.post("/commands", &call).await.map(frames::from_body)
    }

    async fn attach(&self, id: &ActionId, offset: u64, follow: bool) -> Result<OutputStream> {
        let route = format!("/commands/{id}/output?offset={offset}&follow={follow}");
        self.get(&route).await.map(frames::from_body)
    }

    async fn input(&self, id: &ActionId, bytes: ByteStream) -> Result<()> {
        json_of(self.stream(Method::POST, &format!("/commands/{id}/input"), bytes).await?).await
    }

    async fn control(&self, id: &ActionId, control: Control) -> Result<()> {
        self.call(&format!("/commands/{id}/control"), &control).await
    }

    async fn wait(&self, id: &ActionId) -> Result<Process> {
        json_of(self.get(&format!("/commands/{id}/end")).await?).await
    }

    async fn processes(&self) -> Result<Vec<Process>> {
        json_of(self.get("/commands").await?).await
    }

    async fn read(&self, path: &Path) -> Result<ByteStream> {
        self.get(&format!("/file?{}", FileQuery::encode(path, None)?)).await.map(bytes_of)
    }

    async fn search(&self, search: &Search) -> Result<Hits> {
        self.call("/search", search).await
    }

    async fn write(&self, action: &Action, path: &Path, content: ByteStream) -> Result<Written> {
        let route = format!("/file?{}", FileQuery::encode(path, Some(action))?);
        json_of(self.stream(Method::PUT, &route, content).await?).await
    }

    async fn pack(&self, path: &Path) -> Result<ByteStream> {
        self.get(&format!("/archive?{}", FileQuery::encode(path, None)?)).await.map(bytes_of)
    }

    async fn unpack(&self, action: &Action, path: &Path, archive: ByteStream) -> Result<Written> {
        let route = format!("/archive?{}", FileQuery::encode(path, Some(action))?);
        json_of(self.stream(Method::PUT, &route, archive).await?).await
    }

    async fn connect(&self, port: u16, bytes: ByteStream) -> Result<ByteStream> {
        self.stream(Method::POST, &format!("/ports/{port}"), bytes).await.map(bytes_of)
    }

    async fn listen(&self, address: SocketAddr) -> Result<()> {
        json_of(self.send(request(Method::PUT, &listener(address)), Body::empty()).await?).await
    }

    async fn accept(&self, address: SocketAddr, bytes: ByteStream) -> Result<ByteStream> {
        self.stream(Method::POST, &listener(address), bytes).await.map(bytes_of)
    }
}

#[async_trait]
impl History for Client {
    async fn checkpoint(&self, name: Option<&str>) -> Result<Entry> {
        self.call("/history/checkpoint", &name).await
    }

    async fn log(&self, query: &LogQuery) -> Result<Vec<Entry>> {
        json_within(self.post("/history/log", query).await?, MAX_HISTORY).await
    }

    async fn entry(&self, checkpoint: &str) -> Result<Entry> {
        self.call("/history/entry", &checkpoint).await
    }

    async fn diff(&self, query: &DiffQuery) -> Result<BoxStream<'static, Result<FileDiff>>> {
        self.post("/history/diff", query).await.map(frames::from_body)
    }

    async fn rewind(&self, rewind: &Rewind, options: &RewindOptions) -> Result<Rewound> {
        let call = Rewinding { rewind: rewind.clone(), options: options.clone() };
        json_within(self.post("/history/rewind", &call).await?, MAX_HISTORY).await
    }
}
