//! What the last scan saw of each name, in memory and in a file. Losing the file costs only time.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use jiff::{SignedDuration, Timestamp};
use rustix::fs::Stat;
use sandbar_core::TreePath;
use serde::{Deserialize, Serialize, Serializer};

use crate::listing::{Kind, Known, Listing};

/// File times come from a clock that moves in ticks of up to 10 ms.
const TICK: SignedDuration = SignedDuration::from_millis(25);
/// The same, on a file system that keeps whole seconds, or even ones.
const COARSE_TICK: SignedDuration = SignedDuration::from_secs(3);

/// A digest of a file's status, which changes whenever the file does.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(pub [u8; 8]);

impl Stamp {
    /// Stands for a file that could change without its status showing it.
    pub const UNSURE: Self = Self([0; 8]);

    /// The stamp of a status that was taken after `scan_start`.
    pub fn of(stat: &Stat, scan_start: Timestamp) -> Self {
        let tick = if stat.st_ctime_nsec == 0 { COARSE_TICK } else { TICK };
        let changed = SignedDuration::new(stat.st_ctime, stat.st_ctime_nsec as i32);
        if changed.saturating_add(tick) >= scan_start.as_duration() {
            return Self::UNSURE;
        }
        Self::mix(&[
            stat.st_ino,
            stat.st_mode.into(),
            stat.st_size as u64,
            stat.st_mtime as u64,
            stat.st_mtime_nsec,
            stat.st_ctime as u64,
            stat.st_ctime_nsec,
        ])
    }

    /// The stamp of a directory as an entry of its parent, which leaves out what it holds.
    pub fn of_directory(stat: &Stat) -> Self {
        Self::mix(&[stat.st_ino, stat.st_mode.into(), stat.st_uid.into(), stat.st_gid.into()])
    }

    /// Whether a file with this stamp is sure to be as it was when it had the other.
    pub fn vouches_for(self, other: Self) -> bool {
        self == other && self != Self::UNSURE
    }

    fn mix(fields: &[u64]) -> Self {
        let mut hasher = std::hash::DefaultHasher::new();
        fields.iter().for_each(|&field| std::hash::Hasher::write_u64(&mut hasher, field));
        Self(std::hash::Hasher::finish(&hasher).to_le_bytes())
    }
}

/// The file's contents. Slices are written and read whole, which vectors would not be.
#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    token: &'a [u8],
    root_modes: HashMap<TreePath, u32>,
    #[serde(borrow)]
    listings: Vec<(TreePath, Stamp, Slice<'a>, Slice<'a>)>,
}

#[derive(Deserialize)]
struct Slice<'a>(&'a [u8]);

impl Serialize for Slice<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.0)
    }
}

#[derive(Default)]
pub struct StatCache {
    pub listings: HashMap<TreePath, Listing>,
    /// The mode of each root that exists.
    pub root_modes: HashMap<TreePath, u32>,
}

impl StatCache {
    pub fn get(&self, path: &TreePath) -> Option<Known> {
        self.listings.get(&path.parent()?)?.get(path.name())
    }

    /// Drops the listings of a directory and of all below it.
    pub fn remove(&mut self, directory: TreePath) {
        let mut gone = vec![directory];
        while let Some(path) = gone.pop() {
            let Some(listing) = self.listings.remove(&path) else { continue };
            let below = listing.iter().filter(|(_, known)| known.kind == Kind::Directory);
            gone.extend(below.map(|(name, _)| path.join(name)));
        }
    }

    /// Reads a cache and its token, if the file is whole and was saved under the same `rules`.
    pub fn load(file: &Path, rules: &[u8; 32]) -> Option<(Self, Vec<u8>)> {
        let bytes = fs::read(file).ok()?;
        let (body, checksum) = bytes.split_last_chunk::<32>()?;
        let body = (blake3::keyed_hash(rules, body) == *checksum).then_some(body)?;
        let Saved { token, root_modes, listings } = postcard::from_bytes(body).ok()?;
        let listings = listings.into_iter().map(|(path, stamp, rows, names)| {
            (path, Listing::from_parts((stamp, rows.0, names.0)))
        });
        Some((Self { listings: listings.collect(), root_modes }, token.to_vec()))
    }

    pub fn save(&self, file: &Path, rules: &[u8; 32], token: &[u8]) -> io::Result<()> {
        let listings = self.listings.iter().map(|(path, listing)| {
            let (stamp, rows, names) = listing.to_parts();
            (path.clone(), stamp, Slice(rows), Slice(names))
        });
        let saved =
            Saved { token, root_modes: self.root_modes.clone(), listings: listings.collect() };
        let mut bytes = postcard::to_stdvec(&saved).map_err(io::Error::other)?;
        let checksum = blake3::keyed_hash(rules, &bytes);
        bytes.extend(checksum.as_bytes());
        // In place: ext4 writes a file out at once if it replaces another, or was cut to nothing.
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(file)?;
        file.write_all_at(&bytes, 0)?;
        file.set_len(bytes.len() as u64)
    }
}
