//! Connects to an allowed host, with the host's resolver and through its own proxy if it has one.

use std::{io, net::SocketAddr, time::Duration};

use axum::body::Body;
use http::{HeaderValue, Request, Response, header};
use hyper::body::Incoming;
use hyper_util::{client::proxy::matcher::Intercept, rt::TokioIo};
use sandbar_api::link::Stream;
use sandbar_core::{Context, ErrorKind, Host, Result};
use tokio::net::{TcpStream, lookup_host};

use super::{Egress, rules::is_closed};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// An open connection: to the host itself, or to the machine's own proxy.
pub enum Route {
    Direct(TcpStream),
    Upstream { socket: TcpStream, login: Option<HeaderValue> },
}

impl Egress {
    /// A connection that carries any bytes to the host.
    pub(super) async fn tunnel_to(&self, host: &Host) -> Result<Box<dyn Stream>> {
        let upstream = match self.route_to(host, "https").await? {
            Route::Direct(socket) => return Ok(Box::new(socket)),
            upstream => upstream,
        };
        let request = Request::connect(host.to_string()).header(header::HOST, host.to_string());
        let response =
            upstream.send(request.body(Body::empty()).map_err(io::Error::other)?).await?;
        if !response.status().is_success() {
            return Err(ErrorKind::Io
                .error(format!("the machine's proxy answered {} for {host}", response.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
    }

    /// Checks the host and its addresses, and connects to those very addresses.
    pub(super) async fn route_to(&self, host: &Host, scheme: &str) -> Result<Route> {
        let is_literal_and_closed = host.address().is_some_and(is_closed);
        if !is_literal_and_closed {
            self.permit(host).await?;
        }
        let found = lookup_host((host.name(), host.port().unwrap_or_default())).await;
        let found: io::Result<Vec<SocketAddr>> = found.map(Iterator::collect);
        let closed = found.iter().flatten().find(|address| !self.rules.lock().admits(**address));
        if let Some(address) = closed {
            let why = "its address is this machine's own or link-local";
            let why = format!("{host} is not allowed, since {why}");
            return Err(self.refuse_for_want_of(&address.to_string(), why));
        }
        match self.upstream_for(host, scheme).filter(|_| !is_literal_and_closed) {
            Some(upstream) => {
                let (uri, login) = (upstream.uri(), upstream.basic_auth().cloned());
                if uri.scheme_str() != Some("http") {
                    return Err(self.refuse(format!(
                        "cannot reach {host}: the machine's proxy is not an http:// one"
                    )));
                }
                let name = uri.host().unwrap_or_default().trim_matches(['[', ']']);
                let socket = connect((name, uri.port_u16().unwrap_or(80))).await;
                Ok(Route::Upstream {
                    socket: socket.context(|| "cannot reach the machine's proxy")?,
                    login,
                })
            }
            None => {
                let socket = async { connect(&found?[..]).await };
                socket.await.map(Route::Direct).context(|| format!("cannot reach {host}"))
            }
        }
    }

    pub(super) fn upstream_for(&self, host: &Host, scheme: &str) -> Option<Intercept> {
        self.upstream.intercept(&format!("{scheme}://{host}").parse().ok()?)
    }
}

impl Route {
    /// Sends one request whose target is a whole URL, as a proxy is sent it.
    pub async fn send(self, mut request: Request<Body>) -> Result<Response<Incoming>> {
        let socket = match self {
            Self::Direct(socket) => {
                let path = request.uri().path_and_query().cloned();
                *request.uri_mut() = path.map(Into::into).unwrap_or_default();
                socket
            }
            Self::Upstream { socket, login } => {
                request
                    .headers_mut()
                    .extend(login.map(|login| (header::PROXY_AUTHORIZATION, login)));
                socket
            }
        };
        let mut client = hyper::client::conn::http1::Builder::new();
        let handshake = client.preserve_header_case(true).handshake(TokioIo::new(socket)).await;
        let (mut sender, connection) = handshake.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request).await.map_err(io::Error::other)?)
    }
}

async fn connect(to: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    let socket = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(to)).await??;
    socket.set_nodelay(true)?;
    Ok(socket)
}
