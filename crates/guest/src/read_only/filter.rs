//! The seccomp filter of a read-only command: which system calls its reaper is asked about.

use std::mem::offset_of;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W,
    SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF, c_long, seccomp_data,
    sock_filter,
};

use super::calls::{ASKED, FCHMODAT2, OPENS};

/// The kernel's `AUDIT_ARCH_*` for this program.
pub const ARCHITECTURE: Option<u32> = match () {
    () if cfg!(target_arch = "x86_64") => Some(0xc000_003e),
    () if cfg!(all(target_arch = "aarch64", target_endian = "little")) => Some(0xc000_00b7),
    () => None,
};

/// Calls that fail as on a kernel without them, on which programs use one that is asked about.
const ABSENT: &[c_long] = &[
    libc::SYS_openat2,
    libc::SYS_io_uring_setup,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// Calls that fail as on a file system without extended attributes, which programs do without.
const UNSUPPORTED: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// The families of `ioctl` that change a file through a descriptor that is only open for reading:
/// flags and verity, ext4's version, XFS's attributes, and btrfs's subvolumes.
const FILE_IOCTLS: [u8; 4] = [b'f', b'v', b'X', 0x94];
/// The bit of a request that passes something in, and the byte that holds its family.
const IOCTL_WRITES: u32 = 1 << 30;
const IOCTL_FAMILY: u32 = 0xff00;
/// `O_TMPFILE` needs one of the first two.
const OPEN_CHANGES: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

pub fn program() -> Vec<sock_filter> {
    let fail = |errno: i32| end(SECCOMP_RET_ERRNO | errno.unsigned_abs());
    let (absent, unsupported) = (fail(libc::ENOSYS), fail(libc::EOPNOTSUPP));
    let (allow, ask) = (end(SECCOMP_RET_ALLOW), end(SECCOMP_RET_USER_NOTIF));

    // The calls after this one are newer than this list, or are those of x32.
    let mut native = vec![load(offset_of!(seccomp_data, nr))];
    native.extend(when(BPF_JGT, FCHMODAT2 as u32, &[absent]));
    let mut on =
        |call: c_long, then: &[sock_filter]| native.extend(when(BPF_JEQ, call as u32, then));
    for (calls, verdict) in [(ASKED, ask), (ABSENT, absent), (UNSUPPORTED, unsupported)] {
        calls.iter().for_each(|&call| on(call, &[verdict]));
    }
    let if_set = |index: usize, bits: u32, verdict: sock_filter| {
        [vec![argument(index)], when(BPF_JSET, bits, &[verdict]), vec![allow]].concat()
    };
    for &(call, flags) in OPENS {
        on(call, &if_set(flags, OPEN_CHANGES.unsigned_abs(), ask));
    }
    // A listener of the command's own would be asked in the reaper's place.
    let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    on(libc::SYS_seccomp, &if_set(1, listens, fail(libc::EBUSY)));
    let mut ioctl = vec![argument(1), step(BPF_ALU | BPF_AND, IOCTL_WRITES | IOCTL_FAMILY)];
    for family in FILE_IOCTLS {
        ioctl.extend(when(BPF_JEQ, IOCTL_WRITES | u32::from(family) << 8, &[unsupported]));
    }
    ioctl.push(allow);
    on(libc::SYS_ioctl, &ioctl);
    native.push(allow);

    let architecture = load(offset_of!(seccomp_data, arch));
    [vec![architecture], when(BPF_JEQ, ARCHITECTURE.unwrap_or(0), &native), vec![absent]].concat()
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: usize) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

/// Loads an argument's lower half, which is all that the kernel uses of flags.
fn argument(index: usize) -> sock_filter {
    load(offset_of!(seccomp_data, args) + index * size_of::<u64>())
}

fn end(verdict: u32) -> sock_filter {
    step(BPF_RET, verdict)
}

/// Goes through `then` if the test holds, and past it if not.
fn when(test: u32, k: u32, then: &[sock_filter]) -> Vec<sock_filter> {
    let past = step(BPF_JMP | libc::BPF_JA, then.len() as u32);
    [&[sock_filter { jt: 1, ..step(BPF_JMP | test, k) }, past], then].concat()
}
