//! A sandbox with something done around each of its actions, and all else passed through.

use std::{net::SocketAddr, path::Path, sync::Arc};

use async_trait::async_trait;
use futures::future::BoxFuture;
use sandbar_core::{
    Action, ActionId, ByteStream, Command, Control, Hits, OutputStream, Process, Result, Sandbox,
    Search, Written,
};

/// What is done around each action.
#[async_trait]
pub trait Around: Send + Sync {
    /// Starts a command in `inner`.
    async fn spawn(
        &self,
        inner: &Arc<dyn Sandbox>,
        action: &Action,
        command: &Command,
    ) -> Result<OutputStream>;

    /// Sees a write to files through.
    async fn edit(&self, write: BoxFuture<'_, Result<Written>>) -> Result<Written> {
        write.await
    }

    /// Whether the list of processes has this one.
    fn lists(&self, _: &Process) -> bool {
        true
    }
}

/// Puts `around` around the actions of `inner`.
pub fn wrap(inner: Arc<dyn Sandbox>, around: impl Around + 'static) -> Arc<dyn Sandbox> {
    Arc::new(Wrapped { inner, around: Box::new(around) })
}

struct Wrapped {
    inner: Arc<dyn Sandbox>,
    around: Box<dyn Around>,
}

#[async_trait]
impl Sandbox for Wrapped {
    async fn spawn(&self, action: &Action, command: &Command) -> Result<OutputStream> {
        self.around.spawn(&self.inner, action, command).await
    }

    async fn attach(&self, id: &ActionId, offset: u64, follow: bool) -> Result<OutputStream> {
        self.inner.attach(id, offset, follow).await
    }

    async fn input(&self, id: &ActionId, bytes: ByteStream) -> Result<()> {
        self.inner.input(id, bytes).await
    }

    async fn control(&self, id: &ActionId, control: Control) -> Result<()> {
        self.inner.control(id, control).await
    }

    async fn wait(&self, id: &ActionId) -> Result<Process> {
        self.inner.wait(id).await
    }

    async fn processes(&self) -> Result<Vec<Process>> {
        let mut processes = self.inner.processes().await?;
        processes.retain(|process| self.around.lists(process));
        Ok(processes)
    }

    async fn read(&self, path: &Path) -> Result<ByteStream> {
        self.inner.read(path).await
    }

    async fn search(&self, search: &Search) -> Result<Hits> {
        self.inner.search(search).await
    }

    async fn write(&self, action: &Action, path: &Path, content: ByteStream) -> Result<Written> {
        self.around.edit(self.inner.write(action, path, content)).await
    }

    async fn pack(&self, path: &Path) -> Result<ByteStream> {
        self.inner.pack(path).await
    }

    async fn unpack(&self, action: &Action, path: &Path, archive: ByteStream) -> Result<Written> {
        self.around.edit(self.inner.unpack(action, path, archive)).await
    }

    async fn connect(&self, port: u16, bytes: ByteStream) -> Result<ByteStream> {
        self.inner.connect(port, bytes).await
    }

    async fn listen(&self, address: SocketAddr) -> Result<()> {
        self.inner.listen(address).await
    }

    async fn accept(&self, address: SocketAddr, bytes: ByteStream) -> Result<ByteStream> {
        self.inner.accept(address, bytes).await
    }
}
