//! Git's patch for a binary file: the ids of both sides, then the new one deflated, in base 85.

use std::io::{self, Write};

use gix_hash::{Kind, ObjectId};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// How a line says that it holds 1 to 52 bytes.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub fn write(out: &mut Vec<u8>, old: Option<&[u8]>, new: Option<&[u8]>) -> io::Result<()> {
    writeln!(out, "index {}..{}\nGIT binary patch", blob_id(old)?, blob_id(new)?)?;
    // The second half lets `git apply -R` go back.
    for bytes in [new, old].map(Option::unwrap_or_default) {
        writeln!(out, "literal {}", bytes.len())?;
        for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(LENGTHS.len()) {
            out.push(LENGTHS[line.len() - 1]);
            for group in line.chunks(4) {
                let number =
                    u32::from_be_bytes(std::array::from_fn(|at| *group.get(at).unwrap_or(&0)));
                out.extend(
                    (0..5).rev().map(|place| DIGITS[(number / 85_u32.pow(place) % 85) as usize]),
                );
            }
            out.push(b'\n');
        }
        out.push(b'\n');
    }
    Ok(())
}

fn blob_id(bytes: Option<&[u8]>) -> io::Result<ObjectId> {
    let Some(bytes) = bytes else { return Ok(Kind::Sha1.null()) };
    let mut hasher = gix_hash::hasher(Kind::Sha1);
    hasher.update(format!("blob {}\0", bytes.len()).as_bytes());
    hasher.update(bytes);
    hasher.try_finalize().map_err(|error| io::Error::other(error.to_string()))
}
