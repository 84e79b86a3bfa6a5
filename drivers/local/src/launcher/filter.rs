//! The system calls that a command may not make although it needs no capability for them.
//!
//! They reach past the namespaces, or are large parts of the kernel that builds do not use.

use std::{collections::BTreeMap, env::consts::ARCH};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

const FORBIDDEN: &[i64] = &[
    // The caller's keyrings are inherited, and hold passwords and tickets.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // It would also make sockets without passing this filter.
    libc::SYS_io_uring_setup,
];

/// x86-64 takes each call a second time under its number plus this, where x32 is built in.
const X32: i64 = 0x4000_0000;

/// Makes those calls fail with `EPERM`, in this process and all that it starts.
pub fn install() -> Result<(), seccompiler::Error> {
    let mut rules: BTreeMap<_, _> = FORBIDDEN.iter().map(|call| (*call, Vec::new())).collect();
    // A virtual machine's line to its host belongs to no network namespace.
    let (length, vsock) = (SeccompCmpArgLen::Dword, libc::AF_VSOCK.unsigned_abs().into());
    let family = SeccompCondition::new(0, length, SeccompCmpOp::Eq, vsock)?;
    rules.insert(libc::SYS_socket, vec![SeccompRule::new(vec![family])?]);
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_iter().map(|(call, rules)| (call + X32, rules)));
    }
    let refuse = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
