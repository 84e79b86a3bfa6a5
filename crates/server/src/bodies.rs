//! Reads requests' bodies, within limits of size and time.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequest, Request},
};
use futures::{StreamExt, TryStreamExt};
use sandbar::{ByteStream, Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::problem::{Problem, Reply};

const MAX_JSON: u64 = 16 << 20;
/// Each takes many times its length once it is read.
const MAX_ITEMS: usize = 100_000;
/// How long a body may stall. An upload holds an action open meanwhile.
const STALL: Duration = Duration::from_secs(60);

/// A JSON object, whatever `Content-Type` says: `curl -d` names another. No body means `{}`.
pub struct Object<T, const MAX_BYTES: u64 = MAX_JSON>(pub T);

impl<T: DeserializeOwned, S: Sync, const MAX_BYTES: u64> FromRequest<S> for Object<T, MAX_BYTES> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let mut pieces = limited(request.into_body(), MAX_BYTES, Some(STALL))?;
        let mut whole = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            whole.extend_from_slice(&piece);
        }
        let json = match whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&whole).trim_ascii() {
            [] => b"{}",
            json @ [b'{', ..] => json,
            _ => return Err(ErrorKind::Usage.error("the body must be a JSON object").into()),
        };
        if json.len() > MAX_ITEMS && items(json) > MAX_ITEMS {
            let why = format!("the body has more than {MAX_ITEMS} items");
            return Err(ErrorKind::Limit.error(why).into());
        }
        let wrong = |why: String| ErrorKind::Usage.error(format!("the body is wrong: {why}"));
        let mut value = serde_json::from_slice(json).map_err(|why| wrong(why.to_string()))?;
        make_integers(&mut value);
        Ok(Self(serde_path_to_error::deserialize(value).map_err(|why| wrong(why.to_string()))?))
    }
}

/// How many fields and elements there are, counting one for an empty object or array.
fn items(json: &[u8]) -> usize {
    let (mut bytes, mut is_text, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_text = !is_text,
            b',' | b'[' | b'{' if !is_text => count += 1,
            _ => {}
        }
    }
    count
}

/// To JSON Schema `1e9` is an integer, and Python writes it as `1000000000.0`.
fn make_integers(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(make_integers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| *it == (*it as u64) as f64);
            *number = whole.map_or(number.clone(), |whole| (whole as u64).into());
        }
        _ => {}
    }
}

/// Hands a body of up to `max` bytes to a sandbox.
pub async fn upload<T, F>(body: Body, max: u64, write: impl FnOnce(ByteStream) -> F) -> Reply<T>
where
    F: Future<Output = Result<T>>,
{
    // The sandbox can only tell that its stream broke, and not why.
    let cause = Arc::new(OnceLock::<Error>::new());
    let noted = cause.clone();
    let pieces = limited(body, max, Some(STALL))?;
    let written =
        write(pieces.inspect_err(move |error| _ = noted.set(error.clone())).boxed()).await;
    cause.get().map_or(written, |cause| Err(cause.clone())).map_err(Problem::inside)
}

/// A body's pieces. One that says it is too long is refused before any is read.
pub fn limited(body: Body, max: u64, stall: Option<Duration>) -> Result<ByteStream> {
    let too_long = move || ErrorKind::Limit.error(format!("the body has more than {max} bytes"));
    if body.size_hint().lower() > max {
        return Err(too_long());
    }
    let start = (body.into_data_stream(), 0);
    let pieces = futures::stream::try_unfold(start, move |(mut body, read)| async move {
        let next = tokio::time::timeout(stall.unwrap_or(Duration::MAX), body.try_next()).await;
        let next = next.map_err(|_| ErrorKind::Timeout.error("the rest of the body never came"))?;
        match next
            .map_err(|cause| ErrorKind::Usage.error(format!("the body broke off: {cause}")))?
        {
            Some(piece) if read + piece.len() as u64 > max => Err(too_long()),
            Some(piece) => Ok(Some((piece.clone(), (body, read + piece.len() as u64)))),
            None => Ok(None),
        }
    });
    Ok(pieces.boxed())
}
