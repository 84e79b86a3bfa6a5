//! The ways to an engine on another machine, as the `docker` command takes them: TCP, TLS and SSH.
//!
//! bollard's own leave Nagle's algorithm on, which would hold up the guest's small messages.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::{Response, Uri, body::Incoming, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use sandbar_api::link::Stream;
use sandbar_core::{OsText, text};
use tokio::{io::AsyncReadExt, net::TcpStream, process::Command};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        client::Resumption,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    },
};

/// A connection that has been idle for longer may have been dropped on the way.
const MAX_IDLE: Duration = Duration::from_secs(5);

type Body = UnsyncBoxBody<bytes::Bytes, Box<dyn std::error::Error + Send + Sync>>;

enum Way {
    Tcp {
        host: String,
        port: u16,
        tls: Option<TlsConnector>,
    },
    /// The arguments for `ssh`.
    Ssh(Vec<String>),
}

struct Transport {
    way: Way,
    idle: Mutex<Vec<(Instant, http1::SendRequest<Body>)>>,
    /// What `ssh` last said before it ended.
    complaint: Arc<Mutex<String>>,
}

/// A client of the engine at a `tcp://` or `ssh://` address.
pub(crate) fn client(address: &str, timeout: Duration) -> io::Result<Docker> {
    let way = Way::to(address)?;
    let transport = Arc::new(Transport { way, idle: Mutex::default(), complaint: Arc::default() });
    let send = move |request: BollardRequest| {
        let transport = transport.clone();
        async move { Ok(transport.send(request).await?) }
    };
    let (name, seconds) = (Some("http://docker"), timeout.as_secs());
    Docker::connect_with_custom_transport(send, name, seconds, API_DEFAULT_VERSION)
        .map_err(io::Error::other)
}

impl Way {
    fn to(address: &str) -> io::Result<Self> {
        let unknown = || io::Error::other("an address starts with unix://, tcp:// or ssh://");
        let uri: Uri = address.parse().map_err(|_| unknown())?;
        let authority = uri.authority().ok_or_else(unknown)?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        match uri.scheme_str() {
            Some("tcp") => {
                let tls = certificates(address).as_deref().map(tls).transpose()?;
                let port = uri.port_u16().unwrap_or(if tls.is_some() { 2376 } else { 2375 });
                Ok(Self::Tcp { host, port, tls })
            }
            Some("ssh") => {
                let mut words = vec!["-T".to_owned()];
                if let Some((user, _)) = authority.as_str().rsplit_once('@') {
                    words.extend(["-l".into(), user.into()]);
                }
                words.extend(uri.port().into_iter().flat_map(|it| ["-p".into(), it.to_string()]));
                words.extend(["--".into(), host, "docker".into()]);
                if uri.path().len() > 1 {
                    // The far side's shell reads these words.
                    words.push(format!("--host='unix://{}'", uri.path().replace('\'', r"'\''")));
                }
                words.extend(["system".into(), "dial-stdio".into()]);
                Ok(Self::Ssh(words))
            }
            _ => Err(unknown()),
        }
    }
}

