//! What every request passes: the token's check on its way in, and the log and metrics on its way out.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use sandbar::{Error, ErrorKind};

use crate::{Shared, listen::Peer, problem};

pub async fn pass(State(server): State<Shared>, request: Request, next: Next) -> Response {
    let (since, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let peer = request.extensions().get::<Arc<Peer>>().cloned();
    let response = if server.token.admits(request.headers()) {
        peer.iter().for_each(|peer| peer.is_known.store(true, Ordering::Relaxed));
        problem::make_uniform(next.run(request).await, &method, &uri).await
    } else {
        unauthorised()
    };

    let (status, took) = (response.status(), since.elapsed());
    let route = route.as_ref().map_or("none", MatchedPath::as_str);
    server.metrics.count(&method, route, status, took);
    // A path or a query may hold a secret, and the route does not.
    tracing::info!(
        %method,
        route,
        sandbox = uri.path().split('/').nth(3).filter(|_| route.contains("{id}") && status != 401),
        status = status.as_u16(),
        ms = took.as_micros() as f64 / 1000.0,
        peer = peer.map(|peer| tracing::field::display(peer.address)),
        error = response.extensions().get::<Error>().filter(|_| status.is_server_error()).map(|it| &it.message),
        "request"
    );
    response
}

fn unauthorised() -> Response {
    let error = ErrorKind::Denied
        .error("the request does not carry the server's token")
        .hint("send the header `Authorization: Bearer TOKEN`");
    let challenge = [(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))];
    (challenge, problem::Problem::new(StatusCode::UNAUTHORIZED, error)).into_response()
}
