//! Which paths have changed, so that a scan costs only as much as has changed since the last.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use sandbar_core::TreePath;

use crate::quota::Charge;

/// What remembering a path costs, besides its bytes.
const PATH_COST: u64 = 160;

/// Changes are numbered from 1. Only the last to each path is kept.
pub struct Journal {
    pub count: u64,
    by_number: BTreeMap<u64, TreePath>,
    by_path: HashMap<TreePath, Mark>,
    charge: Charge,
}

struct Mark {
    changed: u64,
    /// The last change that took away whatever was below the path.
    replaced: u64,
    time: Timestamp,
}

impl Journal {
    pub fn new(charge: Charge) -> Self {
        Self { count: 0, by_number: BTreeMap::new(), by_path: HashMap::new(), charge }
    }

    pub fn note(&mut self, path: &TreePath, replaced: bool) {
        self.count += 1;
        let earlier = self.by_path.get(path).map(|mark| (mark.changed, mark.replaced));
        match earlier {
            Some((changed, _)) => drop(self.by_number.remove(&changed)),
            None => self.charge.force(PATH_COST + 2 * path.as_bytes().len() as u64),
        }
        let replaced = if replaced { self.count } else { earlier.unwrap_or_default().1 };
        let mark = Mark { changed: self.count, replaced, time: Timestamp::now() };
        self.by_path.insert(path.clone(), mark);
        self.by_number.insert(self.count, path.clone());
    }

    /// The paths changed after this number, and whether each was replaced with all below it.
    pub fn since(&self, number: u64) -> BTreeMap<TreePath, bool> {
        let later = self.by_number.range(number + 1..).map(|(_, path)| path);
        later.map(|path| (path.clone(), self.by_path[path].replaced > number)).collect()
    }

    /// Whether what is at a path may differ from what was there after the change of this number.
    pub fn has_changed(&self, path: &TreePath, number: u64) -> bool {
        let replaced = |above| self.by_path.get(&above).is_some_and(|it| it.replaced > number);
        self.count > number
            && (self.by_path.get(path).is_some_and(|it| it.changed > number)
                || path.ancestors().any(replaced))
    }

    pub fn time(&self, path: &TreePath) -> Option<Timestamp> {
        self.by_path.get(path).map(|mark| mark.time)
    }
}
