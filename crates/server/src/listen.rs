//! Accepts connections, and speaks HTTP/1.1 or HTTP/2 on each, with or without TLS.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto::Builder,
        graceful::{GracefulShutdown, Watcher},
    },
    service::TowerToHyperService,
};
use rustix::net::sockopt;
use sandbar::{Context, ErrorKind, OsText, Result};
use sandbar_api::link::Stream;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, lookup_host},
    sync::Semaphore,
    time::sleep,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

/// More wait until one closes.
const MAX_CONNECTIONS: u32 = 4096;
/// How long a connection may last before a request on it has carried the token.
const STRANGER_WAIT: Duration = Duration::from_secs(10);
/// How long an HTTP/1.1 connection may take over its next request's headers.
const HEADER_WAIT: Duration = Duration::from_secs(75);
/// After this long in silence, a peer is asked whether it is still there.
const QUIET: Duration = Duration::from_secs(20);
const MAX_HEADERS: u32 = 128 << 10;
const MAX_STREAMS: u32 = 1024;
const STREAM_WINDOW: u32 = 4 << 20;
/// The largest there is, so that one stalled stream never holds up the others.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// How requests are protected on their way.
pub enum Transport {
    /// Not at all, which will do only on a loopback address.
    Loopback,
    /// Not at all, on any address: something else protects the network.
    Plain,
    /// By TLS.
    Tls {
        /// A PEM file with the certificate, and then those that vouch for it.
        certificate: PathBuf,
        /// A PEM file with its private key.
        key: PathBuf,
    },
}

/// A socket that takes connections.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

/// The far end of a connection.
pub(crate) struct Peer {
    pub address: SocketAddr,
    /// Whether it has shown the token.
    pub is_known: AtomicBool,
}

impl Listener {
    /// Listens on the first address of `host`. Port 0 picks a free one.
    pub async fn bind(host: &str, port: u16, transport: Transport) -> Result<Self> {
        let found = lookup_host((host.trim_matches(['[', ']']), port)).await;
        let address = found.ok().and_then(|mut found| found.next()).ok_or_else(|| {
            ErrorKind::Usage.error(format!("{host:?} is not an address, or a name that has one"))
        })?;
        let tls = match transport {
            Transport::Tls { certificate, key } => Some(acceptor(&certificate, &key)?),
            Transport::Loopback if !address.ip().to_canonical().is_loopback() => {
                return Err(ErrorKind::Usage
                    .error(format!("on {host}, others could read the token and all that is sent"))
                    .hint(
                        "pass --tls-cert and --tls-key; or --plain-http, behind a proxy or VPN",
                    ));
            }
            Transport::Loopback | Transport::Plain => None,
        };
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(MAX_CONNECTIONS)
        };
        let socket = (listen().context(|| format!("cannot listen on {address}")))
            .map_err(|error| error.hint("choose another --port, or any free one with 0"))?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    /// Where clients find it.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Takes connections until `stop`, and returns those that are still open.
    pub(crate) async fn serve(
        self,
        router: Router,
        stop: impl Future<Output = ()>,
    ) -> GracefulShutdown {
        let (open, room) =
            (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)));
        let accept = async {
            loop {
                let place = room.clone().acquire_owned().await;
                let Ok((socket, address)) = self.socket.accept().await else {
                    // Out of descriptors, until a client leaves.
                    sleep(Duration::from_millis(50)).await;
                    continue;
                };
                let talk = talk(socket, address, self.tls.clone(), router.clone(), open.watcher());
                tokio::spawn(async move { (talk.await, place) });
            }
        };
        tokio::select! {
            _ = accept => {}
            () = stop => {}
        }
        open
    }
}

async fn talk(
    socket: TcpStream,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    router: Router,
    watcher: Watcher,
) {
    let _ = socket.set_nodelay(true);
    let _ = sockopt::set_socket_keepalive(&socket, true)
        .and_then(|()| sockopt::set_tcp_keepidle(&socket, QUIET))
        .and_then(|()| sockopt::set_tcp_keepintvl(&socket, QUIET / 4));
    let peer = Arc::new(Peer { address, is_known: false.into() });
    let (router, told) = (TowerToHyperService::new(router), peer.clone());
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(told.clone());
        router.call(request)
    });
    let serve = async {
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => Box::new(tls.accept(socket).await?),
            None => Box::new(socket),
        };
        let connection =
            http().serve_connection_with_upgrades(TokioIo::new(stream), service).into_owned();
        watcher.watch(connection).await
    };
    let is_stranger = async {
        sleep(STRANGER_WAIT).await;
        !peer.is_known.load(Ordering::Relaxed)
    };
    tokio::select! {
        served = serve => if let Err(error) = served {
            tracing::debug!(%address, %error, "a connection failed");
        },
        true = is_stranger => {}
    }
}

fn http() -> Builder<TokioExecutor> {
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_WAIT);
    http.http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(QUIET)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(256 << 10)
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_header_list_size(MAX_HEADERS);
    http
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unusable = |path: &Path, cause: &dyn std::fmt::Display| {
        ErrorKind::Usage
            .error(format!("cannot use {} for TLS: {cause}", OsText::from(path)))
            .hint("give a certificate chain and its unencrypted private key, both as PEM")
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain: Vec<_> = chain.map_err(|cause| unusable(certificate, &cause))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable(key, &cause))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret));
    let mut config = config.map_err(|cause| unusable(certificate, &cause))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
