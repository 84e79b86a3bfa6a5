//! Writes a new file with holes where its bytes are zero.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
};

/// Shorter runs of zeros are written out.
const HOLE: usize = 32 << 10;

pub struct SparseWriter<'a> {
    file: &'a File,
    length: u64,
    ends_in_hole: bool,
}

impl<'a> SparseWriter<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, length: 0, ends_in_hole: false }
    }
}

impl Write for SparseWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static ZEROS: [u8; HOLE] = [0; HOLE];
        let is_hole = |block: &[u8]| block == ZEROS;
        self.ends_in_hole = bytes.get(..HOLE).is_some_and(is_hole);
        let run = bytes.chunks(HOLE).take_while(|block| is_hole(block) == self.ends_in_hole);
        let length = run.map(<[u8]>::len).sum();
        if !self.ends_in_hole {
            self.file.write_all_at(&bytes[..length], self.length)?;
        }
        self.length += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.ends_in_hole { self.file.set_len(self.length) } else { Ok(()) }
    }
}
