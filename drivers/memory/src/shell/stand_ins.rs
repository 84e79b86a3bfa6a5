//! Any bytes, for an interpreter that takes only UTF-8.
//!
//! Each byte that it would refuse or spoil is shown as one of the last 256 private-use characters.
//! So globs, `find` and the like reach every file, and what is real never changes.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use bashkit::FsLimits;

const FIRST: u32 = 0x10_ff00;

/// For a file's name or path, in which control characters and the like are refused too.
pub fn name(name: &OsStr) -> String {
    shown(name.as_bytes(), |c| {
        matches!(c, ' '..='~')
            || FsLimits::unlimited().validate_path(c.to_string().as_ref()).is_ok()
    })
}

/// For a file's content.
pub fn text(bytes: &[u8]) -> String {
    shown(bytes, |_| true)
}

fn shown(bytes: &[u8], is_taken: impl Fn(char) -> bool) -> String {
    let stand_in = |byte: &u8| char::from_u32(FIRST + u32::from(*byte));
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match u32::from(c) < FIRST && is_taken(c) {
                true => shown.push(c),
                false => shown.extend(c.to_string().as_bytes().iter().filter_map(stand_in)),
            }
        }
        shown.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    shown
}

pub fn real(shown: &str) -> Vec<u8> {
    let mut real = Vec::with_capacity(shown.len());
    for c in shown.chars() {
        match u32::from(c).checked_sub(FIRST) {
            Some(byte) => real.push(byte as u8),
            None => real.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    real
}

pub fn real_path(path: &Path) -> PathBuf {
    let shown = path.to_str().filter(|shown| !shown.is_ascii());
    shown.map_or_else(|| path.into(), |shown| OsString::from_vec(real(shown)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_as_they_were() {
        for bytes in [b"caf\xe9", &b"a\nb"[..], "日本\u{200b}".as_bytes(), "\u{10ff41}".as_bytes()]
        {
            let shown = name(OsStr::from_bytes(bytes));
            assert!(FsLimits::unlimited().validate_path(shown.as_ref()).is_ok(), "{bytes:?}");
            assert_eq!(real(&shown), bytes);
            assert_eq!(real(&text(bytes)), bytes);
        }
        assert_eq!(name("café 日本".as_ref()), "café 日本");
    }
}
