//! The kernel's line from a seccomp filter to the process that answers for it.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use libc::{seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp, sock_filter};
use rustix::io::Errno;

pub struct Listener(pub OwnedFd);

/// What becomes of a call that is not refused.
pub enum Reply {
    /// It has been carried out.
    Done,
    /// It returns this file.
    Opened { file: OwnedFd, close_on_exec: bool },
    /// The kernel carries it out. By then its arguments may point to anything.
    Pass,
}

impl Listener {
    /// Puts the filter on this thread.
    pub fn install(program: &[sock_filter]) -> io::Result<Self> {
        let program =
            libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: the kernel only reads the program, and the descriptor that it returns is new.
            unsafe {
                match libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    flags,
                    &program,
                ) {
                    -1 => Err(io::Error::last_os_error()),
                    fd => Ok(Self(OwnedFd::from_raw_fd(fd as i32))),
                }
            }
        };
        // From Linux 5.19, a signal need not restart a call that is being carried out.
        install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))
    }

    pub fn receive(&self) -> Option<seccomp_notif> {
        // SAFETY: it is plain data, which the kernel wants zeroed.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: that is the type of this request.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }.ok().map(|()| call)
    }

    pub fn reply(&self, call: &seccomp_notif, reply: Result<Reply, Errno>) {
        let (error, flags) = match reply {
            Ok(Reply::Done) => (0, 0),
            Ok(Reply::Pass) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Reply::Opened { file, close_on_exec }) => {
                let mut handed = seccomp_notif_addfd {
                    id: call.id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: file.as_raw_fd().unsigned_abs(),
                    newfd: 0,
                    newfd_flags: if close_on_exec { libc::O_CLOEXEC.unsigned_abs() } else { 0 },
                };
                // SAFETY: that is the type of this request.
                match unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut handed) } {
                    Ok(()) => return,
                    Err(cause) => (-cause.raw_os_error(), 0),
                }
            }
            Err(cause) => (-cause.raw_os_error(), 0),
        };
        let mut reply = seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: that is the type of this request. It fails only if the caller has gone.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply) };
    }

    /// `T` must be the type that the request takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, data: &mut T) -> Result<(), Errno> {
        // SAFETY: the kernel touches only `data`, which outlives the call.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(data)) } {
            -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
            _ => Ok(()),
        }
    }
}
