//! Carries out, for a read-only command, each system call that could change a file.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use libc::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::{
    fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid},
    io::{Errno, Result},
};

use super::{
    caller::{Caller, Given},
    fence::{Entry, Fence, by_number, kind_of},
    listener::Reply,
};

/// It has this number on every architecture.
pub const FCHMODAT2: c_long = 452;

/// The calls that open a file, and which of their arguments holds the flags.
pub const OPENS: &[(c_long, usize)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// The calls that are always carried out here.
#[rustfmt::skip]
pub const ASKED: &[c_long] = &[
    libc::SYS_mkdirat, libc::SYS_mknodat, libc::SYS_symlinkat, libc::SYS_linkat, libc::SYS_unlinkat,
    libc::SYS_renameat, libc::SYS_renameat2, libc::SYS_truncate, libc::SYS_utimensat, libc::SYS_bind,
    libc::SYS_fchmod, libc::SYS_fchmodat, FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat,
    #[cfg(target_arch = "x86_64")] libc::SYS_creat,
    #[cfg(target_arch = "x86_64")] libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")] libc::SYS_mknod,
    #[cfg(target_arch = "x86_64")] libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_link,
    #[cfg(target_arch = "x86_64")] libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")] libc::SYS_rename,
    #[cfg(target_arch = "x86_64")] libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")] libc::SYS_chown,
    #[cfg(target_arch = "x86_64")] libc::SYS_lchown,
];

const HERE: u64 = AT_FDCWD as u64;

/// A call in its most general form.
fn general(call: c_long, arguments: [u64; 6]) -> (c_long, [u64; 5]) {
    let [a, b, c, d, e, _] = arguments;
    match call {
        libc::SYS_renameat => (libc::SYS_renameat2, [a, b, c, d, 0]),
        libc::SYS_fchmodat => (FCHMODAT2, [a, b, c, 0, 0]),
        _ => from_before_at(call, [a, b, c]).unwrap_or((call, [a, b, c, d, e])),
    }
}

#[cfg(target_arch = "x86_64")]
fn from_before_at(call: c_long, [a, b, c]: [u64; 3]) -> Option<(c_long, [u64; 5])> {
    const CREAT: u64 = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
    Some(match call {
        libc::SYS_open => (libc::SYS_openat, [HERE, a, b, c, 0]),
        libc::SYS_creat => (libc::SYS_openat, [HERE, a, CREAT, b, 0]),
        libc::SYS_mkdir => (libc::SYS_mkdirat, [HERE, a, b, 0, 0]),
        libc::SYS_mknod => (libc::SYS_mknodat, [HERE, a, b, c, 0]),
        libc::SYS_symlink => (libc::SYS_symlinkat, [a, HERE, b, 0, 0]),
        libc::SYS_link => (libc::SYS_linkat, [HERE, a, HERE, b, 0]),
        libc::SYS_unlink => (libc::SYS_unlinkat, [HERE, a, 0, 0, 0]),
        libc::SYS_rmdir => (libc::SYS_unlinkat, [HERE, a, libc::AT_REMOVEDIR as u64, 0, 0]),
        libc::SYS_rename => (libc::SYS_renameat2, [HERE, a, HERE, b, 0]),
        libc::SYS_chmod => (FCHMODAT2, [HERE, a, b, 0, 0]),
        libc::SYS_chown => (libc::SYS_fchownat, [HERE, a, b, c, 0]),
        libc::SYS_lchown => (libc::SYS_fchownat, [HERE, a, b, c, AT_SYMLINK_NOFOLLOW as u64]),
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn from_before_at(_: c_long, _: [u64; 3]) -> Option<(c_long, [u64; 5])> {
    None
}

pub fn carry_out(fence: &Fence, call: &libc::seccomp_notif) -> Result<Reply> {
    let caller = &Caller(call.pid);
    let (call, [a, b, c, d, e]) = general(call.data.nr.into(), call.data.args);
    let entry = |start, path| fence.entry(caller.path(start, path)?.place());
    let new_entry = |start, path| fence.new_entry(caller.path(start, path)?.place());
    let opened = |number| fence.file(caller.descriptor(number)?.place(), true);
    let file = |start, path, flags: u64| {
        let follow = flags as i32 & AT_SYMLINK_NOFOLLOW == 0;
        fence.file(caller.path_or_start(start, path, flags)?.place(), follow)
    };
    match call {
        libc::SYS_openat => return open(fence, caller, &caller.path(a, b)?, c, d),
        libc::SYS_bind => return bind(fence, caller, b, c),
        libc::SYS_mkdirat => {
            let Entry { directory, name } = new_entry(a, b)?;
            caller.with_umask(|| fs::mkdirat(directory, name, mode(c)))
        }
        libc::SYS_mknodat => {
            let Entry { directory, name } = new_entry(a, b)?;
            let kind = match FileType::from_raw_mode(c as u32) {
                FileType::Unknown => FileType::RegularFile,
                kind => kind,
            };
            caller.with_umask(|| fs::mknodat(directory, name, kind, mode(c), d))
        }
        libc::SYS_symlinkat => {
            let Entry { directory, name } = new_entry(b, c)?;
            fs::symlinkat(caller.text(a)?, directory, name)
        }
        libc::SYS_linkat => {
            let follow = e as i32 & AT_SYMLINK_FOLLOW != 0;
            let old = fence.file(caller.path_or_start(a, b, e)?.place(), follow);
            // On this error, programs make a copy.
            let old =
                old.map_err(|cause| if cause == Errno::ROFS { Errno::XDEV } else { cause })?;
            let Entry { directory, name } = new_entry(c, d)?;
            fs::linkat(CWD, by_number(&old), directory, name, AtFlags::SYMLINK_FOLLOW)
        }
        libc::SYS_unlinkat => {
            let Entry { directory, name } = entry(a, b)?;
            fs::unlinkat(directory, name, AtFlags::from_bits_retain(c as u32 & AT_REMOVEDIR as u32))
        }
        libc::SYS_renameat2 => {
            let (old, new, flags) =
                (entry(a, b)?, entry(c, d)?, RenameFlags::from_bits_retain(e as u32));
            fs::renameat_with(old.directory, old.name, new.directory, new.name, flags)
        }
        libc::SYS_truncate => {
            let file = file(HERE, a, 0)?;
            if kind_of(&file)? != FileType::RegularFile {
                return Err(Errno::INVAL);
            }
            fs::ftruncate(fs::open(by_number(&file), OFlags::WRONLY, Mode::empty())?, b)
        }
        libc::SYS_fchmod => fs::chmod(by_number(&opened(a)?), mode(b)),
        FCHMODAT2 => fs::chmod(by_number(&file(a, b, d)?), mode(c)),
        libc::SYS_fchown => chown(&opened(a)?, b, c),
        libc::SYS_fchownat => chown(&file(a, b, e)?, c, d),
        libc::SYS_utimensat => {
            let file = if b == 0 { opened(a)? } else { file(a, b, d)? };
            fs::utimensat(CWD, by_number(&file), &times(caller, c)?, AtFlags::empty())
        }
        _ => Err(Errno::NOSYS),
    }
    .map(|()| Reply::Done)
}

fn mode(bits: u64) -> Mode {
    Mode::from_raw_mode(bits as u32)
}

fn open(fence: &Fence, caller: &Caller, path: &Given, flags: u64, bits: u64) -> Result<Reply> {
    let flags = OFlags::from_bits_retain(flags as u32);
    // With this one, the kernel ignores all that could change a file.
    if flags.contains(OFlags::PATH) {
        return Ok(Reply::Pass);
    }
    match caller.with_umask(|| fence.open(path.place(), flags, mode(bits)))? {
        Some(file) => Ok(Reply::Opened { file, close_on_exec: flags.contains(OFlags::CLOEXEC) }),
        // Landlock stops a file from being emptied only if it is opened for writing.
        None if flags.contains(OFlags::TRUNC) && !is_for_writing(flags) => Err(Errno::ACCESS),
        None => Ok(Reply::Pass),
    }
}

/// Both bits together open a file for neither reading nor writing.
fn is_for_writing(flags: OFlags) -> bool {
    flags.contains(OFlags::WRONLY) != flags.contains(OFlags::RDWR)
}

/// A command that changes the address at the right moment can get an empty socket past this.
fn bind(fence: &Fence, caller: &Caller, address: u64, length: u64) -> Result<Reply> {
    let address = caller.bytes(address, (length as usize).min(size_of::<libc::sockaddr_un>()))?;
    let path = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()).unwrap_or_default();
    if let Some(path @ [_, ..]) = path.split(|&byte| byte == 0).next() {
        fence.entry(caller.given(HERE, OsStr::from_bytes(path).as_ref())?.place())?;
    }
    Ok(Reply::Pass)
}

fn chown(file: &std::os::fd::OwnedFd, user: u64, group: u64) -> Result<()> {
    let [user, group] = [user, group].map(|id| Some(id as u32).filter(|&id| id != u32::MAX));
    fs::chown(by_number(file), user.map(Uid::from_raw), group.map(Gid::from_raw))
}

fn times(caller: &Caller, address: u64) -> Result<Timestamps> {
    let mut numbers = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW];
    if address != 0 {
        let bytes = caller.bytes(address, size_of_val(&numbers))?;
        let words: [[u8; 8]; 4] = bytes.as_chunks().0.try_into().map_err(|_| Errno::FAULT)?;
        numbers = words.map(i64::from_ne_bytes);
    }
    let time = |at: usize| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] };
    Ok(Timestamps { last_access: time(0), last_modification: time(2) })
}
