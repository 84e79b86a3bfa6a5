//! A tree over a link: against a real directory, and against routes that lie.

use std::{
    fs,
    io::{Read, Write},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{Router, body::Body, extract::Request, middleware::map_request, routing::post};
use futures::stream;
use sandbar_core::{Content, Edit, ErrorKind, Item, ScanRequest, TreePath, Workspace, WorkspaceId};
use sandbar_workspace::Directory;
use serde_bytes::ByteBuf;

use super::{messages::*, *};
use crate::{frames, frames::Framed, link};

const FILE: Item = Item::File { mode: 0o644, owner: None, size: 4 };

async fn client_of(router: Router) -> Client {
    let (near, far) = tokio::io::duplex(1 << 20);
    tokio::spawn(link::serve(far, router));
    let (client, connection) = link::connect(near).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn with_tree(router: Router, test: impl FnOnce(&mut dyn Tree) + Send + 'static) {
    let mut tree = Away::open(client_of(router).await, Terms::default()).tree();
    tokio::task::spawn_blocking(move || test(tree.as_mut())).await.unwrap();
}

/// Serves the directory `work` in `top`.
async fn serving(top: &Path) -> Router {
    let root = top.canonicalize().unwrap().join("work");
    fs::create_dir(&root).unwrap();
    let workspace = Workspace { id: WorkspaceId::random(), root, git_dir: None };
    let tree = Directory::new(&workspace, &[], top.join("cache"));
    Host::new(Box::new(tree), top.into()).router(Arc::new(client_of(Router::new()).await))
}

fn saying<T: Framed>(route: &str, say: fn() -> T) -> Router {
    let endless = async move || frames::to_body(in_turns(stream::repeat_with(say).map(Ok).boxed()));
    Router::new().route(route, post(endless))
}

fn path(text: impl AsRef<[u8]>) -> TreePath {
    TreePath::root().join(text)
}

/// Writes each edit's number, and gathers what is displaced.
#[derive(Default)]
struct Numbers(Mutex<Vec<u8>>);

impl Content for Numbers {
    fn write(&self, edit: usize, to: &mut dyn Write) -> Result<()> {
        Ok(write!(to, "{edit:4}")?)
    }

    fn keep(&self, _: usize, file: &mut dyn Read) -> Result<bool> {
        Ok(file.read_to_end(&mut self.0.lock()).map(|_| true)?)
    }
}

#[tokio::test]
async fn thousands_of_files_go_there_and_back_in_a_few_requests() {
    let (top, requests) = (tempfile::tempdir().unwrap(), Arc::<AtomicUsize>::default());
    let counter = requests.clone();
    let count = move |request: Request| {
        counter.fetch_add(1, Relaxed);
        async { request }
    };
    with_tree(serving(top.path()).await.layer(map_request(count)), |tree| {
        let edit =
            |number| Edit { path: path(format!("{number:04}")), before: None, after: Some(FILE) };
        let edits: Vec<Edit> = (0..5000).map(edit).collect();
        tree.apply(&edits, &Numbers::default(), ".scratch").unwrap();
        assert_eq!(tree.scan(&ScanRequest::default()).unwrap().found.len(), 5001);
        for (number, edit) in edits.iter().enumerate() {
            let text = std::io::read_to_string(tree.open(&edit.path).unwrap().unwrap());
            assert_eq!(text.unwrap(), format!("{number:4}"));
        }
    })
    .await;
    assert_eq!(requests.load(Relaxed), 4);
}

#[tokio::test]
async fn bytes_that_no_scan_saw_come_back_when_they_are_displaced() {
    let top = tempfile::tempdir().unwrap();
    let (router, file) = (serving(top.path()).await, top.path().join("work/file"));
    fs::write(&file, "seen").unwrap();
    with_tree(router, move |tree| {
        tree.scan(&ScanRequest::default()).unwrap();
        fs::write(&file, "late").unwrap();
        let (edit, content) =
            (Edit { path: path("file"), before: Some(FILE), after: None }, Numbers::default());
        tree.apply(&[edit], &content, ".scratch").unwrap();
        assert_eq!((&content.0.lock()[..], file.exists()), (&b"late"[..], false));
    })
    .await;
}

#[tokio::test]
async fn a_client_cannot_reach_outside_the_workspace() {
    let top = tempfile::tempdir().unwrap();
    fs::write(top.path().join("canary"), "mine").unwrap();
    with_tree(serving(top.path()).await, |tree| {
        assert!(tree.open(&path("../canary")).is_err());
        for (name, scratch) in [("../planted", ".scratch"), ("planted", "../planted")] {
            let edit = Edit { path: path(name), before: None, after: Some(FILE) };
            let error = tree.apply(&[edit], &Numbers::default(), scratch).unwrap_err();
            assert!(error.message.contains("broke its rules"), "{error}");
        }
    })
    .await;
    assert_eq!(fs::read_dir(top.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn an_endless_scan_is_refused() {
    let files = || Report::Files(vec![(path("a"), ByteBuf::from(vec![0; 1 << 20]))]);
    with_tree(saying(REPORTS, files), |tree| {
        assert_eq!(tree.scan(&ScanRequest::default()).unwrap_err().kind, ErrorKind::Limit);
    })
    .await;
}

#[tokio::test]
async fn a_file_is_refused_past_the_size_that_its_scan_gave() {
    let scan = async || {
        let end = Report::Scanned { serial: 1, lists_caches: false, quiet_after: Some(0) };
        let reports = stream::iter([Ok(Report::Found(vec![(path("a"), Some(FILE))])), Ok(end)]);
        frames::to_body(reports.chain(stream::pending()).boxed())
    };
    let router =
        saying(FILES, || vec![Part::Bytes(ByteBuf::from("abc"))]).route(REPORTS, post(scan));
    with_tree(router, |tree| {
        tree.scan(&ScanRequest::default()).unwrap();
        let error = std::io::read_to_string(tree.open(&path("a")).unwrap().unwrap()).unwrap_err();
        assert!(error.to_string().contains("more of a file"), "{error}");
    })
    .await;
}

#[test]
fn a_decompression_bomb_is_refused() {
    let (tag, bomb) = Report::Failed("a".repeat(20 << 20)).encode().unwrap();
    assert!(bomb.len() < 10 << 10 && Report::decode(tag, bomb).is_err());
}

#[tokio::test]
async fn endless_json_and_an_endless_error_are_refused() {
    let spaces = || stream::repeat(Result::<_>::Ok(bytes::Bytes::from_static(&[b' '; 1 << 16])));
    let router = Router::new()
        .route("/json", post(async move || Body::from_stream(spaces())))
        .fallback(async move || (http::StatusCode::BAD_GATEWAY, Body::from_stream(spaces())));
    let client = client_of(router).await;
    assert_eq!(client.call::<()>("/json", &()).await.unwrap_err().kind, ErrorKind::Limit);
    assert_eq!(client.call::<()>("/error", &()).await.unwrap_err().kind, ErrorKind::Sandbox);
}
