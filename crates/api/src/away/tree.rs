//! The near side's [`Tree`].

use std::{collections::BTreeSet, io::Read, sync::Arc};

use jiff::Timestamp;
use sandbar_core::{Applied, Content, Edit, Result, Scan, ScanRequest, Tree, TreePath};

use super::{
    Near, checks,
    download::Downloads,
    messages::{Ask, Report, weight},
    upload,
};

pub struct FarTree {
    near: Arc<Near>,
    /// That of the last scan whose reports were handed on.
    serial: u64,
    caches: BTreeSet<TreePath>,
    /// The token and the serial that the far side was last given.
    saved: Option<(Vec<u8>, u64)>,
    /// What has been reported since the last checkpoint, and its weight.
    downloads: Downloads,
    listed: u64,
}

impl FarTree {
    pub(super) fn new(near: Arc<Near>) -> Self {
        let downloads = Downloads::default();
        Self { near, serial: 0, caches: BTreeSet::new(), saved: None, downloads, listed: 0 }
    }

    /// If this fails, so does the next scan.
    fn restart(&mut self, ask: Ask) -> Option<Vec<u8>> {
        *self = Self::new(self.near.clone());
        self.near.reports.restart(ask).ok()?
    }

    /// A token names a state in the store, so one that the far side made up must not pass.
    fn seal(&self, token: &[u8]) -> blake3::Hash {
        let key = blake3::derive_key("sandbar tree token", self.near.terms.secret.as_bytes());
        blake3::keyed_hash(&key, token)
    }
}

impl Tree for FarTree {
    fn resume(&mut self) -> Option<Vec<u8>> {
        let sealed = self.restart(Ask::Resume)?;
        let sound = sealed.split_last_chunk::<32>().filter(|(it, seal)| self.seal(it) == **seal);
        if sound.is_none() {
            self.reset();
        }
        sound.map(|(token, _)| token.to_vec())
    }

    fn reset(&mut self) {
        self.restart(Ask::Reset);
    }

    fn scan(&mut self, request: &ScanRequest) -> Result<Scan> {
        let (mut scan, mut caches) = (Scan::default(), BTreeSet::new());
        for report in self.near.reports.scan(request, self.near.terms.is_shared)? {
            match report {
                Report::Found(mut found) => {
                    for (path, item) in &found {
                        if self.downloads.expect(path, item) {
                            self.listed += weight(path, item) as u64;
                        }
                    }
                    scan.found.append(&mut found);
                }
                Report::NewCaches(new) => {
                    self.listed += new.iter().map(|it| weight(it, &None) as u64).sum::<u64>();
                    scan.caches.extend(new);
                }
                Report::Caches(some) => caches.extend(some),
                Report::Files(files) => {
                    files.into_iter().for_each(|(path, bytes)| self.downloads.hold(&path, bytes));
                }
                Report::Scanned { serial, lists_caches, .. } => {
                    self.serial = serial;
                    if lists_caches {
                        self.caches = std::mem::take(&mut caches);
                    }
                }
                Report::Restarted(_) | Report::Failed(_) | Report::Answered => {}
            }
        }
        if self.listed > checks::MAX_LISTED { Err(checks::too_many_paths()) } else { Ok(scan) }
    }

    /// It does not wait: the far side keeps the token until the link ends, however that comes.
    fn save(&mut self, token: &[u8], _: bool) {
        (self.downloads, self.listed) = Default::default();
        if self.saved.as_ref().is_none_or(|saved| saved.0 != token || saved.1 != self.serial) {
            self.near.reports.save([token, self.seal(token).as_bytes()].concat(), self.serial);
            self.saved = Some((token.to_vec(), self.serial));
        }
    }

    /// The far side always watches.
    fn watch(&mut self) {}

    fn caches(&self) -> Vec<TreePath> {
        self.caches.iter().cloned().collect()
    }

    /// A cache stays on the far side, where the user's git never goes.
    fn hides_repository(&self, _: &TreePath) -> bool {
        false
    }

    fn open(&self, path: &TreePath) -> Result<Option<Box<dyn Read + '_>>> {
        self.downloads.open(&self.near, path)
    }

    /// Another machine's clock says nothing about this one's.
    fn changed_at(&self, _: &TreePath) -> Option<Timestamp> {
        None
    }

    fn apply(&mut self, edits: &[Edit], content: &dyn Content, scratch: &str) -> Result<Applied> {
        upload::apply(&self.near, edits, content, scratch, self.serial)
    }
}
