//! `diff`, for files and directories, in the normal and the unified format.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult, Metadata, Result};
use clap::Parser;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::{about, parse};

/// After this long, a longer diff is settled for.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Diff;

/// Compares files line by line
#[derive(Parser)]
#[command(name = "diff")]
struct Options {
    #[arg(short)]
    u: bool,
    #[arg(short = 'U', long, num_args = 1)]
    unified: Option<u32>,
    #[arg(short, long)]
    recursive: bool,
    #[arg(short = 'q', long)]
    brief: bool,
    #[arg(short = 'N', long)]
    new_file: bool,
    #[arg(short = 'a', long)]
    text: bool,
    #[arg(short, long)]
    ignore_case: bool,
    #[arg(short = 'b', long)]
    ignore_space_change: bool,
    #[arg(short = 'w', long)]
    ignore_all_space: bool,
    old: String,
    new: String,
}

#[async_trait]
impl Builtin for Diff {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let options = match parse::<Options>(context.args, 2) {
            Ok(options) => options,
            Err(refusal) => return Ok(refusal),
        };
        let mut ahead = vec![[options.old.clone(), options.new.clone()].map(PathBuf::from)];
        let mut comparison = Comparison { options, context, out: Vec::new(), is_top: true };
        let mut stderr = String::new();
        while let Some(pair) = ahead.pop() {
            match comparison.pair(&pair).await {
                Ok(below) => ahead.extend(below.into_iter().rev()),
                Err(why) => stderr += &format!("diff: {why}\n"),
            }
            comparison.context.run_budgeted(async {}).await?;
        }
        let status = if stderr.is_empty() { i32::from(!comparison.out.is_empty()) } else { 2 };
        Ok(ExecResult { stdout: comparison.out.into(), ..ExecResult::err(stderr, status) })
    }
}

struct Comparison<'a> {
    options: Options,
    context: BuiltinContext<'a>,
    out: Vec<u8>,
    is_top: bool,
}

type Outcome<T> = std::result::Result<T, String>;

