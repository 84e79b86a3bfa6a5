//! Keeps a command's stdin open from one request to the next.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use sandbar::{ActionId, Sandbox};
use tokio::sync::mpsc;

/// How many pieces may wait for the command to read them.
const WAITING: usize = 4;

/// The commands of one sandbox whose stdin is open.
#[derive(Clone, Default)]
pub struct Stdins(Arc<Mutex<HashMap<ActionId, mpsc::Sender<Bytes>>>>);

impl Stdins {
    /// Feeds a command `first`. For a command that has been fed before, this does nothing.
    pub fn open(&self, sandbox: Arc<dyn Sandbox>, id: &ActionId, first: Bytes, stays_open: bool) {
        let (sender, mut rest) = mpsc::channel(WAITING);
        let mut open = self.0.lock();
        if open.contains_key(id) {
            return;
        }
        open.extend(stays_open.then(|| (id.clone(), sender)));
        let first = stream::iter((!first.is_empty()).then_some(first));
        let bytes = first.chain(stream::poll_fn(move |context| rest.poll_recv(context)));
        let (this, id) = (self.clone(), id.clone());
        tokio::spawn(async move {
            // It returns when the command has ended, if not before.
            drop(sandbox.input(&id, bytes.map(Ok).boxed()).await);
            this.close(&id);
        });
    }

    pub fn get(&self, id: &ActionId) -> Option<mpsc::Sender<Bytes>> {
        self.0.lock().get(id).cloned()
    }

    /// The command reads the end once it has read all that was sent.
    pub fn close(&self, id: &ActionId) {
        self.0.lock().remove(id);
    }
}
