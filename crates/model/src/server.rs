//! A model behind HTTP: the request, its stream of events, and a bounded number of retries.

use std::{
    io,
    net::IpAddr,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, Shared},
};
use reqwest::{
    Client, Response, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
    redirect,
};
use sandbar_core::{Error, ErrorKind, Result, text};
use serde_json::Value;
use sse_stream::SseByteStream;

use crate::{
    Model, Progress, Reply, Request, Watch,
    failure::Failure,
    format::{Format, Reader},
};

const MAX_ATTEMPTS: u32 = 5;
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// A server that asks for a longer wait than this gets an error, not a silent hour.
const MAX_DELAY: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Several times the stream of the longest reply that any model gives.
const MAX_BODY: usize = 256 << 20;
const MAX_REASON: usize = 500;

/// Where to ask, and for which model.
pub(crate) struct Endpoint {
    pub format: &'static dyn Format,
    pub provider: &'static str,
    pub context_window: Option<u64>,
    pub url: Url,
    pub key: Option<String>,
    pub key_variable: &'static str,
    pub model: String,
    pub max_tokens: Option<u32>,
    pub stall_timeout: Duration,
}

impl Endpoint {
    /// What a reply's native form is good for.
    pub fn origin(&self) -> String {
        format!("{} {}", self.format.path().join("/"), self.model)
    }
}

pub(crate) struct Server {
    endpoint: Endpoint,
    headers: HeaderMap,
    client: Shared<BoxFuture<'static, Result<Client>>>,
    reached: AtomicBool,
}

impl Server {
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        let mut headers = HeaderMap::new();
        for &(name, value) in
            [("content-type", "application/json")].iter().chain(endpoint.format.headers())
        {
            headers.insert(name, HeaderValue::from_static(value));
        }
        let bearer = endpoint.key.as_ref().map(|key| ("authorization", format!("Bearer {key}")));
        for (name, value) in
            bearer.into_iter().chain(endpoint.format.key_header().zip(endpoint.key.clone()))
        {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                ErrorKind::Usage
                    .error(format!("{} holds a control character", endpoint.key_variable))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        // Loading the system's certificates takes milliseconds, which the sandbox's start hides.
        let (url, stall_timeout) = (endpoint.url.clone(), endpoint.stall_timeout);
        let client = tokio::task::spawn_blocking(move || client(&url, stall_timeout));
        let client = async { client.await.map_err(io::Error::from)? }.boxed().shared();
        Ok(Self { endpoint, headers, client, reached: AtomicBool::new(false) })
    }

    async fn attempt(
        &self,
        client: &Client,
        body: &str,
        watch: &Watch<'_>,
    ) -> Result<Reply, Failure> {
        let post = client.post(self.endpoint.url.clone()).headers(self.headers.clone());
        let response = post.body(body.to_owned()).send().await?;
        self.reached.store(true, Ordering::Relaxed);
        let (status, headers) = (response.status(), response.headers().clone());
        tracing::debug!(%status, sent = body.len(), "the model's server answered");
        if !status.is_success() {
            let body = whole(response).await.unwrap_or_default();
            return Err(Failure::from_status(status.as_u16(), &headers, &body));
        }
        let mut reader = self.endpoint.format.reader();
        let kind =
            headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if kind.contains("json") {
            take(&mut *reader, &whole(response).await?, watch)?;
        } else if kind.contains("html") {
            return Err(Failure { status: Some(404), ..Failure::lasting("it sent a web page") });
        } else {
            stream(response, &mut *reader, watch).await?;
        }
        let reply = reader.finish(self.endpoint.origin());
        reply.ok_or_else(|| Failure::transient("its reply broke off"))
    }

