//! `tar`, plain or with gzip, which keeps modes and links.

use std::{
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
};

use clap::Parser;
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use sandbar_api::archive::Destination;
use tar::EntryType;

use super::files::{Program, Run};
use crate::{fs::Held, quota::Charge, shell::stand_ins};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Makes, lists and extracts archives
#[derive(Parser)]
#[command(name = "tar", group(clap::ArgGroup::new("mode").required(true)))]
pub struct Tar {
    #[arg(short, long, group = "mode", requires = "names")]
    create: bool,
    #[arg(short = 'x', long, group = "mode")]
    extract: bool,
    #[arg(short = 't', long, group = "mode")]
    list: bool,
    #[arg(short, long, default_value = "-")]
    file: String,
    #[arg(short = 'z', long)]
    gzip: bool,
    #[arg(short = 'C', long, default_value = ".", action = clap::ArgAction::Append)]
    directory: Vec<String>,
    #[arg(long, default_value = "0")]
    strip_components: usize,
    /// Names each entry
    #[arg(short, long)]
    verbose: bool,
    #[arg(short, long)]
    preserve_permissions: bool,
    names: Vec<String>,
}

impl Program for Tar {
    /// The first argument may lack its dash, as in `tar czf`.
    fn arguments(given: &[String]) -> Vec<String> {
        let mut arguments = given.to_vec();
        if let Some(first) = arguments.first_mut().filter(|first| !first.starts_with('-')) {
            let has_file = first.contains('f');
            *first = format!("-{}{}", first.replace('f', ""), if has_file { "f" } else { "" });
        }
        arguments
    }

    fn run(self, run: &mut Run<'_>) {
        let [directory] = &self.directory[..] else { return run.fail("-C can be given only once") };
        let base = run.path(directory);
        let (verb, done) = match self.create {
            true => ("write", self.write(run, &base)),
            false => ("read", self.read(run, &base)),
        };
        run.check(verb, &self.file, done);
    }
}

impl Tar {
    fn write(&self, run: &mut Run<'_>, base: &Path) -> io::Result<()> {
        let mut held = Held::new(Charge::new(&run.view.files.quota));
        let mut fill = |to: &mut dyn Write| {
            let mut archive = tar::Builder::new(to);
            for name in &self.names {
                let path = stand_ins::real_path(name.as_ref());
                let is_kept =
                    |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::CurDir);
                let inside: PathBuf = path.components().filter(is_kept).collect();
                let inside = if inside.as_os_str().is_empty() { ".".into() } else { inside };
                let packed = run.view.pack(&mut archive, &base.join(path), &inside);
                run.check("archive", name, packed);
            }
            archive.finish()
        };
        if self.gzip {
            let mut gzip = GzEncoder::new(&mut held, Compression::default());
            fill(&mut gzip).and_then(|()| gzip.try_finish())?;
        } else {
            fill(&mut held)?;
        }
        if self.file == "-" {
            run.stdout.extend(held.bytes());
            return Ok(());
        }
        run.view.write(&run.path(&self.file), held.into(), 0o666)
    }

    fn read(&self, run: &mut Run<'_>, base: &Path) -> io::Result<()> {
        let source: Box<dyn Read> = match self.file.as_str() {
            "-" => Box::new(run.stdin),
            file => run.view.open(&run.path(file))?,
        };
        let mut source = io::BufReader::new(source);
        let source: Box<dyn Read> =
            match io::BufRead::fill_buf(&mut source)?.starts_with(&GZIP_MAGIC) {
                true => Box::new(MultiGzDecoder::new(source)),
                false => Box::new(source),
            };
        let mut unmatched = self.names.clone();
        for entry in tar::Archive::new(source).entries()? {
            let mut entry = entry?;
            let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            let is_wanted =
                self.names.is_empty() || self.names.iter().any(|it| path.starts_with(it));
            if run.view.has_ended() {
                break;
            } else if !is_wanted || kind.is_pax_global_extensions() {
                continue;
            }
            unmatched.retain(|name| !path.starts_with(name));
            let name = stand_ins::name(path.as_os_str());
            if self.list || self.verbose {
                let slash = if kind.is_dir() && !name.ends_with('/') { "/" } else { "" };
                run.print(format!("{name}{slash}"));
            }
            if self.extract {
                let extracted = self.put(run, base, &path, &mut entry);
                run.check("extract", &name, extracted);
            }
        }
        unmatched.iter().for_each(|name| run.fail(format!("{name}: Not found in archive")));
        Ok(())
    }

    fn put(
        &self,
        run: &Run<'_>,
        base: &Path,
        path: &Path,
        entry: &mut tar::Entry<'_, impl Read>,
    ) -> io::Result<()> {
        let parts = path.components().filter(|part| *part != Component::RootDir);
        let below: PathBuf = parts.skip(self.strip_components).collect();
        if below.components().any(|part| part == Component::ParentDir) {
            return Err(io::Error::other("its name contains '..'"));
        }
        let (view, target) = (run.view, base.join(&below));
        view.stat(base, true)?;
        match entry.header().entry_type() {
            _ if below.as_os_str().is_empty() => Ok(()),
            EntryType::Directory => {
                view.make_directories(&target)?;
                // It must stay writable for the entries to come.
                view.set_mode(&target, entry.header().mode()? & 0o777 | 0o700)
            }
            EntryType::Regular | EntryType::GNUSparse | EntryType::Symlink => {
                view.make_directories(target.parent().unwrap_or(base))?;
                view.put(&target, entry)
            }
            _ => Err(io::Error::other("it is not a file, directory or symbolic link")),
        }
    }
}
