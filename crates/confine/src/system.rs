//! The host's system.

use std::{fs, path::Path};

use crate::{Content, draft::Draft};

pub(crate) fn add(draft: &mut Draft) {
    for path in ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ssl/certs"] {
        match fs::read_link(path) {
            Ok(target) => draft.put(path, Content::Link(target)),
            Err(_) if Path::new(path).exists() => draft.put(path, Content::ReadOnly(path.into())),
            Err(_) => {}
        }
    }
    draft.put("/etc/hosts", Content::Text("127.0.0.1 localhost sandbar\n".into()));
}
