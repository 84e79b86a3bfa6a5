//! Streams of values in a body. A frame is a 32-bit length, a tag byte and the payload.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use axum::body::Body;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::{StreamExt, stream::BoxStream};
use sandbar_core::{Context, ErrorKind, FileDiff, Output, Result};
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::{
    codec::{FramedRead, LengthDelimitedCodec},
    io::StreamReader,
};

use crate::wire::bytes_of;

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
    /// The longest frame that a reader accepts.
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
    Body::from_stream(values.map(|value| {
        let (tag, payload) =
            value.and_then(T::encode).or_else(|error| to_json(&error).map(|json| (ERROR, json)))?;
        let length =
            u32::try_from(payload.len() + 1).map_err(|cause| ErrorKind::Limit.error(cause))?;
        let mut frame = BytesMut::with_capacity(payload.len() + 5);
        frame.put_u32(length);
        frame.put_u8(tag);
        frame.put(payload);
        Result::<Bytes>::Ok(frame.freeze())
    }))
}

pub fn from_body<T: Framed>(body: Body) -> BoxStream<'static, Result<T>> {
    let codec = LengthDelimitedCodec::builder().max_frame_length(T::MAX_LENGTH).new_codec();
    let frames = FramedRead::new(StreamReader::new(bytes_of(body)), codec);
    let values = frames.map(|frame| {
        let mut payload = frame?.freeze();
        match payload.try_get_u8().context(|| "a frame is empty")? {
            ERROR => Err(from_json(&payload)?),
            tag => T::decode(tag, payload),
        }
    });
    values.boxed()
}

pub fn to_json(value: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(value).map(Bytes::from).context(|| "cannot write a message")
}

pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).context(|| "cannot read a message")
}
