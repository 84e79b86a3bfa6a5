//! A copy's last state, for a driver to read as it needs it.

use std::{fmt, io::Write, sync::Arc};

use sandbar_core::{ErrorKind, Item, Result, Stored, TreePath};

use crate::{
    Store, Timeline,
    state::{Directory, Mode},
    store::{Archive, Objects},
};

/// It holds the store's files open, so it takes no lock, and gc cannot take anything from it.
struct Frozen {
    objects: Objects,
    state: Directory,
    token: Vec<u8>,
}

impl Timeline {
    /// The state after the last entry.
    pub fn freeze(&self) -> Result<Arc<dyn Stored>> {
        self.with(|recorder| {
            recorder.archive.origin()?;
            let state = recorder.head().unwrap_or(Directory::NOTHING);
            let (objects, token) = (recorder.archive.objects.reader(), recorder.token_for(state));
            Ok(Arc::new(Frozen { objects, state, token }) as _)
        })
    }
}

impl Store {
    /// An empty directory, as a state.
    pub fn empty_state(&self) -> Result<Arc<dyn Stored>> {
        let objects = Archive::new(self, "none")?.objects.reader();
        Ok(Arc::new(Frozen {
            objects,
            state: Directory::empty(Mode::DIRECTORY),
            token: Vec::new(),
        }))
    }
}

impl Stored for Frozen {
    fn token(&self) -> Vec<u8> {
        self.token.clone()
    }

    fn item(&self, path: &TreePath) -> Result<Option<Item>> {
        Ok(self.state.get(&self.objects, path)?.map(|node| node.to_item()))
    }

    fn list(&self, directory: &TreePath) -> Result<Vec<(TreePath, Item)>> {
        let held = self.state.list(&self.objects, directory)?;
        Ok(held.into_iter().map(|(path, node)| (path, node.to_item())).collect())
    }

    fn read(&self, file: &TreePath, to: &mut dyn Write) -> Result<()> {
        let found = self.state.get(&self.objects, file)?.and_then(|node| node.as_file());
        let missing = || ErrorKind::NotFound.error(format!("the checkpoint has no file {file}"));
        found.ok_or_else(missing)?.write_to(&self.objects, to)
    }
}

impl fmt::Debug for Frozen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.state.hash)
    }
}
