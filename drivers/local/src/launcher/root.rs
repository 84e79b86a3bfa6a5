//! Builds the sandbox's root, and moves into it.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use rustix::{
    mount::{self, MountPropagationFlags, UnmountFlags},
    process,
};
use sandbar_confine::{Content, Plan};
use sandbar_core::{Context, OsText, Result};

use super::{
    kernel,
    mounts::{DEVICES, HOST_DEVICE, Mount, READ_ONLY, WRITABLE},
};

const HOST_DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];

const DEVICE_LINKS: &[(&str, &str)] = &[
    ("dev/fd", "/proc/self/fd"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/ptmx", "pts/ptmx"),
];

/// These change the whole machine, and ask only that the writer be root.
const FROZEN: &[&str] = &[
    "proc/sys",
    "proc/sysrq-trigger",
    "proc/irq",
    "proc/bus",
    "proc/fs",
    "proc/acpi",
    "proc/scsi",
    "proc/asound",
    "proc/driver",
    "proc/dynamic_debug",
];

/// These tell of the caller's keys, of the host's processes, or of its firmware and power use.
const BLANKED: &[&str] = &[
    "proc/keys",
    "proc/timer_list",
    "proc/latency_stats",
    "sys/firmware",
    "sys/devices/virtual/powercap",
];

/// A root in the making. It is the current directory.
pub struct Root(Mount);

impl Root {
    /// A root with `/proc`, `/sys` and `/dev`, and nothing else.
    pub fn new() -> io::Result<Self> {
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let root = Mount::new("tmpfs", "mode=755", WRITABLE)?;
        root.cover_root()?;
        process::fchdir(&root.0)?;
        for directory in ["proc", "sys", "dev", "dev/pts", "dev/shm"] {
            fs::create_dir(directory)?;
        }
        root.mount("proc", &Mount::new("proc", "", WRITABLE)?)?;
        root.mount("sys", &Mount::new("sysfs", "", READ_ONLY)?)?;
        root.mount("dev/pts", &Mount::new("devpts", "mode=620,ptmxmode=666", DEVICES)?)?;
        root.mount("dev/shm", &Mount::new("tmpfs", "mode=1777", WRITABLE)?)?;
        for name in HOST_DEVICES {
            let path = Path::new("dev").join(name);
            fs::File::create(&path)?;
            root.mount(&path, &Mount::bind(Path::new("/").join(&path), HOST_DEVICE)?)?;
        }
        DEVICE_LINKS.iter().try_for_each(|(link, target)| symlink(target, link))?;

        for path in FROZEN.iter().filter(|path| Path::new(path).exists()) {
            root.mount(path, &Mount::bind(path, READ_ONLY)?)?;
        }
        for path in BLANKED {
            match fs::metadata(path).map(|found| found.is_dir()) {
                Ok(true) => root.mount(path, &Mount::new("tmpfs", "", READ_ONLY)?)?,
                Ok(false) => root.mount(path, &Mount::bind("/dev/null", HOST_DEVICE)?)?,
                Err(_) => {}
            }
        }
        Ok(Self(root))
    }

    pub fn fill(&self, plan: &Plan) -> Result<()> {
        plan.stage(Path::new("."))?;
        for step in &plan.steps {
            let mount = match &step.content {
                Content::ReadOnly(source) => Mount::bind(source, READ_ONLY),
                Content::Writable(source) => Mount::bind(source, WRITABLE),
                // Not every file system can carry an overlay. The cache then starts empty.
                Content::Cache(layer) => Mount::overlay(layer).or_else(|error| {
                    eprintln!("no overlay for {}: {error}", OsText::from(&step.path));
                    Mount::bind(&layer.upper, WRITABLE)
                }),
                Content::Link(_) | Content::Copy(_) | Content::Text(_) => continue,
            };
            mount
                .and_then(|mount| self.0.mount(&step.path, &mount))
                .context(|| format!("cannot mount {} in the sandbox", OsText::from(&step.path)))?;
        }
        Ok(())
    }

    /// Makes it read-only and the only root there is.
    pub fn enter(self) -> io::Result<()> {
        kernel::restrict(&self.0.0, READ_ONLY, false)?;
        process::pivot_root(".", ".")?;
        mount::unmount(".", UnmountFlags::DETACH)?;
        Ok(process::chdir("/")?)
    }
}
