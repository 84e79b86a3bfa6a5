//! About the server itself.

use axum::{Json, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Shared;

/// The server answers.
#[derive(Serialize, ToSchema)]
pub struct Health {
    /// Always `ok`.
    status: &'static str,
    /// Sandbar's version.
    version: &'static str,
    /// The drivers that it offers, with the default first.
    drivers: Vec<String>,
}

/// Check that the server answers
#[utoipa::path(get, path = "/v1/health", tag = "server",
    responses((status = 200, description = "It does", body = Health)))]
pub async fn health(server: State<Shared>) -> Json<Health> {
    let drivers = server.policy.offered_drivers().into_iter().map(Into::into).collect();
    Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION"), drivers })
}

/// Read the metrics, for Prometheus
#[utoipa::path(get, path = "/v1/metrics", tag = "server",
    responses((status = 200, description = "The metrics", body = String, content_type = "text/plain")))]
pub async fn metrics(server: State<Shared>) -> impl IntoResponse {
    let kind = "text/plain; version=0.0.4; charset=utf-8";
    ([(CONTENT_TYPE, kind)], server.metrics.text(&server.table.census()))
}

/// Read this document
#[utoipa::path(get, path = "/v1/openapi.json", tag = "server",
    responses((status = 200, description = "The document", body = Object)))]
pub async fn openapi(server: State<Shared>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], server.document.get().cloned().unwrap_or_default())
}
