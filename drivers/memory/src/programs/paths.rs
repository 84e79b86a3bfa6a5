//! `realpath` and `mktemp`.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use clap::Parser;

use super::files::{Program, Run};
use crate::{
    fs::{Data, Device, Kind, Node},
    shell::stand_ins,
};

/// Prints where paths lead
#[derive(Parser)]
#[command(name = "realpath")]
pub struct Realpath {
    #[arg(short = 'e', long)]
    canonicalize_existing: bool,
    #[arg(short = 'm', long)]
    canonicalize_missing: bool,
    #[arg(long)]
    relative_to: Option<String>,
    #[arg(required = true)]
    files: Vec<String>,
}

impl Program for Realpath {
    fn run(self, run: &mut Run<'_>) {
        for name in &self.files {
            let base = self.relative_to.as_ref().map(|base| self.resolve(run, base)).transpose();
            let found = self.resolve(run, name).and_then(|path| match base? {
                Some(base) => Ok(relative(&path, &base)),
                None => Ok(path),
            });
            if let Some(path) = run.check("resolve", name, found) {
                run.print(stand_ins::name(path.as_os_str()));
            }
        }
    }
}

impl Realpath {
    fn resolve(&self, run: &Run<'_>, name: &str) -> io::Result<PathBuf> {
        let path = run.path(name);
        if self.canonicalize_existing {
            run.view.stat(&path, true)?;
        }
        if !self.canonicalize_missing {
            return run.view.canonical(&path, true);
        }
        let step = |mut so_far: PathBuf, part| {
            if part == Component::ParentDir {
                so_far.pop();
            } else {
                so_far.push(part);
            }
            run.view.canonical(&so_far, true).unwrap_or(so_far)
        };
        Ok(path.components().fold(PathBuf::new(), step))
    }
}

fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

/// Makes a private file or directory with a new name
#[derive(Parser)]
#[command(name = "mktemp")]
pub struct Mktemp {
    #[arg(short, long)]
    directory: bool,
    #[arg(short = 'u', long)]
    dry_run: bool,
    #[arg(short)]
    t: bool,
    #[arg(short = 'p', long)]
    tmpdir: Option<String>,
    #[arg(long, default_value = "")]
    suffix: String,
    template: Option<String>,
}

impl Program for Mktemp {
    fn run(self, run: &mut Run<'_>) {
        const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
        const ATTEMPTS: usize = 100;
        let usual = || run.env.get("TMPDIR").map_or("/tmp", String::as_str).to_owned();
        let place = self.tmpdir.or((self.t || self.template.is_none()).then(usual));
        let template = self.template.unwrap_or("tmp.XXXXXXXXXX".into());
        let Some(last) = template.rfind("XXX") else {
            return run.fail(format!("too few X's in template '{template}'"));
        };
        let (front, back) = template.split_at(last + 3);
        let start = front.trim_end_matches('X');
        let attempt = || {
            let random = Device::Random.read(front.len() - start.len()).into_iter();
            let middle: String =
                random.map(|it| LETTERS[usize::from(it) % LETTERS.len()] as char).collect();
            let name = format!("{start}{middle}{back}{}", self.suffix);
            let name = Path::new(place.as_deref().unwrap_or("")).join(name).display().to_string();
            let node = match self.directory {
                true => Node::new(Kind::EMPTY_DIRECTORY, 0o700),
                false => Node::new(Kind::File(Data::of(&[], &run.view.files.quota)?), 0o600),
            };
            if !self.dry_run {
                run.view.create(&run.path(&name), node)?;
            }
            Ok(name)
        };
        let is_taken = |made: &io::Result<_>| {
            made.as_ref().is_err_and(|why| why.kind() == io::ErrorKind::AlreadyExists)
        };
        let made = std::iter::repeat_with(attempt).take(ATTEMPTS).find(|made| !is_taken(made));
        let made = made.unwrap_or_else(|| Err(crate::fs::Fault::Exists.into()));
        if let Some(name) = run.check("create", &template, made) {
            run.print(name);
        }
    }
}