impl Transport {
    async fn send(&self, request: BollardRequest) -> io::Result<Response<Incoming>> {
        let mut request = request.map(|body| body.map_err(Into::into).boxed_unsync());
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        request.headers_mut().insert(header::HOST, header::HeaderValue::from_static("docker"));
        let idle = {
            let mut idle = self.idle.lock();
            idle.retain(|(since, sender)| since.elapsed() < MAX_IDLE && !sender.is_closed());
            idle.iter().position(|(_, sender)| sender.is_ready()).map(|at| idle.swap_remove(at).1)
        };
        let mut sender = match idle {
            Some(sender) => sender,
            None => {
                let handshake = http1::handshake(TokioIo::new(self.dial().await?)).await;
                let (sender, connection) = handshake.map_err(io::Error::other)?;
                tokio::spawn(connection.with_upgrades());
                sender
            }
        };
        let response = sender.send_request(request).await.map_err(|error| {
            let said = std::mem::take(&mut *self.complaint.lock());
            if said.is_empty() { io::Error::other(error) } else { io::Error::other(said) }
        })?;
        self.idle.lock().push((Instant::now(), sender));
        Ok(response)
    }

    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        match &self.way {
            Way::Tcp { host, port, tls } => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                let Some(tls) = tls else { return Ok(Box::new(stream)) };
                let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
                Ok(Box::new(tls.connect(name, stream).await?))
            }
            Way::Ssh(words) => self.ssh(words),
        }
    }

    fn ssh(&self, words: &[String]) -> io::Result<Box<dyn Stream>> {
        let mut ssh = Command::new("ssh");
        ssh.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = ssh.kill_on_drop(true).spawn();
        let mut ssh =
            spawned.map_err(|cause| io::Error::other(format!("cannot run ssh: {cause}")))?;
        let (Some(input), Some(output), Some(errors)) =
            (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take())
        else {
            return Err(io::Error::other("ssh has no streams"));
        };
        let ((near, mut far), complaint) = (tokio::io::duplex(256 << 10), self.complaint.clone());
        tokio::spawn(async move {
            let ((mut from_near, mut to_near), mut said) = (tokio::io::split(&mut far), Vec::new());
            let (mut input, mut output, mut errors) = (input, output, errors.take(1 << 10));
            // The stream ends only after the complaint is known, so that an error can carry it.
            let from_ssh = async {
                let copy = tokio::io::copy(&mut output, &mut to_near);
                let _ = tokio::join!(copy, errors.read_to_end(&mut said));
                *complaint.lock() = text::one_line(said.trim_ascii());
            };
            tokio::select! {
                () = from_ssh => {}
                Ok(_) = tokio::io::copy(&mut from_near, &mut input) => {}
            }
            drop(ssh);
        });
        Ok(Box::new(near))
    }
}

/// The directory of the certificates for an address, if it takes TLS.
fn certificates(address: &str) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let settings = variable("DOCKER_CONFIG").or_else(|| Some(env::home_dir()?.join(".docker")));
    let is_asked_for = variable("DOCKER_TLS_VERIFY").or_else(|| variable("DOCKER_TLS")).is_some();
    if is_asked_for {
        return Some(variable("DOCKER_CERT_PATH").or(settings).unwrap_or_default());
    }
    let contexts = settings?.join("contexts");
    fs::read_dir(contexts.join("meta")).ok()?.flatten().find_map(|context| {
        let meta = fs::read(context.path().join("meta.json")).ok()?;
        let meta: serde_json::Value = serde_json::from_slice(&meta).ok()?;
        let directory = contexts.join("tls").join(context.file_name()).join("docker");
        (meta["Endpoints"]["docker"]["Host"] == address && directory.is_dir()).then_some(directory)
    })
}

/// Trusts `ca.pem` alone, and shows `cert.pem` if there is one.
fn tls(directory: &Path) -> io::Result<TlsConnector> {
    let unreadable = |name: &str, cause| {
        io::Error::other(format!("cannot read {}: {cause}", OsText::from(directory.join(name))))
    };
    let read = |name: &str| {
        let all = CertificateDer::pem_file_iter(directory.join(name));
        all.and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|cause| unreadable(name, cause))
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(read("ca.pem")?);
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots);
    let mut config = if directory.join("cert.pem").exists() {
        let key = PrivateKeyDer::from_pem_file(directory.join("key.pem"));
        let key = key.map_err(|cause| unreadable("key.pem", cause))?;
        config.with_client_auth_cert(read("cert.pem")?, key).map_err(io::Error::other)?
    } else {
        config.with_no_client_auth()
    };
    // The `docker` command resumes no session, and proxies on OpenSSL can fail if asked to.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ssh_address_cannot_add_an_option_or_a_command() {
        let Ok(Way::Ssh(words)) = Way::to("ssh://me@-oProxyCommand=x:22/run/a';b") else {
            panic!()
        };
        assert_eq!(
            words.join(" "),
            r"-T -l me -p 22 -- -oProxyCommand=x docker --host='unix:///run/a'\'';b' system dial-stdio"
        );
    }
}
