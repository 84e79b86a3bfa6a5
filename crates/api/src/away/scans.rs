//! The far side's tree, and its account of what the near side has been told.

use std::{io::Read, sync::Arc};

use parking_lot::Mutex;
use sandbar_core::{Item, Result, Scan, ScanRequest, Tree, TreePath};

use super::{
    checks,
    host::Activity,
    messages::{Ask, Batch, Outbox, PIECE, Report, weight},
};

/// The most bytes of files that go with a scan. No file of more than two pieces does.
const MAX_RIDING: u64 = 4 << 20;

/// What goes with a scan's paths.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum With {
    Bytes,
    Nothing,
}

pub struct Scans {
    pub tree: Box<dyn Tree>,
    /// Counts the scans that found something.
    pub serial: u64,
    activity: Arc<Mutex<Activity>>,
    outbox: Option<Outbox<Report>>,
    /// Whether the near side has asked for a scan since the tree last started over.
    is_followed: bool,
    /// The token that stands for all that has been reported, if there is one.
    token: Option<Vec<u8>>,
}

impl Scans {
    pub fn new(tree: Box<dyn Tree>, activity: Arc<Mutex<Activity>>) -> Self {
        Self { tree, serial: 0, activity, outbox: None, is_followed: false, token: None }
    }

    pub fn report_to(&mut self, outbox: Outbox<Report>) {
        self.tree.watch();
        self.outbox = Some(outbox);
    }

    pub fn answer(&mut self, ask: Ask) -> Result<()> {
        match ask {
            Ask::Save { token, serial } => {
                if serial == self.serial && self.is_followed {
                    self.tree.save(&token, false);
                    self.token = Some(token.into_vec());
                }
                return Ok(());
            }
            Ask::Scan(request) => self.scan(request, With::Nothing)?,
            Ask::Resume | Ask::Reset => {
                self.finish();
                let token = if matches!(ask, Ask::Resume) { self.tree.resume() } else { None };
                if token.is_none() {
                    self.tree.reset();
                }
                (self.serial, self.is_followed) = (0, false);
                self.send(Report::Restarted(token.map(Into::into)))?;
            }
        }
        self.send(Report::Answered)
    }

    /// Scans without being asked, since an action has ended.
    pub fn volunteer(&mut self, with: With) -> Result<()> {
        if self.is_followed { self.scan(ScanRequest::default(), with) } else { Ok(()) }
    }

    pub fn finish(&mut self) {
        if let Some(token) = self.token.take() {
            self.tree.save(&token, true);
        }
    }

    fn scan(&mut self, request: ScanRequest, with: With) -> Result<()> {
        let Activity { begun, open, since } = *self.activity.lock();
        // The near side's time is by another clock.
        let running_since = request.running_since.filter(|_| open > 0).map(|_| since);
        let checked = request.again.iter().chain(&request.reconsider).try_for_each(checks::path);
        let request = ScanRequest { running_since, ..request };
        let Scan { found, caches } = match checked.and_then(|()| self.tree.scan(&request)) {
            Ok(scan) => scan,
            Err(error) => {
                (self.token, self.is_followed) = (None, false);
                return self.send(Report::Failed(error.message));
            }
        };
        // Which caches are wanted depends on what git tracks and ignores.
        let bears_on_git = |path: &TreePath| path.in_git() || path.name() == b".gitignore";
        let lists_caches = !std::mem::replace(&mut self.is_followed, true)
            || found.iter().any(|(path, _)| bears_on_git(path));
        if !(found.is_empty() && caches.is_empty()) {
            (self.serial, self.token) = (self.serial + 1, None);
        }
        let riding = if with == With::Bytes { self.riding(&found) } else { Vec::new() };
        self.send_all(found, Report::Found, |(path, item)| weight(path, item))?;
        self.send_all(riding, Report::Files, |(path, bytes)| weight(path, &None) + bytes.len())?;
        self.send_all(caches, Report::NewCaches, |path| weight(path, &None))?;
        if lists_caches {
            self.send_all(self.tree.caches(), Report::Caches, |path| weight(path, &None))?;
        }
        let quiet_after = (open == 0).then_some(begun);
        self.send(Report::Scanned { serial: self.serial, lists_caches, quiet_after })
    }

    fn riding(&self, found: &[(TreePath, Option<Item>)]) -> Vec<(TreePath, serde_bytes::ByteBuf)> {
        let mut room = MAX_RIDING;
        let read = |(path, item): &(TreePath, Option<Item>)| {
            let Some(Item::File { size: size @ 1.., .. }) = *item else { return None };
            room = room.checked_sub(size).filter(|_| size <= 2 * PIECE as u64)?;
            let mut bytes = Vec::with_capacity(size as usize);
            self.tree.open(path).ok()??.take(size).read_to_end(&mut bytes).ok()?;
            Some((path.clone(), bytes.into()))
        };
        found.iter().filter_map(read).collect()
    }

    fn send_all<T>(
        &self,
        things: Vec<T>,
        report: fn(Vec<T>) -> Report,
        weight: fn(&T) -> usize,
    ) -> Result<()> {
        let mut batch = Batch::new(|things| self.send(report(things)));
        for thing in things {
            let weight = weight(&thing);
            batch.push(thing, weight)?;
        }
        batch.flush()
    }

    fn send(&self, report: Report) -> Result<()> {
        self.outbox.as_ref().map_or(Ok(()), |outbox| outbox.send(report))
    }
}
