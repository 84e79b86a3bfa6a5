//! One directory's names and what is known of each, in two flat buffers.
//!
//! A large tree's listings stay in a keeper's memory, and every one-off command loads them.

use crate::stat_cache::Stamp;

/// A stamp, where the name starts (4 bytes) and its length (2), and a kind.
const ROW: usize = 15;

/// How a scan dealt with a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It was reported, and is not to be entered.
    Leaf,
    /// It was reported and entered.
    Directory,
    /// It is a build cache.
    Cache,
    /// It is a socket or a device, or the user's patterns name it.
    Skipped,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Known {
    pub kind: Kind,
    pub stamp: Stamp,
}

/// A name, and what is now known of it if it still exists.
pub type Update = (Box<[u8]>, Option<Known>);

pub struct Listing {
    /// While the directory has this stamp, it has these names.
    pub stamp: Stamp,
    /// In the order of the names.
    rows: Vec<[u8; ROW]>,
    names: Vec<u8>,
}

impl Listing {
    pub const EMPTY: Self = Self { stamp: Stamp::UNSURE, rows: Vec::new(), names: Vec::new() };

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Known)> {
        self.rows.iter().map(|row| self.decode(row))
    }

    pub fn get(&self, name: &[u8]) -> Option<Known> {
        self.position(name).map(|at| self.decode(&self.rows[at]).1)
    }

    pub fn update(&mut self, mut updates: Vec<Update>) {
        updates.retain(|(name, known)| {
            let Some((at, known)) = self.position(name).zip(*known) else { return true };
            self.rows[at][..8].copy_from_slice(&known.stamp.0);
            self.rows[at][ROW - 1] = known.kind as u8;
            false
        });
        if updates.is_empty() {
            return;
        }
        updates.sort_by(|a, b| a.0.cmp(&b.0));
        let old = std::mem::replace(self, Self { stamp: self.stamp, ..Self::EMPTY });
        let mut old = old.iter().peekable();
        for (name, known) in &updates {
            while let Some((other, known)) = old.next_if(|(other, _)| *other < &**name) {
                self.push(other, known);
            }
            old.next_if(|(other, _)| *other == &**name);
            known.iter().for_each(|known| self.push(name, *known));
        }
        old.for_each(|(name, known)| self.push(name, known));
        self.rows.shrink_to_fit();
        self.names.shrink_to_fit();
    }

    pub fn to_parts(&self) -> (Stamp, &[u8], &[u8]) {
        (self.stamp, self.rows.as_flattened(), &self.names)
    }

    pub fn from_parts((stamp, rows, names): (Stamp, &[u8], &[u8])) -> Self {
        Self { stamp, rows: rows.as_chunks().0.to_vec(), names: names.to_vec() }
    }

    fn push(&mut self, name: &[u8], known: Known) {
        let mut row = [known.kind as u8; ROW];
        row[..8].copy_from_slice(&known.stamp.0);
        row[8..12].copy_from_slice(&(self.names.len() as u32).to_le_bytes());
        row[12..14].copy_from_slice(&(name.len() as u16).to_le_bytes());
        self.rows.push(row);
        self.names.extend(name);
    }

    fn decode(&self, row: &[u8; ROW]) -> (&[u8], Known) {
        let [stamp @ .., a, b, c, d, low, high, kind] = *row;
        let (start, length) = (u32::from_le_bytes([a, b, c, d]), u16::from_le_bytes([low, high]));
        let kind = [Kind::Leaf, Kind::Directory, Kind::Cache, Kind::Skipped][usize::from(kind)];
        (&self.names[start as usize..][..length.into()], Known { kind, stamp: Stamp(stamp) })
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        self.rows.binary_search_by(|row| self.decode(row).0.cmp(name)).ok()
    }
}
