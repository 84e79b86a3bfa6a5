//! A server that speaks the protocol, and lies.

use std::{
    io::{self, Read},
    net::TcpListener,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use axum::{
    Router,
    body::{Body, Bytes},
    routing::{get, post, put},
};
use futures::StreamExt;
use jiff::Timestamp;
use sandbar::{Applied, Content, Edit, Item, Result, Scan, ScanRequest, Tree, TreePath};
use sandbar_api::{away::Host, lease, link, resumable::Resumable};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::harness::World;

const EXIT: &str = r#"{"ending":{"code":0}}"#;

/// What it says. By default it is a sandbox in which commands do nothing.
#[derive(Clone, Default)]
pub struct Lies {
    /// The head of its answer to the first request. An endless body follows.
    pub head: Option<String>,
    /// What it finds once a command has run. Each file is endless.
    pub found: Vec<(TreePath, Option<Item>)>,
    /// Frames of a command's output, as tag and payload.
    pub frames: Vec<(u8, String)>,
    pub archive: Vec<u8>,
}

pub struct Mock {
    pub url: String,
    /// The heads of the requests that it has had.
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    pub fn start(lies: Lies) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = mock.requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (lies, requests) = (lies.clone(), requests.clone());
                stream.set_nonblocking(true).unwrap();
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                let answer =
                    async move { answer(TcpStream::from_std(stream)?, lies, &requests).await };
                thread::spawn(move || runtime.unwrap().block_on(answer));
            }
        });
        mock
    }

    pub fn sandbar(&self, world: &World, words: &str) -> Command {
        let mut command = world.sandbar(words.split_whitespace());
        command.env("SANDBAR_SANDBOX_DRIVER", "remote").env("SANDBAR_REMOTE", &self.url);
        command.env("SANDBAR_TOKEN", "a-token");
        command
    }
}

async fn answer(stream: TcpStream, lies: Lies, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    requests.lock().unwrap().push(head.clone());
    if let Some(head) = &lies.head {
        stream.write_all(head.as_bytes()).await?;
        return tokio::io::copy(&mut tokio::io::repeat(b' '), &mut stream).await.map(drop);
    }
    if !head.contains("/link?") {
        stream
            .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{\"id\": \"sbx_1\"}")
            .await?;
        stream.shutdown().await?;
        return stream.read_to_end(&mut Vec::new()).await.map(drop);
    }
    let (protocol, header, version) = (lease::PROTOCOL, lease::VERSION_HEADER, link::VERSION);
    let head = format!(
        "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: {protocol}\r\n{header}: {version}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await?;

    let (has_run, (ours, theirs)) = (Arc::<AtomicBool>::default(), tokio::io::duplex(1 << 16));
    let tree = LyingTree { found: lies.found.clone(), has_run: has_run.clone() };
    tokio::spawn(link::serve(theirs, sandbox(lies, has_run)));
    let (sandbox, connection) = link::connect(ours).await?;
    tokio::spawn(connection);
    let (mut carrier, near) = Resumable::new(lease::DEFAULT);
    let host = Host::new(Box::new(tree), std::env::temp_dir());
    tokio::spawn(link::serve(near, host.router(Arc::new(sandbox))));
    carrier.carry(stream).await;
    Ok(())
}

fn sandbox(Lies { frames, archive, .. }: Lies, has_run: Arc<AtomicBool>) -> Router {
    let frames = frames.into_iter().chain([(6, EXIT.into())]).flat_map(|(tag, payload)| {
        [&[tag][..], &(payload.len() as u32).to_be_bytes(), payload.as_bytes()].concat()
    });
    let (frames, archive) = (Bytes::from_iter(frames), Bytes::from(archive));
    let run = async move || {
        has_run.store(true, Ordering::SeqCst);
        frames
    };
    let archive = move || {
        let endless = futures::stream::repeat(Bytes::from_static(&[0; 1 << 16]));
        let pieces = futures::stream::iter([archive]).chain(endless).map(io::Result::Ok);
        std::future::ready(Body::from_stream(pieces))
    };
    Router::new()
        .route("/commands", post(run).get(async || "[]"))
        .route("/listeners/{address}", put(async || "null").post(std::future::pending::<()>))
        .route("/commands/{id}/end", get(std::future::pending::<()>))
        .route("/archive", get(archive))
}

struct LyingTree {
    found: Vec<(TreePath, Option<Item>)>,
    has_run: Arc<AtomicBool>,
}

impl Tree for LyingTree {
    fn resume(&mut self) -> Option<Vec<u8>> {
        Some([b'x'; 64].into())
    }

    fn reset(&mut self) {}

    fn scan(&mut self, _: &ScanRequest) -> Result<Scan> {
        let mut found =
            vec![(TreePath::root(), Some(Item::Directory { mode: 0o755, owner: None }))];
        if self.has_run.load(Ordering::SeqCst) {
            found.extend(self.found.clone());
        }
        Ok(Scan { found, caches: Vec::new() })
    }

    fn save(&mut self, _: &[u8], _: bool) {}

    fn watch(&mut self) {}

    fn caches(&self) -> Vec<TreePath> {
        Vec::new()
    }

    fn hides_repository(&self, _: &TreePath) -> bool {
        false
    }

    fn open(&self, _: &TreePath) -> Result<Option<Box<dyn Read + '_>>> {
        Ok(Some(Box::new(io::repeat(b'x'))))
    }

    fn changed_at(&self, _: &TreePath) -> Option<Timestamp> {
        None
    }

    fn apply(&mut self, _: &[Edit], _: &dyn Content, _: &str) -> Result<Applied> {
        Ok(Applied { left: vec![usize::MAX], moved: Vec::new() })
    }
}