    /// The failure's reason on one line, without the key, which some servers quote.
    fn reason(&self, failure: &Failure) -> String {
        let mut reason = match self.endpoint.key.as_deref().filter(|key| key.len() >= 8) {
            Some(key) => failure.reason.replace(key, "[key]"),
            None => failure.reason.clone(),
        };
        reason.truncate(reason.floor_char_boundary(MAX_REASON));
        text::one_line(reason.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn give_up(&self, failure: &Failure, attempts: u32) -> Error {
        let Endpoint { url, key_variable, .. } = &self.endpoint;
        // A password or a token may be in the rest of the address.
        let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let what = match attempts {
            _ if failure.unreachable => format!("cannot reach the model at {place}"),
            1 => format!("the model at {place} failed"),
            _ => format!("the model at {place} failed {attempts} times"),
        };
        let hint = match (failure.status, failure.retry_after) {
            _ if failure.unreachable => "check the address, and that its server is up".to_owned(),
            (Some(401 | 403), _) => format!("check the key in {key_variable}"),
            (Some(300..=399 | 404 | 405), _) => {
                "check --model, and --base-url, which usually ends in /v1".to_owned()
            }
            (_, Some(wait)) if wait > MAX_DELAY => format!("try again in {} s", wait.as_secs()),
            _ if failure.transient => "try again later".to_owned(),
            _ => "check --model, and the server's own message".to_owned(),
        };
        let kind =
            if failure.reason.contains("too long") || failure.reason.contains("context length") {
                ErrorKind::Limit
            } else {
                ErrorKind::Model
            };
        kind.error(format!("{what}: {}", self.reason(failure))).hint(hint)
    }
}

#[async_trait]
impl Model for Server {
    fn name(&self) -> &str {
        &self.endpoint.model
    }

    fn provider(&self) -> &str {
        self.endpoint.provider
    }

    fn facts(&self) -> crate::Facts {
        crate::Facts { context_window: self.endpoint.context_window, ..Default::default() }
    }

    async fn reply(&self, request: &Request<'_>, watch: &Watch<'_>) -> Result<Reply> {
        let body = self.endpoint.format.body(&self.endpoint, request).to_string();
        let client = self.client.clone().await?;
        let mut attempts = 0;
        loop {
            let failure = match self.attempt(&client, &body, watch).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let backoff = (FIRST_DELAY * (1 << attempts)).mul_f32(1.0 - fastrand::f32() / 4.0);
            let delay = failure.retry_after.unwrap_or(backoff);
            attempts += 1;
            // A server that has never answered is a wrong address more often than an outage.
            let never_up = failure.unreachable && !self.reached.load(Ordering::Relaxed);
            if !failure.transient || never_up || attempts == MAX_ATTEMPTS || delay > MAX_DELAY {
                return Err(self.give_up(&failure, attempts));
            }
            watch(Progress::Retry { reason: &self.reason(&failure), delay });
            tokio::time::sleep(delay).await;
        }
    }
}

fn client(url: &Url, stall_timeout: Duration) -> Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("sandbar/", env!("CARGO_PKG_VERSION")))
        // The conversation goes to the address that the user gave, and to no other.
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(stall_timeout);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build().map_err(|error| {
        ErrorKind::Model
            .error(format!("cannot set up HTTPS: {}", Failure::from(error).reason))
            .hint("install the system's CA certificates, or set SSL_CERT_FILE")
    })
}

/// The pieces of a body, up to [`MAX_BODY`].
fn pieces(response: Response) -> impl futures::Stream<Item = Result<bytes::Bytes, Failure>> {
    let mut length = 0;
    response.bytes_stream().map(move |piece| {
        let piece = piece?;
        length += piece.len();
        if length > MAX_BODY {
            return Err(Failure::lasting(format!("it sent more than {} MiB", MAX_BODY >> 20)));
        }
        Ok(piece)
    })
}

async fn whole(response: Response) -> Result<String, Failure> {
    let body: Vec<u8> = pieces(response).map_ok(Vec::from).try_concat().await?;
    Ok(String::from_utf8_lossy(&body).into_owned())
}

async fn stream(
    response: Response,
    reader: &mut dyn Reader,
    watch: &Watch<'_>,
) -> Result<(), Failure> {
    let mut events = pin!(SseByteStream::new(pieces(response)));
    while let Some(event) = events.try_next().await? {
        let data = event.data.unwrap_or_default();
        if data.trim() == "[DONE]" {
            reader.done();
        } else if !data.trim().is_empty() {
            take(reader, &data, watch)?;
        }
        if reader.is_done() {
            // Reading to the end frees the connection for the next request.
            let _ = tokio::time::timeout(Duration::from_millis(20), events.next()).await;
            break;
        }
    }
    Ok(())
}

fn take(reader: &mut dyn Reader, data: &str, watch: &Watch<'_>) -> Result<(), Failure> {
    let event: Value = serde_json::from_str(data)
        .map_err(|_| Failure::transient(format!("it sent something that is not JSON: {data}")))?;
    Failure::in_event(&event).map_or_else(|| reader.read(&event, watch), Err)
}
