//! Who commands are: the caller, under the same numbers, with next to no capabilities.

use std::{fs, io};

use rustix::{
    io::Errno,
    process::{self, Pid},
    thread::{self, CapabilitySet, CapabilitySets},
};
use sandbar_confine::Right;
use sandbar_core::{Context, Result};

/// Gives the new user namespace of `child` its ids. An ordinary user can give only their own.
/// Root gives all that it has, so that it can work on files of any owner.
pub fn map(child: Pid) -> Result<()> {
    let (uid, gid) = (process::geteuid(), process::getegid());
    let write = |name: &str, text: &str| fs::write(format!("/proc/{child}/{name}"), text);
    let map = |name: &str, own: u32| {
        let all = || write(name, &identity(&fs::read_to_string(format!("/proc/self/{name}"))?));
        if uid.is_root() && all().is_ok() {
            return Ok(());
        }
        write(name, &format!("{own} {own} 1"))
    };
    write("setgroups", "deny")
        .and_then(|()| map("uid_map", uid.as_raw()))
        .and_then(|()| map("gid_map", gid.as_raw()))
        .context(|| "cannot map the user into a namespace")
}

/// Maps each range of ids that exists in `own_map` to itself.
fn identity(own_map: &str) -> String {
    let ranges = own_map.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let (first, count) = (fields.next()?, fields.nth(1)?);
        Some(format!("{first} {first} {count}\n"))
    });
    ranges.collect()
}

/// Gives up every capability but `rights`, for good.
pub fn keep_only(rights: &[Right]) -> io::Result<()> {
    let kept = CapabilitySet::from_iter(rights.iter().map(|right| match right {
        Right::Chown => CapabilitySet::CHOWN,
        Right::DacOverride => CapabilitySet::DAC_OVERRIDE,
        Right::Fowner => CapabilitySet::FOWNER,
    }));
    // By number, so as to cover capabilities that are newer than this program.
    let all = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in all.filter(|capability| !kept.contains(*capability)) {
        match thread::remove_capability_from_bounding_set(capability) {
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    let inheritable = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable },
    )?;
    Ok(thread::set_no_new_privs(true)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_in_a_container_passes_on_the_ids_that_it_has() {
        let own = "         0       1000          1\n         1     100000      65536\n";
        assert_eq!(identity(own), "0 0 1\n1 1 65536\n");
    }
}
