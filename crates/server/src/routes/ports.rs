//! Passes requests on to an HTTP server inside a sandbox, WebSockets included.

use axum::{
    body::Body,
    extract::{Path, Request},
    http::{HeaderMap, HeaderValue, StatusCode, Uri, Version, header},
    response::Response,
    routing::get,
};
use futures::TryStreamExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sandbar::{Error, ErrorKind};
use sandbar_api::tunnel;
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi, openapi::PathItem};
use utoipa_axum::router::OpenApiRouter;

use super::{Binary, InSandbox};
use crate::{
    Shared,
    problem::{Problem, Relayed, Reply},
    table::InUse,
};

/// What the server inside gets as its `Authorization`, in place of the token.
const INNER_AUTHORIZATION: &str = "sandbox-authorization";
/// The headers that concern one connection, and not the request.
const OF_THE_CONNECTION: [&str; 6] =
    ["connection", "keep-alive", "proxy-authorization", "te", "transfer-encoding", "upgrade"];

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct At {
    /// The port on the sandbox's loopback.
    #[param(maximum = 65535)]
    port: u16,
}

#[derive(OpenApi)]
#[openapi(paths(reach_port))]
struct Document;

pub fn router() -> OpenApiRouter<Shared> {
    let mut document = Document::openapi();
    for item in document.paths.paths.values_mut() {
        let PathItem { get, post, put, patch, delete, head, options, .. } = item;
        let others = [
            ("post", post),
            ("put", put),
            ("patch", patch),
            ("delete", delete),
            ("head", head),
            ("options", options),
        ];
        for (method, place) in others {
            *place = get.clone();
            place.iter_mut().for_each(|it| it.operation_id = Some(format!("{method}_port")));
        }
    }
    let methods = get(reach_port)
        .post(reach_port)
        .put(reach_port)
        .patch(reach_port)
        .delete(reach_port)
        .options(reach_port);
    // OpenAPI has no words for a path of any depth.
    OpenApiRouter::with_openapi(document)
        .route("/v1/sandboxes/{id}/ports/{port}", methods.clone())
        .route("/v1/sandboxes/{id}/ports/{port}/", methods.clone())
        .route("/v1/sandboxes/{id}/ports/{port}/{*path}", methods)
}

/// Reach an HTTP server inside
///
/// Any path and query may follow. The token is not passed on; the header
/// `Sandbox-Authorization` takes its place. If nothing answers on the port, the status is 409.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/ports/{port}/", tag = "ports", operation_id = "get_port", params(InSandbox, At),
    responses((status = "default", description = "Whatever that server answers",
        body = inline(Binary), content_type = "application/octet-stream")))]
async fn reach_port(sandbox: InUse, at: Path<At>, mut request: Request) -> Reply<Response> {
    let port = at.port;
    let socket =
        tunnel::open(|bytes| sandbox.connect(port, bytes)).await.map_err(Problem::inside)?;
    let no_answer = |cause: hyper::Error| {
        Problem::inside(ErrorKind::Io.error(format!("port {port} gave no HTTP answer: {cause}")))
    };
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.map_err(no_answer)?;
    tokio::spawn(connection.with_upgrades());

    let outside = hyper::upgrade::on(&mut request);
    let mut response = sender.send_request(inward(request, port)).await.map_err(no_answer)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        tokio::spawn(join(outside, hyper::upgrade::on(&mut response), sandbox.clone()));
    } else {
        end_connection(response.headers_mut());
    }
    *response.version_mut() = Version::default();
    response.extensions_mut().insert(Relayed);
    Ok(response.map(|body| {
        let bytes = Body::new(body).into_data_stream();
        Body::from_stream(
            sandbox.hold(bytes.map_err(|cause| -> Error { ErrorKind::Io.error(cause) })),
        )
    }))
}

fn inward(mut request: Request, port: u16) -> Request {
    let uri = request.uri();
    let path = uri.path().splitn(7, '/').nth(6).unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = Uri::try_from(format!("/{path}{query}")).unwrap_or_default();
    *request.version_mut() = Version::HTTP_11;

    let headers = request.headers_mut();
    let upgrade = headers.get(header::UPGRADE).cloned();
    end_connection(headers);
    if let Some(upgrade) = upgrade {
        headers.insert(header::UPGRADE, upgrade);
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    }
    headers.remove(header::AUTHORIZATION);
    let inner = headers.remove(INNER_AUTHORIZATION);
    headers.extend(inner.map(|value| (header::AUTHORIZATION, value)));
    // Development servers refuse any other name.
    headers.extend(HeaderValue::try_from(format!("localhost:{port}")).map(|it| (header::HOST, it)));
    request
}

fn end_connection(headers: &mut HeaderMap) {
    OF_THE_CONNECTION.iter().for_each(|name| drop(headers.remove(*name)));
}

async fn join(outside: OnUpgrade, inside: OnUpgrade, _in_use: InUse) {
    if let Ok((outside, inside)) = tokio::try_join!(outside, inside) {
        let (mut outside, mut inside) = (TokioIo::new(outside), TokioIo::new(inside));
        drop(tokio::io::copy_bidirectional(&mut outside, &mut inside).await);
    }
}
