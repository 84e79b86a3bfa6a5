//! What becomes of a command whose reader goes before it has ended.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};
use sandbar::{ActionId, Exit, Output, OutputStream, Result};
use tokio::{runtime::Handle, sync::OwnedSemaphorePermit, time::timeout};

use crate::table::InUse;

/// How long a command waits for a reader that has gone to come back.
const PATIENCE: Duration = Duration::from_secs(60);

/// Holds a command's turn until the last of its processes has gone, whoever reads its output.
pub fn counted(
    sandbox: &InUse,
    id: &ActionId,
    output: OutputStream,
    turn: OwnedSemaphorePermit,
) -> OutputStream {
    let (sandbox, id) = (sandbox.clone(), id.clone());
    on_parting(output, async move |output| {
        drop(output);
        drop((sandbox.wait(&id).await, turn));
    })
}

/// A command ends when its last reader goes. This output, if it is dropped early, stays for a while.
pub fn patient(sandbox: &InUse, id: &ActionId, output: OutputStream) -> OutputStream {
    let (sandbox, id) = (sandbox.clone(), id.clone());
    on_parting(output, async move |_output| {
        let processes = sandbox.processes().await.unwrap_or_default();
        if processes.iter().any(|it| it.id == id && !it.detached && it.ending.is_none()) {
            drop(timeout(PATIENCE, sandbox.wait(&id)).await);
        }
    })
}

/// Runs `then` if the output is dropped while the command may still have a process.
fn on_parting<F>(
    output: OutputStream,
    then: impl FnOnce(OutputStream) -> F + Send + 'static,
) -> OutputStream
where
    F: Future<Output = ()> + Send + 'static,
{
    Parting(Some((output, Box::new(|output| then(output).boxed())))).boxed()
}

type Then = Box<dyn FnOnce(OutputStream) -> BoxFuture<'static, ()> + Send>;

struct Parting(Option<(OutputStream, Then)>);

impl Stream for Parting {
    type Item = Result<Output>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some((output, _)) = &mut self.0 else { return Poll::Ready(None) };
        let piece = ready!(output.poll_next_unpin(context));
        if matches!(piece, Some(Ok(Output::Exit(Exit { lingers: false, .. })))) {
            self.0 = None;
        }
        Poll::Ready(piece)
    }
}

impl Drop for Parting {
    fn drop(&mut self) {
        if let Some(((output, then), runtime)) = self.0.take().zip(Handle::try_current().ok()) {
            runtime.spawn(then(output));
        }
    }
}
