//! `tee`, for any bytes.

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult, Result};
use clap::Parser;

use super::{about, parse};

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
