//! The task: from the command line, a file or a pipe.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sandbar::{Context, ErrorKind, OsText, Result};

use super::RunArgs;
use crate::{exec::input, ui};

/// More than any model's window holds.
const MAX_PROMPT: u64 = 8 << 20;
/// Only the start and the end of piped data are kept, but a pipe that never ends must be refused.
const MAX_PIPED: u64 = 1 << 30;

pub fn read(args: &RunArgs) -> Result<String> {
    let is_piped = input::is_worth_reading();
    let (prompt, has_data) = match (&args.prompt, &args.prompt_file) {
        (Some(prompt), _) => (prompt.clone(), is_piped),
        (_, Some(path)) if path == Path::new("-") => (text(Ok(stdin()), "stdin")?, false),
        (_, Some(path)) => (text(File::open(path), &OsText::from(path).to_string())?, is_piped),
        _ if is_piped => (text(Ok(stdin()), "stdin")?, false),
        _ => (String::new(), false),
    };
    if prompt.trim().is_empty() && !args.model.is_scripted() {
        return Err(ErrorKind::Usage
            .error("there is no task")
            .hint("give one, as in: sandbar run \"fix the failing test\""));
    }
    if !has_data {
        return Ok(prompt);
    }
    let mut data = stdin().take(MAX_PIPED);
    let prompt = sandbar_agent::with_data(&prompt, &mut data).context(|| "cannot read stdin")?;
    if data.limit() == 0 {
        return Err(ErrorKind::Usage
            .error("more than 1 GiB was piped in")
            .hint("put it in a file for the agent to search"));
    }
    Ok(prompt)
}

fn text(source: io::Result<impl Read>, name: &str) -> Result<String> {
    let mut text = String::new();
    let length = (source.and_then(|source| source.take(MAX_PROMPT).read_to_string(&mut text)))
        .context(|| format!("cannot read the task from {name}"))
        .map_err(|error| error.with_kind(ErrorKind::Usage))?;
    if length as u64 == MAX_PROMPT {
        return Err(ErrorKind::Usage
            .error(format!("the task in {name} is longer than {} MiB", MAX_PROMPT >> 20)));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned())
}

/// A parent may leave a pipe open and never write to it, which would look like a hang.
fn stdin() -> io::Stdin {
    let (stdin, patience) = (io::stdin(), Timespec { tv_sec: 2, tv_nsec: 0 });
    if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&patience)) == Ok(0) {
        ui::note("waiting for piped input; if there is none, run with </dev/null");
    }
    stdin
}
