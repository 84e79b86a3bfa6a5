//! The threads that interpreters run on, so that none can hold up the caller's runtime.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak, mpsc},
    thread,
};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::{
    depth::{self, STACK},
    job::Job,
};

const MAX_IDLE: usize = 2;

#[derive(Default)]
pub struct Workers {
    /// A worker ends when its sender is dropped.
    idle: Mutex<Vec<mpsc::Sender<Job>>>,
}

impl Workers {
    pub fn run(self: &Arc<Self>, job: Job) {
        let idle = self.idle.lock().pop();
        let job = match idle {
            Some(worker) => worker.send(job).err().map(|refused| refused.0),
            None => Some(job),
        };
        let Some(job) = job else { return };
        let (screen, workers) = (job.screen.clone(), Arc::downgrade(self));
        let builder = thread::Builder::new().name("sandbar-shell".into()).stack_size(STACK);
        if let Err(error) = builder.spawn(move || work(job, &workers)) {
            screen.fail(&format!("cannot start a thread for the command: {error}"));
        }
    }
}

fn work(mut job: Job, workers: &Weak<Workers>) {
    depth::start_here();
    let runtime = match runtime() {
        Ok(runtime) => runtime,
        Err(error) => return job.screen.fail(&format!("cannot start the interpreter: {error}")),
    };
    loop {
        let screen = job.screen.clone();
        let Ok(ending) = catch_unwind(AssertUnwindSafe(|| runtime.block_on(job.run()))) else {
            return screen.fail("the interpreter failed on this command");
        };
        // It is idle before the command is seen to end, so that the next one finds it.
        let (sender, next) = mpsc::channel();
        if let Some(workers) = workers.upgrade() {
            let mut idle = workers.idle.lock();
            let has_room = idle.len() < MAX_IDLE;
            idle.extend(has_room.then_some(sender));
        } else {
            drop(sender);
        }
        screen.finish(ending, false);
        drop(screen);
        let Ok(next) = next.recv() else { return };
        job = next;
    }
}

fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_time().thread_stack_size(STACK).build()
}
