//! `cp`, `mv` and `ln`.

use std::{io, os::unix::ffi::OsStringExt, path::Path};

use clap::{Args, Parser};

use super::files::{Program, Run};
use crate::{
    fs::{Fault, Kind, Node, View},
    shell::stand_ins::real_path,
};

/// Sources, and where they go.
#[derive(Args)]
struct Operands {
    #[arg(short, long)]
    target_directory: Option<String>,
    #[arg(short = 'T', long, conflicts_with = "target_directory")]
    no_target_directory: bool,
    #[arg(short, long)]
    force: bool,
    #[arg(short, long)]
    verbose: bool,
    #[arg(required = true)]
    files: Vec<String>,
}

impl Operands {
    /// Each source with its destination. With `follow`, a link to a directory counts as that.
    fn pairs(&self, run: &mut Run<'_>, follow: bool) -> Vec<(String, String)> {
        let (target, sources) = match (&self.target_directory, self.files.split_last()) {
            (Some(target), _) => (target, &self.files[..]),
            (None, Some((target, sources))) if !sources.is_empty() => (target, sources),
            _ => {
                run.fail("missing destination file operand");
                return Vec::new();
            }
        };
        let found = run.view.stat(&run.path(target), follow || target.ends_with('/'));
        let is_directory = !self.no_target_directory && found.is_ok_and(|it| it.is_directory());
        if !is_directory && (sources.len() > 1 || self.target_directory.is_some()) {
            run.fail(format!("target '{target}': Not a directory"));
            return Vec::new();
        }
        let destination = |source: &str| match source.trim_end_matches('/').rsplit('/').next() {
            Some(name) if is_directory => {
                format!(
                    "{}/{}",
                    target.trim_end_matches('/'),
                    if name == ".." { "." } else { name }
                )
            }
            _ => target.clone(),
        };
        sources.iter().map(|source| (source.clone(), destination(source))).collect()
    }
}

/// When a destination that exists is left alone.
#[derive(Args)]
struct Sparing {
    #[arg(short, long)]
    no_clobber: bool,
    #[arg(short, long)]
    update: bool,
}

impl Sparing {
    fn spares(&self, view: &View, source: &Node, to: &Path) -> bool {
        let spares = |old: Node| self.no_clobber || self.update && old.modified >= source.modified;
        view.stat(to, false).is_ok_and(spares)
    }
}

/// Copies files
#[derive(Parser)]
#[command(name = "cp")]
pub struct Cp {
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[arg(short, long)]
    archive: bool,
    #[arg(short, long)]
    preserve: bool,
    #[arg(short = 'L', long)]
    dereference: bool,
    #[arg(short = 'P', short_alias = 'd', long)]
    no_dereference: bool,
    #[command(flatten)]
    sparing: Sparing,
    #[command(flatten)]
    operands: Operands,
}

impl Program for Cp {
    fn run(self, run: &mut Run<'_>) {
        let is_recursive = self.recursive || self.archive;
        let follows = self.dereference || !(is_recursive || self.no_dereference);
        for (source, target) in self.operands.pairs(run, true) {
            let (from, to) = (run.path(&source), run.path(&target));
            let found = run.view.stat(&from, follows || source.ends_with('/'));
            let Some(node) = run.check("stat", &source, found) else { continue };
            let follow = !matches!(node.kind, Kind::Link(_));
            let real =
                run.view.canonical(&from, follow).ok().zip(run.view.canonical(&to, follow).ok());
            if node.is_directory() && !is_recursive {
                run.fail(format!("-r not specified; omitting directory '{source}'"));
            } else if real.is_some_and(|(from, to)| to.starts_with(from)) {
                run.fail(format!("cannot copy '{source}' into itself, '{target}'"));
            } else if !node.is_directory() && target.ends_with('/') {
                run.check::<()>("create", &target, Err(Fault::NotDirectory.into()));
            } else {
                let copied = self.copy_all(run.view, (from, to, node), follows);
                if run.check("copy", &source, copied).is_some() && self.operands.verbose {
                    run.print(format!("'{source}' -> '{target}'"));
                }
            }
        }
    }
}

