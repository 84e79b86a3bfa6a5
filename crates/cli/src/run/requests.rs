//! `--input-format stream-json`: requests from stdin, one a line.

use std::io::{self, BufRead, Read};

use sandbar::{Context, ErrorKind, Result};
use sandbar_agent::{Event, Request};
use tokio::sync::mpsc;

use super::prompt::MAX_PROMPT;

const FORM: &str = r#"send one request a line, such as {"type": "prompt", "text": "…"}"#;

/// Sends each request on, until stdin ends. A bad line gets an error, and the next is read.
pub async fn read(send: &dyn Fn(Request), emit: &dyn Fn(Event)) {
    let (lines, mut read) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        for number in 1.. {
            let Some(line) = next_line(&mut stdin) else { return };
            let request = line.and_then(|line| parse(&line)).context(|| format!("line {number}"));
            if request.transpose().is_some_and(|request| lines.blocking_send(request).is_err()) {
                return;
            }
        }
    });
    while let Some(request) = read.recv().await {
        match request {
            Ok(request) => send(request),
            Err(error) => emit(Event::Error { error: error.hint(FORM) }),
        }
    }
    send(Request::Close);
}

fn next_line(input: &mut impl BufRead) -> Option<Result<Vec<u8>>> {
    let mut line = Vec::new();
    let length = input.take(MAX_PROMPT).read_until(b'\n', &mut line).ok().filter(|&it| it > 0)?;
    if length as u64 == MAX_PROMPT && !line.ends_with(b"\n") {
        input.skip_until(b'\n').ok()?;
        return Some(Err(ErrorKind::Usage.error(format!("it is over {} MiB", MAX_PROMPT >> 20))));
    }
    Some(Ok(line))
}

fn parse(line: &[u8]) -> Result<Option<Request>> {
    match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii() {
        [] => Ok(None),
        json => serde_json::from_slice(json).map(Some).map_err(|why| ErrorKind::Usage.error(why)),
    }
}
