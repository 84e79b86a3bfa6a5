//! The router: one route for each method of a sandbox and of its history.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, Path, Query, State},
    routing::{get, post},
};
use sandbar_core::{
    ActionId, Control, DiffQuery, Entry, History, Hits, LogQuery, Process, Rewound, Sandbox,
    Search, Written,
};

use crate::{
    Reply, frames,
    wire::{Attach, FileQuery, MAX_JSON, Rewinding, Spawn, bytes_of},
};

type Inside = State<Arc<dyn Sandbox>>;
type Past = State<Arc<dyn History>>;

/// Serves a sandbox.
pub fn sandbox(sandbox: Arc<dyn Sandbox>) -> Router {
    Router::new()
        .route("/commands", post(spawn).get(processes))
        .route("/commands/{id}/output", get(attach))
        .route("/commands/{id}/input", post(input))
        .route("/commands/{id}/control", post(control))
        .route("/commands/{id}/end", get(wait))
        .route("/file", get(read).put(write))
        .route("/search", post(search))
        .route("/archive", get(pack).put(unpack))
        .route("/ports/{port}", post(connect))
        .route("/listeners/{address}", post(accept).put(listen))
        .layer(DefaultBodyLimit::max(MAX_JSON))
        .with_state(sandbox)
}

/// Serves a timeline.
pub fn history(history: Arc<dyn History>) -> Router {
    Router::new()
        .route("/history/checkpoint", post(checkpoint))
        .route("/history/log", post(log))
        .route("/history/entry", post(entry))
        .route("/history/diff", post(diff))
        .route("/history/rewind", post(rewind))
        .with_state(history)
}

async fn spawn(sandbox: Inside, Json(call): Json<Spawn>) -> Reply<Body> {
    Ok(frames::to_body(sandbox.spawn(&call.action, &call.command).await?))
}

async fn processes(sandbox: Inside) -> Reply<Json<Vec<Process>>> {
    Ok(Json(sandbox.processes().await?))
}

async fn attach(sandbox: Inside, id: Path<ActionId>, from: Query<Attach>) -> Reply<Body> {
    Ok(frames::to_body(sandbox.attach(&id, from.offset, from.follow).await?))
}

async fn input(sandbox: Inside, id: Path<ActionId>, body: Body) -> Reply<Json<()>> {
    Ok(Json(sandbox.input(&id, bytes_of(body)).await?))
}

async fn control(sandbox: Inside, id: Path<ActionId>, control: Json<Control>) -> Reply<Json<()>> {
    Ok(Json(sandbox.control(&id, *control).await?))
}

async fn wait(sandbox: Inside, id: Path<ActionId>) -> Reply<Json<Process>> {
    Ok(Json(sandbox.wait(&id).await?))
}

async fn read(sandbox: Inside, file: FileQuery) -> Reply<Body> {
    Ok(Body::from_stream(sandbox.read(&file.path).await?))
}

async fn search(sandbox: Inside, search: Json<Search>) -> Reply<Json<Hits>> {
    Ok(Json(sandbox.search(&search).await?))
}

async fn write(sandbox: Inside, file: FileQuery, body: Body) -> Reply<Json<Written>> {
    Ok(Json(sandbox.write(&file.action()?, &file.path, bytes_of(body)).await?))
}

async fn pack(sandbox: Inside, file: FileQuery) -> Reply<Body> {
    Ok(Body::from_stream(sandbox.pack(&file.path).await?))
}

async fn unpack(sandbox: Inside, file: FileQuery, body: Body) -> Reply<Json<Written>> {
    Ok(Json(sandbox.unpack(&file.action()?, &file.path, bytes_of(body)).await?))
}

async fn connect(sandbox: Inside, port: Path<u16>, body: Body) -> Reply<Body> {
    Ok(Body::from_stream(sandbox.connect(*port, bytes_of(body)).await?))
}

async fn listen(sandbox: Inside, address: Path<SocketAddr>) -> Reply<Json<()>> {
    Ok(Json(sandbox.listen(*address).await?))
}

async fn accept(sandbox: Inside, address: Path<SocketAddr>, body: Body) -> Reply<Body> {
    Ok(Body::from_stream(sandbox.accept(*address, bytes_of(body)).await?))
}

async fn checkpoint(history: Past, name: Json<Option<String>>) -> Reply<Json<Entry>> {
    Ok(Json(history.checkpoint(name.as_deref()).await?))
}

async fn log(history: Past, query: Json<LogQuery>) -> Reply<Json<Vec<Entry>>> {
    Ok(Json(history.log(&query).await?))
}

async fn entry(history: Past, checkpoint: Json<String>) -> Reply<Json<Entry>> {
    Ok(Json(history.entry(&checkpoint).await?))
}

async fn diff(history: Past, query: Json<DiffQuery>) -> Reply<Body> {
    Ok(frames::to_body(history.diff(&query).await?))
}

async fn rewind(history: Past, call: Json<Rewinding>) -> Reply<Json<Rewound>> {
    Ok(Json(history.rewind(&call.rewind, &call.options).await?))
}