impl Cp {
    fn copy_all(
        &self,
        view: &View,
        top: (std::path::PathBuf, std::path::PathBuf, Node),
        follows: bool,
    ) -> io::Result<()> {
        let preserves = self.preserve || self.archive;
        let (mut ahead, mut made) = (vec![top], Vec::new());
        while let Some((from, to, node)) = ahead.pop() {
            let mode = if preserves { node.mode } else { view.masked(node.mode & 0o777) };
            match node.kind {
                Kind::Directory(_) => {
                    if !view.stat(&to, true).is_ok_and(|old| old.is_directory()) {
                        view.create(&to, Node::new(Kind::EMPTY_DIRECTORY, 0o700))?;
                        made.push((to.clone(), mode, node.modified));
                    }
                    for (name, _) in view.list(&from)? {
                        let node = view.stat(&from.join(&name), follows)?;
                        ahead.push((from.join(&name), to.join(name), node));
                    }
                }
                _ if self.sparing.spares(view, &node, &to) => {}
                Kind::Link(_) | Kind::Fifo => view.replace(&to, node)?,
                _ => {
                    let data = view.data(&from)?;
                    view.write(&to, data.clone(), mode).or_else(|why| {
                        match self.operands.force {
                            true => view.replace(&to, Node::new(Kind::File(data), mode)),
                            false => Err(why),
                        }
                    })?;
                    made.extend(preserves.then_some((to, mode, node.modified)));
                }
            }
        }
        // Last, since a directory's mode may shut out what goes in it.
        made.into_iter().rev().try_for_each(|(path, mode, modified)| {
            view.set_mode(&path, mode)?;
            if preserves { view.set_modified(&path, modified) } else { Ok(()) }
        })
    }
}

/// Moves files
#[derive(Parser)]
#[command(name = "mv")]
pub struct Mv {
    #[command(flatten)]
    sparing: Sparing,
    #[command(flatten)]
    operands: Operands,
}

impl Program for Mv {
    fn run(self, run: &mut Run<'_>) {
        for (source, target) in self.operands.pairs(run, true) {
            let (from, to) = (run.path(&source), run.path(&target));
            let Some(node) = run.check("stat", &source, run.view.stat(&from, false)) else {
                continue;
            };
            let moved = match source.trim_end_matches('/').rsplit('/').next() {
                _ if self.sparing.spares(run.view, &node, &to) => continue,
                Some("." | "..") => Err(Fault::Busy.into()),
                _ if target.ends_with('/') && !node.is_directory() => {
                    Err(Fault::NotDirectory.into())
                }
                _ => run.view.rename(&from, &to),
            };
            let verb = format!("move '{source}' to");
            if run.check(&verb, &target, moved).is_some() && self.operands.verbose {
                run.print(format!("renamed '{source}' -> '{target}'"));
            }
        }
    }
}

/// Makes symbolic links
#[derive(Parser)]
#[command(name = "ln")]
pub struct Ln {
    #[arg(short, long)]
    symbolic: bool,
    #[arg(short, long)]
    no_dereference: bool,
    #[command(flatten)]
    operands: Operands,
}

impl Program for Ln {
    fn run(mut self, run: &mut Run<'_>) {
        if !self.symbolic {
            return run.fail("the memory driver has no hard links; use ln -s, or cp");
        }
        if self.operands.files.len() == 1 {
            self.operands.target_directory.get_or_insert_with(|| ".".into());
        }
        for (target, name) in self.operands.pairs(run, !self.no_dereference) {
            let link = Kind::Link(real_path(target.as_ref()).into_os_string().into_vec());
            let put = if self.operands.force { View::replace } else { View::create };
            let made = put(run.view, &run.path(&name), Node::new(link, 0o777));
            if run.check("create symbolic link", &name, made).is_some() && self.operands.verbose {
                run.print(format!("'{name}' -> '{target}'"));
            }
        }
    }
}
