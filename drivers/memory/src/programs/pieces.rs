//! `tee` and `split`, for any bytes.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult, Result};
use clap::Parser;

use super::{
    about,
    files::{Program, Run},
    parse,
    sources::size,
};
use crate::fs::Data;

pub struct Tee;

/// Copies stdin to files and to stdout
#[derive(Parser)]
#[command(name = "tee")]
struct Options {
    #[arg(short, long)]
    append: bool,
    files: Vec<String>,
}

#[async_trait]
impl Builtin for Tee {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let Options { append, files } = match parse(context.args, 1) {
            Ok(options) => options,
            Err(refusal) => return Ok(refusal),
        };
        let (input, mut stderr) = (context.stdin.cloned().unwrap_or_default(), String::new());
        for name in files {
            let path = context.cwd.join(&name);
            let written = match append {
                true => context.fs.append_file(&path, input.as_bytes()).await,
                false => context.fs.write_file(&path, input.as_bytes()).await,
            };
            stderr.extend(written.err().map(|why| format!("tee: {}\n", about(name.as_ref())(why))));
        }
        let status = i32::from(!stderr.is_empty());
        Ok(ExecResult { stdout: input, ..ExecResult::err(stderr, status) })
    }
}

/// Cuts a file into pieces
#[derive(Parser)]
#[command(name = "split")]
pub struct Split {
    #[arg(short, long, default_value = "1000")]
    lines: NonZeroUsize,
    #[arg(short, long, value_parser = |text: &str| size(text).and_then(NonZeroUsize::new).ok_or("it is not a size"))]
    bytes: Option<NonZeroUsize>,
    #[arg(short = 'd', long)]
    numeric_suffixes: bool,
    #[arg(short = 'a', long, default_value = "2")]
    suffix_length: u8,
    #[arg(default_value = "-")]
    file: String,
    #[arg(default_value = "x")]
    prefix: String,
}

impl Program for Split {
    fn run(self, run: &mut Run<'_>) {
        let (view, mut at) = (run.view, 0);
        let read = match self.file.as_str() {
            "-" => Ok(run.stdin.into()),
            file => view.data(&run.path(file)).and_then(|data| view.files.read(&data)),
        };
        let Some(bytes) = run.check("read", &self.file, read) else { return };
        let (first, base) = if self.numeric_suffixes { (b'0', 10_usize) } else { (b'a', 26) };
        for number in 0..base.saturating_pow(self.suffix_length.into()) {
            let lines = bytes[at..].split_inclusive(|&byte| byte == b'\n').take(self.lines.get());
            let length = self.bytes.map_or_else(|| lines.map(<[u8]>::len).sum(), usize::from);
            let piece = &bytes[at..][..length.min(bytes.len() - at)];
            let digit =
                |place: u8| first + (number / base.saturating_pow(place.into()) % base) as u8;
            let suffix: String =
                (0..self.suffix_length).rev().map(|it| char::from(digit(it))).collect();
            let name = self.prefix.clone() + &suffix;
            let write = |data| view.write(&run.path(&name), data, 0o666);
            if piece.is_empty()
                || run
                    .check("write", &name, Data::of(piece, &view.files.quota).and_then(write))
                    .is_none()
            {
                return;
            }
            at += piece.len();
        }
        if at < bytes.len() {
            run.fail("output file suffixes exhausted; -a makes them longer");
        }
    }
}
