//! An HTTP client that blocks, and what to assert of its answers.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, header::HeaderMap};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::Server;

pub struct Api {
    url: String,
    pub token: String,
    client: Client,
    runtime: Runtime,
}

/// One sandbox's routes.
pub struct Sandbox<'a> {
    pub api: &'a Api,
    pub id: String,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

/// A stream of events. Dropping it hangs up.
pub struct Events<'a> {
    runtime: &'a Runtime,
    response: Response,
    unread: Vec<u8>,
}

impl Api {
    pub fn new(server: &Server) -> Self {
        // With no pool, a request after a restart cannot land on a dead connection.
        let client = Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]);
        Self {
            url: server.url.clone(),
            token: server.token.clone(),
            client: client.timeout(Duration::from_secs(90)).build().unwrap(),
            runtime: tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()
                .unwrap(),
        }
    }

    /// A request such as `GET /health`, with the token, to be adjusted and then sent.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let url = format!("{}/v1{path}", self.url);
        self.client.request(method.parse().unwrap(), url).bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn send(&self, request: RequestBuilder) -> Answer {
        let answer = self.runtime.block_on(async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            response.bytes().await.map(|bytes| Answer { status, headers, bytes: bytes.into() })
        });
        answer.unwrap()
    }

    #[track_caller]
    pub fn call(&self, line: &str, body: impl ToString) -> Answer {
        self.send(self.request(line).body(body.to_string()))
    }

    #[track_caller]
    pub fn create(&self, body: Value) -> Sandbox<'_> {
        self.sandbox(self.call("POST /sandboxes", body).is(201).json()["id"].as_str().unwrap())
    }

    pub fn sandbox(&self, id: &str) -> Sandbox<'_> {
        Sandbox { api: self, id: id.into() }
    }

    /// The ids of all the sandboxes.
    #[track_caller]
    pub fn ids(&self) -> Vec<String> {
        let all = self.call("GET /sandboxes", "").is(200).json();
        all.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().into()).collect()
    }
}

impl<'a> Sandbox<'a> {
    /// A request such as `POST /exec`, below the sandbox's path.
    pub fn request(&self, line: &str) -> RequestBuilder {
        self.api.request(&line.replacen(' ', &format!(" /sandboxes/{}", self.id), 1))
    }

    #[track_caller]
    pub fn call(&self, line: &str, body: impl ToString) -> Answer {
        self.api.send(self.request(line).body(body.to_string()))
    }

    #[track_caller]
    pub fn exec(&self, body: Value) -> Value {
        self.call("POST /exec", body).is(200).json()
    }

    /// What a script prints. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran = self.exec(json!({ "command": script }));
        assert_eq!(ran["exit_code"], 0, "`{script}`: {ran}");
        ran["stdout"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn state(&self) -> Value {
        self.call("GET ", "").is(200).json()["state"].take()
    }

    #[track_caller]
    pub fn events(&self, line: &str, body: impl ToString) -> Events<'a> {
        let (runtime, request) = (&self.api.runtime, self.request(line).body(body.to_string()));
        let response = runtime.block_on(async { request.send().await }).unwrap();
        assert_eq!(response.status(), 200);
        Events { runtime, response, unread: Vec::new() }
    }
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.2000}", self.text());
        self
    }

    /// It is an error of this status and kind, whose message or hint holds these words.
    #[track_caller]
    pub fn fails(self, status: u16, kind: &str, words: &str) -> Self {
        let error = &self.json()["error"];
        assert!(error["kind"] == kind && error["message"].is_string(), "{error}");
        assert!(error.to_string().contains(words), "{error}");
        self.is(status)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }
}

impl Events<'_> {
    /// Reads on until its output holds this text, and returns the event that completed it.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> Value {
        let mut printed = String::new();
        let found = self.find(|event| {
            printed += event["data"].as_str().unwrap_or_default();
            printed.contains(text)
        });
        found.unwrap_or_else(|| panic!("no {text:?} in {printed:?}"))
    }
}

impl Iterator for Events<'_> {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return Some(serde_json::from_slice(&line).unwrap());
            }
            self.unread.extend(self.runtime.block_on(self.response.chunk()).ok()??);
        }
    }
}
