//! `ls`, with one name to a line.

use std::{
    cmp::Reverse,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    time::{Duration, SystemTime},
};

use clap::{ArgAction, Parser};

use super::files::{Program, Run};
use crate::{
    fs::{Kind, Node},
    shell::stand_ins,
};

/// Anything older is shown with its year.
const HALF_A_YEAR: Duration = Duration::from_hours(182 * 24);

/// Lists files
#[derive(Parser)]
#[command(name = "ls", disable_help_flag = true)]
pub struct Ls {
    #[arg(short)]
    long: bool,
    #[arg(short, long)]
    all: bool,
    #[arg(short = 'A', long)]
    almost_all: bool,
    #[arg(short, long)]
    directory: bool,
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(short = 'L', long)]
    dereference: bool,
    #[arg(short)]
    time: bool,
    #[arg(short = 'S')]
    size: bool,
    #[arg(short, long)]
    reverse: bool,
    #[arg(short, long)]
    human_readable: bool,
    #[arg(short = 'F', long)]
    classify: bool,
    #[arg(short)]
    p: bool,
    #[arg(short = '1')]
    one: bool,
    #[arg(long, value_parser = ["auto", "never"])]
    color: Option<String>,
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
    #[arg(default_value = ".")]
    files: Vec<String>,
}

type Entry = (String, Node);

impl Program for Ls {
    const FAILURE: i32 = 2;

    fn run(self, run: &mut Run<'_>) {
        let (view, mut found) = (run.view, Vec::new());
        for name in &self.files {
            let follow = self.dereference
                || name.ends_with('/')
                || !(self.long || self.directory || self.classify);
            let node =
                view.stat(&run.path(name), follow).or_else(|_| view.stat(&run.path(name), false));
            found.extend(run.check("access", name, node).map(|node| (name.clone(), node)));
        }
        self.sort(&mut found);
        let is_entered = |entry: &Entry| entry.1.is_directory() && !self.directory;
        let (mut ahead, files): (Vec<_>, Vec<_>) = found.into_iter().partition(is_entered);
        self.print(run, &files);
        ahead.reverse();
        while let Some((name, _)) = ahead.pop() {
            let path = run.path(&name);
            let Some(listed) = run.check("open directory", &name, view.list(&path)) else {
                continue;
            };
            let dots = [".", ".."].into_iter().filter(|_| self.all);
            let dots =
                dots.filter_map(|it| Some((it.into(), view.stat(&path.join(it), true).ok()?)));
            let shown = listed.into_iter().map(|(name, node)| {
                let followed = self.dereference.then(|| view.stat(&path.join(&name), true).ok());
                (stand_ins::name(&name), followed.flatten().unwrap_or(node))
            });
            let shown =
                shown.filter(|(name, _)| self.all || self.almost_all || !name.starts_with('.'));
            let mut entries: Vec<Entry> = dots.chain(shown).collect();
            self.sort(&mut entries);
            if self.recursive || self.files.len() > 1 {
                run.print(format!("{}{name}:", if run.stdout.is_empty() { "" } else { "\n" }));
            }
            if self.long {
                let kibibytes: u64 = entries.iter().map(|it| size(&it.1).div_ceil(1024)).sum();
                run.print(format!("total {kibibytes}"));
            }
            self.print(run, &entries);
            let is_below =
                |it: &Entry| self.recursive && is_entered(it) && !matches!(&*it.0, "." | "..");
            let below = entries.into_iter().rev().filter(is_below);
            ahead
                .extend(below.map(|(below, node)| {
                    (format!("{}/{below}", name.trim_end_matches('/')), node)
                }));
        }
    }
}

impl Ls {
    fn sort(&self, entries: &mut [Entry]) {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        if self.size {
            entries.sort_by_key(|(_, node)| Reverse(size(node)));
        } else if self.time {
            entries.sort_by_key(|(_, node)| Reverse(node.modified));
        }
        if self.reverse {
            entries.reverse();
        }
    }

    fn print(&self, run: &mut Run<'_>, entries: &[Entry]) {
        let size = |node: &Node| {
            if self.human_readable { rounded(size(node)) } else { size(node).to_string() }
        };
        let width = entries.iter().map(|(_, node)| size(node).len()).max().unwrap_or(0);
        for (name, node) in entries {
            let (letter, mark) = match &node.kind {
                Kind::Directory(_) => ('d', "/"),
                Kind::Link(_) => ('l', "@"),
                Kind::Fifo => ('p', "|"),
                Kind::Device(_) => ('c', ""),
                _ => ('-', if node.mode & 0o111 == 0 { "" } else { "*" }),
            };
            let after = match &node.kind {
                Kind::Link(to) if self.long => {
                    format!(" -> {}", stand_ins::name(OsStr::from_bytes(to)))
                }
                _ if self.classify || self.p && node.is_directory() => mark.into(),
                _ => String::new(),
            };
            let details = self.long.then(|| {
                let (rights, size, time) = (rights(node.mode), size(node), time(node.modified));
                format!("{letter}{rights} 1 sandbar sandbar {size:>width$} {time} ")
            });
            run.print(format!("{}{name}{after}", details.unwrap_or_default()));
        }
    }
}

fn size(node: &Node) -> u64 {
    match &node.kind {
        Kind::File(data) => data.size(),
        Kind::Link(target) => target.len() as u64,
        _ => 0,
    }
}

/// Upwards, to two or three digits and a unit.
fn rounded(size: u64) -> String {
    let power = size.checked_ilog(1024).unwrap_or(0).min(4);
    let (scale, unit) = (1024_u64.pow(power), ["", "K", "M", "G", "T"][power as usize]);
    match size.saturating_mul(10).div_ceil(scale) {
        tenths if tenths < 100 && power > 0 => format!("{}.{}{unit}", tenths / 10, tenths % 10),
        _ => format!("{}{unit}", size.div_ceil(scale)),
    }
}

fn rights(mode: u32) -> String {
    let triple = |(shift, special, letter): (u32, u32, char)| {
        let has = |bit: u32| mode >> shift & bit != 0;
        let last = match (mode & special != 0, has(1)) {
            (true, true) => letter,
            (true, false) => letter.to_ascii_uppercase(),
            (false, true) => 'x',
            (false, false) => '-',
        };
        [if has(4) { 'r' } else { '-' }, if has(2) { 'w' } else { '-' }, last]
    };
    [(6, 0o4000, 's'), (3, 0o2000, 's'), (0, 0o1000, 't')].into_iter().flat_map(triple).collect()
}

fn time(modified: SystemTime) -> String {
    let is_recent = modified.elapsed().is_ok_and(|age| age < HALF_A_YEAR);
    let time = jiff::Timestamp::try_from(modified).unwrap_or_default();
    time.strftime(if is_recent { "%b %e %H:%M" } else { "%b %e  %Y" }).to_string()
}