impl Comparison<'_> {
    /// Compares two paths, and returns the pairs below them.
    async fn pair(&mut self, paths: &[PathBuf; 2]) -> Outcome<Vec<[PathBuf; 2]>> {
        let [old, new] = paths;
        let found = [self.stat(old).await, self.stat(new).await];
        let is_directory =
            found.each_ref().map(|it| it.as_ref().is_ok_and(|it| it.file_type.is_dir()));
        let (is_top, shown) = (self.is_top, [old.display(), new.display()]);
        match (&found, is_directory) {
            ([Err(why), Err(_)], _) => return Err(why.clone()),
            ([Err(why), _] | [_, Err(why)], _) if is_top && !self.options.new_file => {
                return Err(why.clone());
            }
            ([Err(_), _] | [_, Err(_)], _) if !self.options.new_file => {
                let there = if found[0].is_ok() { old } else { new };
                let (place, name) =
                    (there.parent().unwrap_or(there), there.file_name().unwrap_or_default());
                self.say(format!("Only in {}: {}", place.display(), name.display()));
            }
            ([Ok(_), Ok(_)], [true, false]) if is_top => {
                return Ok(vec![[old.join(new.file_name().unwrap_or_default()), new.clone()]]);
            }
            ([Ok(_), Ok(_)], [false, true]) if is_top => {
                return Ok(vec![[old.clone(), new.join(old.file_name().unwrap_or_default())]]);
            }
            ([Ok(_), Ok(_)], [first, second]) if first != second => {
                let [first, second] =
                    is_directory.map(|it| if it { "directory" } else { "regular file" });
                self.say(format!(
                    "File {} is a {first} while file {} is a {second}",
                    shown[0], shown[1]
                ));
            }
            (_, [false, false]) => self.files(paths, found.map(Outcome::ok)).await?,
            _ if is_top || self.options.recursive => {
                self.is_top = false;
                let mut names = BTreeSet::new();
                for (path, _) in paths.iter().zip(is_directory).filter(|(_, is_there)| *is_there) {
                    let entries = self.context.fs.read_dir(&self.context.cwd.join(path)).await;
                    names.extend(entries.map_err(about(path))?.into_iter().map(|entry| entry.name));
                }
                return Ok(names.iter().map(|name| [old.join(name), new.join(name)]).collect());
            }
            _ => self.say(format!("Common subdirectories: {} and {}", shown[0], shown[1])),
        }
        Ok(Vec::new())
    }

    async fn stat(&self, path: &Path) -> Outcome<Metadata> {
        if is_stdin(path) {
            return Ok(Metadata::default());
        }
        self.context.fs.stat(&self.context.cwd.join(path)).await.map_err(about(path))
    }

    async fn read(&self, path: &Path, found: &Option<Metadata>) -> Outcome<Vec<u8>> {
        match found {
            None => Ok(Vec::new()),
            Some(_) if is_stdin(path) => Ok(self.context.stdin_bytes().unwrap_or_default().into()),
            Some(_) => {
                self.context.fs.read_file(&self.context.cwd.join(path)).await.map_err(about(path))
            }
        }
    }

    async fn files(&mut self, paths: &[PathBuf; 2], found: [Option<Metadata>; 2]) -> Outcome<()> {
        let bytes =
            [self.read(&paths[0], &found[0]).await?, self.read(&paths[1], &found[1]).await?];
        if bytes[0] == bytes[1] {
            return Ok(());
        }
        let names = format!("{} and {} differ", paths[0].display(), paths[1].display());
        if !self.options.text && bytes.iter().any(|bytes| bytes.contains(&0)) {
            self.say(format!(
                "{} {names}",
                if self.options.brief { "Files" } else { "Binary files" }
            ));
            return Ok(());
        }
        let lines = bytes
            .each_ref()
            .map(|it| it.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        let [old, new] =
            lines.each_ref().map(|it| it.iter().map(|it| self.key(it)).collect::<Vec<_>>());
        if old == new {
            return Ok(());
        } else if self.options.brief {
            self.say(format!("Files {names}"));
            return Ok(());
        } else if !self.is_top {
            let flags = self
                .context
                .args
                .iter()
                .filter(|it| ![&self.options.old, &self.options.new].contains(it));
            let flags: String = flags.map(|flag| format!(" {flag}")).collect();
            self.say(format!("diff{flags} {} {}", paths[0].display(), paths[1].display()));
        }
        let steps = capture_diff_slices_deadline(
            Algorithm::Myers,
            &old,
            &new,
            Some(Instant::now() + PATIENCE),
        );
        let Some(context) = self.options.unified.or(self.options.u.then_some(3)) else {
            self.normal(&steps, &lines);
            return Ok(());
        };
        for ((mark, path), found) in ["---", "+++"].iter().zip(paths).zip(found) {
            let time =
                jiff::Timestamp::try_from(found.map_or(SystemTime::UNIX_EPOCH, |it| it.modified));
            let time = time.unwrap_or_default().strftime("%Y-%m-%d %H:%M:%S%.9f +0000");
            self.say(format!("{mark} {}\t{time}", path.display()));
        }
        group_diff_ops(steps, context as usize).iter().for_each(|hunk| self.hunk(hunk, &lines));
        Ok(())
    }

    /// What of a line is compared.
    fn key<'l>(&self, line: &'l [u8]) -> Cow<'l, [u8]> {
        let Options { ignore_case, ignore_space_change, ignore_all_space, .. } = self.options;
        let mut key = Cow::Borrowed(line);
        if ignore_all_space || ignore_space_change {
            let key = key.to_mut();
            key.truncate(line.trim_ascii_end().len());
            key.iter_mut().filter(|byte| byte.is_ascii_whitespace()).for_each(|byte| *byte = b' ');
            key.dedup_by(|next, last| *next == b' ' && *last == b' ');
            key.retain(|&byte| !ignore_all_space || byte != b' ');
        }
        if ignore_case {
            key.to_mut().make_ascii_lowercase();
        }
        key
    }

    fn normal(&mut self, steps: &[DiffOp], lines: &[Vec<&[u8]>; 2]) {
        let span = |lines: &Range<usize>| match lines.len() {
            0 | 1 => lines.end.to_string(),
            _ => format!("{},{}", lines.start + 1, lines.end),
        };
        for (tag, old, new) in in_place(steps, [0, 0]) {
            let letter = match tag {
                DiffTag::Equal => continue,
                DiffTag::Delete => 'd',
                DiffTag::Insert => 'a',
                DiffTag::Replace => 'c',
            };
            self.say(format!("{}{letter}{}", span(&old), span(&new)));
            self.lines("< ", &lines[0][old]);
            if tag == DiffTag::Replace {
                self.say("---".into());
            }
            self.lines("> ", &lines[1][new]);
        }
    }

    fn hunk(&mut self, steps: &[DiffOp], lines: &[Vec<&[u8]>; 2]) {
        let Some(first) = steps.first() else { return };
        let start = [first.old_range().start, first.new_range().start];
        let steps: Vec<_> = in_place(steps, start).collect();
        let Some((_, old, new)) = steps.last() else { return };
        let span = |lines: Range<usize>| match lines.len() {
            0 => format!("{},0", lines.start),
            1 => lines.end.to_string(),
            count => format!("{},{count}", lines.start + 1),
        };
        self.say(format!("@@ -{} +{} @@", span(start[0]..old.end), span(start[1]..new.end)));
        for (tag, old, new) in steps {
            self.lines(if tag == DiffTag::Equal { " " } else { "-" }, &lines[0][old]);
            if tag != DiffTag::Equal {
                self.lines("+", &lines[1][new]);
            }
        }
    }

    fn lines(&mut self, mark: &str, lines: &[&[u8]]) {
        for line in lines {
            self.out.extend(mark.bytes().chain(line.iter().copied()));
            if !line.ends_with(b"\n") {
                self.say("\n\\ No newline at end of file".into());
            }
        }
    }

    fn say(&mut self, line: String) {
        let _ = writeln!(self.out, "{line}");
    }
}

/// The steps with their lines on both sides, counted from `at`.
fn in_place(
    steps: &[DiffOp],
    mut at: [usize; 2],
) -> impl Iterator<Item = (DiffTag, Range<usize>, Range<usize>)> {
    steps.iter().map(move |step| {
        let [old, new] = at;
        at = [old + step.old_range().len(), new + step.new_range().len()];
        (step.tag(), old..at[0], new..at[1])
    })
}

fn is_stdin(path: &Path) -> bool {
    path == "-" || path == "/dev/stdin"
}
