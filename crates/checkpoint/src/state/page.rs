//! How a directory is stored. A large one is split into parts, so that a change rewrites only one.

use sandbar_core::{Owner, Result};

use super::{Directory, File, Mode, Node};
use crate::store::{Bytes, Hash, Objects};

/// Set in a mode that is followed by a user and a group.
const HAS_OWNER: u16 = 1 << 15;

pub type Name = Box<[u8]>;

/// One object of a directory.
pub enum Page {
    /// Names in order, and what each is.
    Names(Vec<(Name, Node)>),
    /// Pages of names in order, each with its last name.
    Parts(Vec<(Name, Hash)>),
}

/// Whether a part ends after this name, as one in 128 does. The split depends on nothing but the
/// names, so equal directories have equal hashes.
pub fn ends_part(name: &[u8]) -> bool {
    Hash::of(name).0[0] < 2
}

/// The pages of names that make up a directory.
pub fn parts(objects: &Objects, hash: &Hash) -> Result<Vec<(Name, Hash)>> {
    Ok(match &*objects.page(hash)? {
        Page::Parts(parts) => parts.clone(),
        Page::Names(names) => {
            names.last().map(|(last, _)| (last.clone(), *hash)).into_iter().collect()
        }
    })
}

/// All that these parts hold.
pub fn names(objects: &Objects, parts: &[(Name, Hash)]) -> Result<Vec<(Name, Node)>> {
    let mut all = Vec::new();
    for (_, part) in parts {
        if let Page::Names(names) = &*objects.page(part)? {
            all.extend_from_slice(names);
        }
    }
    Ok(all)
}

impl Page {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Names(names) => {
                out.push(b'N');
                for (name, node) in names {
                    put_text(&mut out, name);
                    put_node(&mut out, node);
                }
            }
            Self::Parts(parts) => {
                out.push(b'P');
                for (last, hash) in parts {
                    put_text(&mut out, last);
                    out.extend(hash.0);
                }
            }
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        match bytes.split_first()? {
            (b'N', rest) => take_all(Bytes(rest), take_node).map(Self::Names),
            (b'P', rest) => take_all(Bytes(rest), Bytes::hash).map(Self::Parts),
            _ => None,
        }
    }
}

fn put_text(out: &mut Vec<u8>, text: &[u8]) {
    out.extend((text.len() as u16).to_le_bytes());
    out.extend(text);
}

fn put_node(out: &mut Vec<u8>, node: &Node) {
    let mut put = |tag: u8, fields: &[&[u8]]| {
        out.push(tag);
        fields.iter().for_each(|field| out.extend(*field));
    };
    match node {
        Node::File(it) => put(b'f', &[&mode_bytes(it.mode), &it.hash.0, &it.size.to_le_bytes()]),
        Node::Directory(Directory { mode, hash, bytes, uncaptured }) => {
            put(
                b'd',
                &[&mode_bytes(*mode), &hash.0, &bytes.to_le_bytes(), &uncaptured.to_le_bytes()],
            );
        }
        Node::Link(target) => put(b'l', &[&(target.len() as u16).to_le_bytes(), target]),
        Node::Fifo { mode } => put(b'p', &[&mode.to_le_bytes()]),
        Node::Uncaptured => put(b'u', &[]),
    }
}

fn mode_bytes(Mode { bits, owner }: Mode) -> Vec<u8> {
    let Some(Owner { user, group }) = owner else { return bits.to_le_bytes().into() };
    [&(bits | HAS_OWNER).to_le_bytes()[..], &user.to_le_bytes(), &group.to_le_bytes()].concat()
}

fn take_mode(bytes: &mut Bytes<'_>) -> Option<Mode> {
    let bits = bytes.u16()?;
    let owner = match bits & HAS_OWNER {
        0 => None,
        _ => Some(Owner { user: bytes.u32()?, group: bytes.u32()? }),
    };
    Some(Mode { bits: bits & !HAS_OWNER, owner })
}

fn take_all<'a, T>(
    mut bytes: Bytes<'a>,
    take: impl Fn(&mut Bytes<'a>) -> Option<T>,
) -> Option<Vec<(Name, T)>> {
    let mut all = Vec::new();
    while !bytes.0.is_empty() {
        all.push((bytes.text()?.into(), take(&mut bytes)?));
    }
    Some(all)
}

fn take_node(bytes: &mut Bytes<'_>) -> Option<Node> {
    Some(match &bytes.array()? {
        b"f" => {
            Node::File(File { mode: take_mode(bytes)?, hash: bytes.hash()?, size: bytes.u64()? })
        }
        b"d" => Node::Directory(Directory {
            mode: take_mode(bytes)?,
            hash: bytes.hash()?,
            bytes: bytes.u64()?,
            uncaptured: bytes.u32()?,
        }),
        b"l" => Node::Link(bytes.text()?.into()),
        b"p" => Node::Fifo { mode: bytes.u16()? },
        b"u" => Node::Uncaptured,
        _ => return None,
    })
}
