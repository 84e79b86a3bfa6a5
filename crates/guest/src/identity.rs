//! Who the guest is, and who owns what a root command leaves behind.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::SystemTime,
};

use rustix::{
    process::{self, DumpableBehavior, Gid, Uid},
    thread::{self, CapabilitySet, CapabilitySets},
};

/// Adds the user to an image's accounts, since ssh and many libraries fail for an unknown one.
pub fn introduce(user: u32, group: u32) {
    let name = if user == 0 { "root" } else { "sandbar" };
    let home = std::env::home_dir().unwrap_or_default();
    let account = format!("{group}::{}:/bin/sh", home.display());
    for (path, number, rest) in [("/etc/passwd", user, &*account), ("/etc/group", group, "")] {
        let known = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        if !known.lines().any(|line| line.split(':').nth(2) == Some(&number.to_string())) {
            let gap = if known.is_empty() || known.ends_with('\n') { "" } else { "\n" };
            let file = fs::File::options().append(true).create(true).open(path);
            // Most commands work without.
            let _ = file.and_then(|mut file| writeln!(file, "{gap}{name}:x:{number}:{rest}"));
        }
    }
}

/// Becomes this user for good, with no capabilities but root's over other users' files.
pub fn become_user(user: u32, group: u32) -> io::Result<()> {
    let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
    // Without this, a program that root runs would get the capabilities back.
    thread::set_no_new_privs(true)?;
    let mut groups = process::getgroups()?;
    groups.retain(|group| !group.is_root());
    thread::set_thread_groups(&groups)?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    // Any other user has lost these too by now.
    let over_files = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let kept = thread::capabilities(None)?.permitted & over_files;
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}

/// Commands run as the same user, and must not trace the guest or open its stream through `/proc`.
pub fn shield() -> io::Result<()> {
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// The directories that are the user's, even when root writes in them.
#[derive(Clone)]
pub struct Belongings {
    pub owner: (u32, u32),
    pub directories: Vec<PathBuf>,
}

impl Belongings {
    /// Gives the user what has changed since then, or its undo would fail for lack of rights.
    pub fn give_back(&self, since: SystemTime) {
        // Root can undo anything, and should find its files as its commands left them.
        let (user @ 1.., group) = self.owner else { return };
        let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let walks =
            self.directories.iter().map(|top| walkdir::WalkDir::new(top).same_file_system(true));
        for entry in walks.flatten().flatten() {
            let is_new =
                |file: fs::Metadata| file.uid() != user && file.ctime() + 1 >= since.cast_signed();
            if entry.metadata().is_ok_and(is_new) {
                // What cannot be given back is on a read-only mount, and so is not new.
                let _ = std::os::unix::fs::lchown(entry.path(), Some(user), Some(group));
            }
        }
    }
}
