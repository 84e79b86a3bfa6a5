//! The variables that commands get.

use std::ffi::OsString;

use sandbar_core::SandboxSpec;

use crate::{Base, Host, draft::Draft};

pub(crate) fn add(draft: &mut Draft, base: Base) {
    draft.env.insert("HOME".into(), draft.home.clone().into());
    if base == Base::Host {
        draft.env.extend(draft.host.var("PATH").map(|path| ("PATH".into(), path.into())));
    }
    draft.env.extend(chosen(&draft.launch.spec, draft.host));
}

/// The variables that `--env` names. One with no value takes the caller's, if there is one.
pub fn chosen(spec: &SandboxSpec, host: &Host) -> impl Iterator<Item = (OsString, OsString)> {
    spec.env.iter().filter_map(|(name, value)| {
        let value = value.as_ref().map(|value| &value.0).or_else(|| host.env.get(&name.0))?;
        Some((name.0.clone(), value.clone()))
    })
}
