//! `chmod` and `umask`.

use std::{io, path::PathBuf, sync::atomic::Ordering::Relaxed};

use clap::Parser;

use super::files::{Program, Run};
use crate::fs::{Kind, View};

/// A mode after a change such as `644` or `u+x,go-w`. One that names nobody keeps to `usual`.
pub fn apply(change: &str, mut mode: u32, is_directory: bool, usual: u32) -> Option<u32> {
    if change.starts_with(|c: char| c.is_ascii_digit()) {
        return u32::from_str_radix(change, 8).ok().filter(|&mode| mode <= 0o7777);
    }
    const OPERATORS: [char; 3] = ['+', '-', '='];
    for clause in change.split(',') {
        let (who, actions) = clause.split_at(clause.find(OPERATORS)?);
        let whose = who.chars().try_fold(0, |bits, letter| match letter {
            'u' => Some(bits | 0o4700),
            'g' => Some(bits | 0o2070),
            'o' => Some(bits | 0o1007),
            'a' => Some(0o7777),
            _ => None,
        })?;
        let (whose, allowed) =
            if who.is_empty() { (0o7777, 0o7000 | usual) } else { (whose, whose) };
        for (operator, rights) in actions.matches(OPERATORS).zip(actions.split(OPERATORS).skip(1)) {
            let right = |letter| match letter {
                'r' => Some(0o444),
                'w' => Some(0o222),
                'x' => Some(0o111),
                'X' => Some(if is_directory || mode & 0o111 != 0 { 0o111 } else { 0 }),
                's' => Some(0o6000),
                't' => Some(0o1000),
                'u' => Some((mode >> 6 & 7) * 0o111),
                'g' => Some((mode >> 3 & 7) * 0o111),
                'o' => Some((mode & 7) * 0o111),
                _ => None,
            };
            let bits = rights.chars().try_fold(0, |bits, it| Some(bits | right(it)?))? & allowed;
            mode = match operator {
                "+" => mode | bits,
                "-" => mode & !bits,
                _ => mode & !whose | bits,
            };
        }
    }
    Some(mode)
}

/// Changes the modes of files
#[derive(Parser)]
#[command(name = "chmod")]
pub struct Chmod {
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(allow_hyphen_values = true)]
    mode: String,
    #[arg(required = true)]
    files: Vec<String>,
}

impl Program for Chmod {
    fn run(self, run: &mut Run<'_>) {
        if apply(&self.mode, 0, false, 0).is_none() {
            return run.fail(format!("invalid mode: '{}'", self.mode));
        }
        for name in &self.files {
            run.check("change the mode of", name, self.change(run.view, run.path(name)));
        }
    }
}

impl Chmod {
    fn change(&self, view: &View, top: PathBuf) -> io::Result<()> {
        let mut ahead = vec![(view.stat(&top, true)?, top)];
        while let Some((node, path)) = ahead.pop() {
            let mode = apply(&self.mode, node.mode, node.is_directory(), view.masked(0o777));
            view.set_mode(&path, mode.unwrap_or(node.mode))?;
            if self.recursive && node.is_directory() {
                let below = view.list(&path)?.into_iter().map(|(name, it)| (it, path.join(name)));
                ahead.extend(below.filter(|(node, _)| !matches!(node.kind, Kind::Link(_))));
            }
        }
        Ok(())
    }
}

/// Shows or sets the bits that new files lack, for the rest of the command
#[derive(Parser)]
#[command(name = "umask")]
pub struct Umask {
    mask: Option<String>,
}

impl Program for Umask {
    fn run(self, run: &mut Run<'_>) {
        let usual = run.view.masked(0o777);
        let Some(mask) = self.mask else { return run.print(format!("{:04o}", usual ^ 0o777)) };
        // A number says what is masked, and letters say what is not.
        let flip = if mask.starts_with(|c: char| c.is_ascii_digit()) { 0 } else { 0o777 };
        match apply(&mask, usual, true, 0o777) {
            Some(bits) => run.view.umask.store((bits ^ flip) & 0o777, Relaxed),
            None => run.fail(format!("invalid mask '{mask}'")),
        }
    }
}
