//! Looks for damage, and mends nothing.

use std::fs;

use rayon::prelude::*;
use sandbar_core::{ErrorKind, OsText, Result, text::count};
use serde::Serialize;

use super::{Archive, Marker, Store};

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CheckReport {
    /// How many timelines the store holds.
    pub timelines: u64,
    /// How many entries those have.
    pub entries: u64,
    /// How many objects it holds.
    pub objects: u64,
    /// Its size.
    pub bytes: u64,
    /// What is wrong. The store is sound if this is empty.
    pub problems: Vec<String>,
}

impl Store {
    /// Checks that all that each entry needs is there, and with `read_data` that every byte is
    /// what was written. The next [`gc`](Self::gc) drops the damaged objects that this finds.
    pub fn check(&self, read_data: bool) -> Result<CheckReport> {
        let _no_gc = self.lock_gc()?;
        let mut report = CheckReport { bytes: self.size()?, ..CheckReport::default() };
        let (packs, unreadable) = self.packs()?;
        report.problems.extend(unreadable.into_iter().map(|error| error.message));
        let objects = self.packed_objects()?;
        let mut damaged = String::new();
        for pack in &packs {
            let rows = pack.rows();
            report.objects += rows.len() as u64;
            let is_bad =
                |(hash, span): &&_| read_data && objects.get_from(pack, hash, *span).is_err();
            let bad = rows.par_iter().filter(is_bad).count() as u64;
            if bad > 0 {
                let shown = OsText::from(&pack.path);
                report.problems.push(format!("{shown} has {}", count(bad, "damaged object")));
                damaged += &format!("{}\n", pack.path.file_name().unwrap_or_default().display());
            }
        }
        if !damaged.is_empty() {
            let _ = fs::write(self.path("damaged"), damaged);
        }
        for name in self.timelines()? {
            match self.check_timeline(&name, &mut report) {
                Err(error) if error.kind == ErrorKind::Corrupt => {
                    report.problems.push(error.message)
                }
                checked => checked?,
            }
        }
        Ok(report)
    }

    fn check_timeline(&self, name: &str, report: &mut CheckReport) -> Result<()> {
        let mut archive = Archive::new(self, name)?;
        archive.with_lock(Archive::refresh)?;
        report.timelines += u64::from(archive.ledger().head().is_some());
        report.objects += archive.objects.loose.spans.len() as u64;
        report.entries += archive.entries().flatten().count() as u64;
        let mut marker = Marker::default();
        marker.mark_timeline(&archive)?;
        if marker.missed() > 0 {
            let missed = count(marker.missed() as u64, "missing or damaged object");
            report.problems.push(format!("the timeline {name} needs {missed}"));
        }
        Ok(())
    }
}
