//! The guest as a set of files that runs in any image: itself, and its loader and libraries.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use bollard::{Docker, query_parameters::UploadToContainerOptions};
use elf::{ElfStream, abi::PT_INTERP, endian::AnyEndian};
use sandbar_core::{Context, ErrorKind, OsText, Result};

use crate::engine::Answer;

const GUEST: &str = "guest";
const LOADER: &str = "loader";

/// The files to put into one directory of a container.
pub(crate) struct GuestProgram {
    /// Each one's name there, and its path on the host.
    pub files: Vec<(String, PathBuf)>,
}

impl GuestProgram {
    /// Asks the guest's loader, if it has one, what it needs.
    pub async fn find(guest: &Path) -> Result<Self> {
        let find = async {
            let mut files = vec![(GUEST.to_owned(), std::path::absolute(guest)?)];
            if let Some(loader) = loader_of(guest)? {
                let mut list = tokio::process::Command::new(&loader);
                let listed = list.arg("--list").arg(guest).output().await?;
                if !listed.status.success() {
                    return Err(io::Error::other(OsText::from(&loader).to_string() + " failed"));
                }
                files.push((LOADER.to_owned(), loader));
                files.extend(libraries(&String::from_utf8_lossy(&listed.stdout)));
            }
            Ok(Self { files })
        };
        find.await
            .context(|| format!("cannot bring {} into the container", OsText::from(guest)))
            .map_err(|error| error.with_kind(ErrorKind::Sandbox))
    }

    /// Begins an archive with its files in `directory`.
    pub fn pack(&self, directory: &str) -> io::Result<tar::Builder<Vec<u8>>> {
        let mut archive = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        for (name, source) in &self.files {
            let file = File::open(source)?;
            header.set_size(file.metadata()?.len());
            archive.append_data(&mut header, format!(".{directory}/{name}"), file)?;
        }
        Ok(archive)
    }

    /// The words that start it in a role, once its files are in `directory`.
    pub fn command(&self, directory: &str, role: &[&str]) -> Vec<String> {
        let mut words = Vec::new();
        if self.files.len() > 1 {
            let loader = format!("{directory}/{LOADER}");
            words.extend([loader, "--library-path".to_owned(), directory.to_owned()]);
        }
        words.push(format!("{directory}/{GUEST}"));
        words.extend(role.iter().map(|&word| word.to_owned()));
        words
    }
}

/// Unpacks an archive with the guest at a container's root.
pub(crate) async fn upload(docker: &Docker, container: &str, archive: Vec<u8>) -> Result<()> {
    let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
    let archive = bollard::body_full(archive.into());
    let uploaded = docker.upload_to_container(container, Some(options), archive).await;
    uploaded.or_cannot("copy the guest into the container")
}

fn loader_of(program: &Path) -> io::Result<Option<PathBuf>> {
    let file = File::open(program)?;
    let elf = ElfStream::<AnyEndian, _>::open_stream(&file).map_err(io::Error::other)?;
    let Some(segment) = elf.segments().iter().find(|segment| segment.p_type == PT_INTERP) else {
        return Ok(None);
    };
    let mut name = vec![0; segment.p_filesz.min(4096) as usize];
    file.read_exact_at(&mut name, segment.p_offset)?;
    Ok(Some(String::from_utf8_lossy(&name).trim_end_matches('\0').into()))
}

/// Reads lines such as `libc.so.6 => /lib/libc.so.6 (0x7f00)`.
fn libraries(listing: &str) -> impl Iterator<Item = (String, PathBuf)> {
    listing.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once(" => ")?;
        let (path, _) = rest.rsplit_once(" (")?;
        (!name.contains('/')).then(|| (name.to_owned(), path.into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_files_run_from_another_directory() {
        let program = GuestProgram::find(Path::new("/bin/echo")).await.unwrap();
        let directory = tempfile::tempdir().unwrap();
        for (name, source) in &program.files {
            std::os::unix::fs::symlink(source, directory.path().join(name)).unwrap();
        }
        let words = program.command(directory.path().to_str().unwrap(), &["__guest"]);
        let output = std::process::Command::new(&words[0]).args(&words[1..]).output().unwrap();
        assert_eq!(output.stdout, b"__guest\n");
    }

    #[test]
    fn the_listing_gives_libraries_but_not_the_loader() {
        let listing = "\tlinux-vdso.so.1 (0x7f)\n\tlibc.so.6 => /my (old) lib/libc.so.6 (0x7e)\n\
                       \t/lib64/ld.so => /usr/lib64/ld.so (0x7d)\n";
        let found: Vec<_> = libraries(listing).collect();
        assert_eq!(found, [("libc.so.6".to_owned(), "/my (old) lib/libc.so.6".into())]);
    }
}
