//! Streams of values in a body. A frame is a tag byte, a 32-bit length and that much payload.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use axum::body::Body;
use bytes::{Buf, Bytes, BytesMut};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sandbar_core::{ByteStream, Context, ErrorKind, FileDiff, Output, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::wire::{bytes_of, lost, tame_error};

/// A payload this long is sent apart from its head.
const WORTH_NOT_COPYING: usize = 16 << 10;

const ERROR: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const SKIPPED: u8 = 3;
const NOTE: u8 = 4;
const HOST_WANTED: u8 = 5;
const EXIT: u8 = 6;
const FILE_DIFF: u8 = 7;

/// A value that can be one frame.
pub trait Framed: Sized + Send + 'static {
    /// The longest frame that a reader will hold whole.
    const MAX_LENGTH: usize;

    fn encode(self) -> Result<(u8, Bytes)>;
    fn decode(tag: u8, payload: Bytes) -> Result<Self>;
}

impl Framed for Output {
    const MAX_LENGTH: usize = 16 << 20;

    fn encode(self) -> Result<(u8, Bytes)> {
        Ok(match self {
            Self::Stdout(bytes) => (STDOUT, bytes),
            Self::Stderr(bytes) => (STDERR, bytes),
            Self::Skipped(count) => (SKIPPED, to_json(&count)?),
            Self::Note(note) => (NOTE, to_json(&note)?),
            Self::HostWanted(host) => (HOST_WANTED, to_json(&host)?),
            Self::Exit(exit) => (EXIT, to_json(&exit)?),
        })
    }

    fn decode(tag: u8, payload: Bytes) -> Result<Self> {
        match tag {
            STDOUT => Ok(Self::Stdout(payload)),
            STDERR => Ok(Self::Stderr(payload)),
            SKIPPED => from_json(&payload).map(Self::Skipped),
            NOTE => from_json(&payload).map(Self::Note),
            HOST_WANTED => from_json(&payload).map(Self::HostWanted),
            EXIT => from_json(&payload).map(Self::Exit),
            _ => Err(ErrorKind::Sandbox.error(format!("a frame has the unknown tag {tag}"))),
        }
    }
}

impl Framed for FileDiff {
    const MAX_LENGTH: usize = u32::MAX as usize;

    /// The patch follows the JSON as it is, since it can be large and in any encoding.
    fn encode(mut self) -> Result<(u8, Bytes)> {
        let patch = std::mem::take(&mut self.patch);
        Ok((FILE_DIFF, [&to_json(&self)?[..], b"\n", patch.as_encoded_bytes()].concat().into()))
    }

    fn decode(_: u8, payload: Bytes) -> Result<Self> {
        let mut parts = payload.splitn(2, |byte| *byte == b'\n');
        let diff: Self = from_json(parts.next().unwrap_or_default())?;
        let patch = OsStr::from_bytes(parts.next().unwrap_or_default());
        Ok(Self { patch: patch.into(), ..diff })
    }
}

pub fn to_body<T: Framed>(values: BoxStream<'static, Result<T>>) -> Body {
    let frames = values.map(|value| {
        let (tag, payload) =
            value.and_then(T::encode).or_else(|error| to_json(&error).map(|json| (ERROR, json)))?;
        let length = u32::try_from(payload.len()).map_err(|cause| ErrorKind::Limit.error(cause))?;
        let head = [&[tag][..], &length.to_be_bytes()].concat();
        let pieces = match payload.len() {
            ..WORTH_NOT_COPYING => vec![[&head[..], &payload].concat().into()],
            _ => vec![head.into(), payload],
        };
        Result::<_>::Ok(stream::iter(pieces).map(Result::<Bytes>::Ok))
    });
    Body::from_stream(frames.try_flatten())
}

pub fn from_body<T: Framed>(body: Body) -> BoxStream<'static, Result<T>> {
    let reader = Reader { body: bytes_of(body), unread: Bytes::new(), tag: 0, left: 0 };
    stream::try_unfold(reader, async |mut reader| {
        Ok(reader.next().await?.map(|value| (value, reader)))
    })
    .boxed()
}

/// Hands a command's output on in the pieces that it arrives in, so that none of it is copied.
struct Reader {
    body: ByteStream,
    unread: Bytes,
    /// The tag of the frame that is being read, and how much of its payload is still to come.
    tag: u8,
    left: usize,
}

impl Reader {
    async fn next<T: Framed>(&mut self) -> Result<Option<T>> {
        if self.left == 0 {
            if !self.fill().await? {
                return Ok(None);
            }
            let mut head = self.take_exactly(5).await?;
            (self.tag, self.left) = (head.get_u8(), head.get_u32() as usize);
        }
        let payload = match self.tag {
            STDOUT | STDERR if self.left > 0 => self.take_up_to(self.left).await?,
            _ if self.left <= T::MAX_LENGTH => self.take_exactly(self.left).await?,
            _ => return Err(ErrorKind::Limit.error(format!("a frame has {} bytes", self.left))),
        };
        self.left -= payload.len();
        if self.tag == ERROR {
            Err(tame_error(from_json(&payload)?))
        } else {
            T::decode(self.tag, payload).map(Some)
        }
    }

    /// Whether there is more to read.
    async fn fill(&mut self) -> Result<bool> {
        while self.unread.is_empty() {
            let Some(more) = self.body.try_next().await? else { return Ok(false) };
            self.unread = more;
        }
        Ok(true)
    }

    async fn take_up_to(&mut self, length: usize) -> Result<Bytes> {
        match self.fill().await? {
            true => Ok(self.unread.split_to(length.min(self.unread.len()))),
            false => Err(lost("a frame broke off")),
        }
    }

    async fn take_exactly(&mut self, length: usize) -> Result<Bytes> {
        let mut bytes = BytesMut::new();
        while bytes.len() < length {
            bytes.extend_from_slice(&self.take_up_to(length - bytes.len()).await?);
        }
        Ok(bytes.freeze())
    }
}

pub fn to_json(value: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(value).map(Bytes::from).context(|| "cannot write a message")
}

pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).context(|| "cannot read a message").map_err(tame_error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn frames_survive_being_cut_anywhere() {
        let error = ErrorKind::Sandbox.error("gone");
        let sent = [
            Ok(Output::Stdout("a".into())),
            Ok(Output::Note("é".into())),
            Ok(Output::Stderr("b".into())),
            Err(error),
        ];
        let whole =
            axum::body::to_bytes(to_body(stream::iter(sent.clone()).boxed()), 1024).await.unwrap();
        let bytes = (0..whole.len()).map(move |at| Result::<Bytes>::Ok(whole.slice(at..=at)));
        let received: Vec<Result<Output>> =
            from_body(Body::from_stream(stream::iter(bytes))).collect().await;
        assert_eq!(received, sent);
    }

    #[tokio::test]
    async fn an_endless_note_is_refused_before_it_is_read() {
        let mut frames = from_body::<Output>(Body::from(vec![NOTE, 255, 255, 255, 255]));
        assert_eq!(frames.next().await.unwrap().unwrap_err().kind, ErrorKind::Limit);
    }
}
