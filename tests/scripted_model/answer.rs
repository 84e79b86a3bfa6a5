//! Answers one request: finds its format, checks its key and its body, and sends the next line.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use serde_json::Value;

use super::{
    Asked, Format, Heard, KEY, Script, Turn, anthropic::Anthropic, chat::Chat, gemini::Gemini,
    listings, lock, ollama::Ollama, responses::Responses, script::Fault,
};

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Whole,
    Events,
    Lines,
}

pub async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response {
    let (host, path) = match uri.path()[1..].split_once('/') {
        Some((host, rest)) if !["v1", "v1beta", "api", "chat"].contains(&host) => (host, rest),
        _ => ("", &uri.path()[1..]),
    };
    let request = Asked {
        host: host.into(),
        path: path.into(),
        query: uri.query().unwrap_or_default().into(),
        headers,
        body: serde_json::from_slice(&bytes).unwrap_or_default(),
    };
    let script = &mut *lock(&script);
    let (format, framing) = match route(&request) {
        Some(found) => found,
        None if request.headers.contains_key("x-goog-api-key") => (&Gemini as _, None),
        None => (&Chat as _, None),
    };
    if let Some(refusal) = check_key(&request, format) {
        return refusal;
    }
    let Some(framing) = framing else {
        let absent = || refuse(format, 404, &format!("nothing is at {}", uri.path()));
        return listings::answer(&request, script.window).map_or_else(absent, |it| json(200, it));
    };
    let results = match format.check(&request) {
        Ok(results) => results,
        Err(why) => {
            script.refused.push(why.clone());
            return refuse(format, 400, &why);
        }
    };
    let input = script.limit.map_or(100, |_| (bytes.len() / 4).max(100));
    if let Some(limit) = script.limit.filter(|&limit| input > limit) {
        script.refused.push("too long".into());
        return json(400, format.too_long(&request, input, limit));
    }
    let number = script.heard.len();
    script.heard.push(Heard { body: request.body.clone(), results });
    let line = &script.lines[number % script.lines.len()];
    reply(format, framing, &Turn { request: &request, line, number, port: script.port, input })
}

/// The format of a request for a reply, and how that reply is sent.
fn route(request: &Asked) -> Option<(&'static dyn Format, Option<Framing>)> {
    let streams = |framing, does: bool| Some(if does { framing } else { Framing::Whole });
    let events = streams(Framing::Events, request.body["stream"] == true);
    let is_versioned = request.query.starts_with("api-version=");
    Some(match request.path.as_str() {
        "v1/chat/completions" => (&Chat, events),
        "v1/messages" => (&Anthropic, events),
        "v1/responses" | "openai/v1/responses" => (&Responses, events),
        "openai/responses" if is_versioned => (&Responses, events),
        path if path.starts_with("openai/deployments/") && is_versioned => (&Chat, events),
        "api/chat" => (&Ollama, streams(Framing::Lines, request.body["stream"] != false)),
        path if path.ends_with(":generateContent") => (&Gemini, Some(Framing::Whole)),
        path if path.ends_with(":streamGenerateContent") && request.query == "alt=sse" => {
            (&Gemini, Some(Framing::Events))
        }
        _ => return None,
    })
}

fn check_key(request: &Asked, format: &dyn Format) -> Option<Response> {
    let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = header("authorization").map(|value| value.strip_prefix("Bearer ").unwrap_or(""));
    let key = match (request.host.as_str(), request.path.as_str()) {
        ("openrouter" | "vercel", "v1/models") => Some(KEY),
        ("azure", _) => header("api-key"),
        (_, path) if path.contains(':') || header("x-goog-api-key").is_some() => {
            let is_good = header("x-goog-api-key") == Some(KEY) && bearer.is_none();
            return (!is_good).then(|| json(400, Gemini::bad_key()));
        }
        _ if header("anthropic-version").is_some() => header("x-api-key").or(bearer),
        ("openai" | "openrouter" | "vercel", _) | (_, "v1/responses") => bearer,
        _ => bearer.or(Some(KEY)),
    };
    let wrong = format!("incorrect API key: {}", key.unwrap_or("none"));
    (key != Some(KEY)).then(|| refuse(format, 401, &wrong))
}

fn reply(format: &dyn Format, framing: Framing, turn: &Turn<'_>) -> Response {
    let fault = turn.line.fault.as_ref();
    let mut events = format.events(turn);
    match fault {
        Some(Fault::Status(status, retry_after)) => {
            let header = [("retry-after", retry_after.to_string())];
            return (header, refuse(format, *status, "not now")).into_response();
        }
        Some(Fault::TooLong) => {
            return json(400, format.too_long(turn.request, turn.input, turn.input - 1));
        }
        _ if framing == Framing::Whole => return json(200, format.whole(turn)),
        Some(fault @ (Fault::BreakOff | Fault::Stall | Fault::Overloaded)) => {
            events.truncate(events.len() - 3);
            events.extend((*fault == Fault::Overloaded).then(|| format.overloaded()));
        }
        _ => {}
    }
    let frames =
        events.into_iter().map(move |event| match (event.as_str(), event["type"].as_str()) {
            _ if framing == Framing::Lines => format!("{event}\n"),
            (Some(word), _) => format!("data: {word}\n\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
            _ => format!(": a comment\r\n\r\ndata: {event}\r\n\r\n"),
        });
    // In two pieces, which may part a character.
    let pieces = frames.flat_map(|frame| {
        let (first, second) = frame.as_bytes().split_at(frame.len() / 2);
        [first, second].map(|piece| Ok::<_, Infallible>(piece.to_vec()))
    });
    let silence = futures::stream::pending().take(usize::from(fault == Some(&Fault::Stall)));
    let body = Body::from_stream(futures::stream::iter(pieces).chain(silence));
    let kind = if framing == Framing::Lines { "application/x-ndjson" } else { "text/event-stream" };
    ([("content-type", kind)], body).into_response()
}

fn refuse(format: &dyn Format, status: u16, message: &str) -> Response {
    json(status, format.error(status, message))
}

fn json(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), Json(body)).into_response()
}
