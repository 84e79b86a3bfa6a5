//! Why a file cannot be used, in the words that the C library would have.

use std::io::{self, ErrorKind};

#[derive(Clone, Copy)]
pub enum Fault {
    Missing,
    Exists,
    NotDirectory,
    IsDirectory,
    NotEmpty,
    Denied,
    ReadOnly,
    Loop,
    TooLong,
    Busy,
    Invalid,
    NoSpace,
    TooLarge,
    NotRegular,
    Ended,
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        let (kind, words) = match fault {
            Fault::Missing => (ErrorKind::NotFound, "No such file or directory"),
            Fault::Exists => (ErrorKind::AlreadyExists, "File exists"),
            Fault::NotDirectory => (ErrorKind::NotADirectory, "Not a directory"),
            Fault::IsDirectory => (ErrorKind::IsADirectory, "Is a directory"),
            Fault::NotEmpty => (ErrorKind::DirectoryNotEmpty, "Directory not empty"),
            Fault::Denied => (ErrorKind::PermissionDenied, "Permission denied"),
            Fault::ReadOnly => (ErrorKind::ReadOnlyFilesystem, "Read-only file system"),
            Fault::Loop => (ErrorKind::Other, "Too many levels of symbolic links"),
            Fault::TooLong => (ErrorKind::InvalidFilename, "File name too long"),
            Fault::Busy => (ErrorKind::ResourceBusy, "Device or resource busy"),
            Fault::Invalid => (ErrorKind::InvalidInput, "Invalid argument"),
            Fault::NoSpace => (ErrorKind::StorageFull, "No space left on device"),
            Fault::TooLarge => (ErrorKind::OutOfMemory, "Cannot allocate memory"),
            Fault::NotRegular => (ErrorKind::Other, "Not a regular file"),
            Fault::Ended => (ErrorKind::Other, "Operation canceled"),
        };
        Self::new(kind, words)
    }
}
