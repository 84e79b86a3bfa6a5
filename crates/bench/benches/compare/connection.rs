//! One open HTTP/1.1 connection, by which Sandbar's server and SWE-ReX's are both called.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::Value;

pub struct Connection {
    sender: SendRequest<String>,
    /// The header that carries the token.
    login: (&'static str, String),
}

impl Connection {
    pub async fn open(address: SocketAddr, login: (&'static str, String)) -> Result<Self> {
        let stream = tokio::net::TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, carry) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(carry);
        Ok(Self { sender, login })
    }

    /// Makes a request that must succeed.
    pub async fn call(&mut self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let request = (hyper::Request::builder().method(method).uri(path))
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header(self.login.0, &self.login.1)
            .body(if body.is_null() { String::new() } else { body.to_string() })?;
        self.sender.ready().await?;
        let reply = self.sender.send_request(request).await?;
        let (status, body) = (reply.status(), reply.collect().await?.to_bytes());
        ensure!(status.is_success(), "{path} answered {status}: {}", body.escape_ascii());
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }

    /// Runs a program with no shell, and returns its status. Both servers take the same JSON.
    pub async fn execute(&mut self, path: &str, words: &[&str]) -> Result<i64> {
        let reply = self.call("POST", path, &serde_json::json!({"command": words})).await?;
        reply["exit_code"].as_i64().with_context(|| format!("the server said {reply}"))
    }
}
