//! A child process that keeps a file mapped, and writes its first byte on request.
#![allow(unsafe_code)]

use std::{
    env,
    fs::File,
    io::{self, Read, Write},
    path::Path,
    process::{self, Child, Command, Stdio},
};

const FILE: &str = "SANDBAR_TEST_MAP";

pub struct MapWriter(Child);

impl MapWriter {
    pub fn start(file: &Path) -> Self {
        let mut child = Command::new("/proc/self/exe");
        Self(child.env(FILE, file).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    pub fn write(&mut self, byte: u8) {
        self.0.stdin.as_mut().unwrap().write_all(&[byte]).unwrap();
        self.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }

    pub fn end(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

/// The child's side.
pub fn serve_if_asked() {
    let Some(path) = env::var_os(FILE) else { return };
    let file = File::options().read(true).write(true).open(path).unwrap();
    // SAFETY: nothing else writes the file or changes its length while this process lives.
    let mut map = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    for byte in io::stdin().lock().bytes() {
        map[0] = byte.unwrap();
        println!();
    }
    process::exit(0);
}
