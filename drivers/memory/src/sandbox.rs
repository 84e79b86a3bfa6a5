//! The way in: commands, and files with a command's rights.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use futures::TryStreamExt;
use parking_lot::Mutex;
use sandbar_api::{archive, commands::Commands};
use sandbar_core::{
    Action, ActionId, ByteStream, Command, Context, Control, Error, ErrorKind, Hits, OsText,
    OutputStream, Process, Result, Sandbox, Search, Written,
};
use sandbar_workspace::search::Query;
use tokio_util::task::TaskTracker;

use crate::{
    blocking,
    fs::{Fault, HOME, Held, Kind, View},
    quota::Charge,
    shell::{self, Site},
};

/// Each running command has a thread.
const MAX_RUNNING: usize = 256;

pub struct Inside {
    pub site: Arc<Site>,
    commands: Arc<Commands>,
    /// Held from the look-up of an id until its command is known.
    starting: Mutex<()>,
    running: TaskTracker,
}

impl Inside {
    pub fn new(site: Site) -> Self {
        let (commands, starting, running) = Default::default();
        Self { site: Arc::new(site), commands, starting, running }
    }

    /// Ends every command, and waits until they have gone.
    pub async fn stop(&self) {
        self.site.stopped.cancel();
        self.running.close();
        self.running.wait().await;
    }

    fn view(&self, read_only: bool) -> View {
        View::new(&self.site.files, read_only, self.site.stopped.clone())
    }

    /// A relative path starts from the workspace, or with `~` from the home.
    fn resolve(&self, path: &Path) -> PathBuf {
        let in_home = path.strip_prefix("~").map(|rest| Path::new(HOME).join(rest));
        in_home.unwrap_or_else(|_| self.site.workspace.join(path))
    }

    async fn written(&self, path: PathBuf) -> Result<Written> {
        let view = self.view(true);
        let path = blocking(move || Ok(view.canonical(&path, true).unwrap_or(path))).await?;
        let path = path.strip_prefix(&self.site.workspace).unwrap_or(&path).into();
        Ok(Written { path, step: None, notes: Vec::new() })
    }

    async fn start_directory(&self, command: &Command) -> Result<PathBuf> {
        let cwd = self.site.workspace.join(command.cwd.as_deref().unwrap_or_default());
        let (cwd, view) = (cwd.components().collect::<PathBuf>(), self.view(true));
        if cwd == self.site.workspace {
            return Ok(cwd);
        }
        let shown = OsText::from(&cwd);
        let find = move || match view.stat(&cwd, true)?.is_directory() {
            true => view.canonical(&cwd, true),
            false => Err(Fault::NotDirectory.into()),
        };
        blocking(find).await.map_err(|_| {
            ErrorKind::NotFound.error(format!("{shown} is not a directory in the sandbox"))
        })
    }
}

#[async_trait]
impl Sandbox for Inside {
    async fn spawn(&self, action: &Action, command: &Command) -> Result<OutputStream> {
        let cwd = self.start_directory(command).await;
        let _starting = self.starting.lock();
        if let Ok(process) = self.commands.get(&action.id) {
            return Ok(process.output(0, true));
        }
        if command.root {
            return Err(ErrorKind::Usage
                .error("this sandbox has no root, and no system to install packages in")
                .hint("use --root in a sandbox made with --sandbox-driver docker --image NAME"));
        }
        if self.running.len() >= MAX_RUNNING {
            return Err(ErrorKind::Limit
                .error(format!("the sandbox already runs {MAX_RUNNING} commands"))
                .hint("wait for one to end, or kill a job"));
        }
        let (process, run) = shell::prepare(&self.site, action, command, cwd?);
        let (output, commands) = (self.commands.add(&process), self.commands.clone());
        self.running.spawn(async move {
            run.await;
            commands.retire(process);
        });
        Ok(output)
    }

    async fn attach(&self, id: &ActionId, offset: u64, follow: bool) -> Result<OutputStream> {
        Ok(self.commands.get(id)?.output(offset, follow))
    }

    async fn input(&self, id: &ActionId, bytes: ByteStream) -> Result<()> {
        self.commands.get(id)?.input(bytes).await
    }

    async fn control(&self, id: &ActionId, control: Control) -> Result<()> {
        self.commands.get(id).map(|process| process.control(control))
    }

    async fn wait(&self, id: &ActionId) -> Result<Process> {
        Ok(self.commands.get(id)?.wait().await)
    }

    async fn processes(&self) -> Result<Vec<Process>> {
        Ok(self.commands.list())
    }

    async fn read(&self, path: &Path) -> Result<ByteStream> {
        let (view, whole, files) = (self.view(true), self.resolve(path), self.site.files.clone());
        let find = move || match view.stat(&whole, true)?.kind {
            Kind::Device(_) => Err(Fault::NotRegular.into()),
            _ => view.data(&whole),
        };
        let data =
            blocking(find).await.context(|| format!("cannot read {}", OsText::from(path)))?;
        Ok(archive::stream_from(path, move |to| files.copy_out(&data, to)))
    }

    async fn search(&self, search: &Search) -> Result<Hits> {
        // Once nobody waits for the answer, nothing more can be read, so the search soon ends.
        let given_up = self.site.stopped.child_token();
        let _on_drop = given_up.clone().drop_guard();
        let (view, start) =
            (View::new(&self.site.files, true, given_up), self.resolve(search.path.as_path()));
        let (query, workspace) = (Query::new(search)?, self.site.workspace.clone());
        let run = move || {
            Ok(query.run(&view, &workspace, &view.canonical(&start, true).unwrap_or(start))?)
        };
        Ok(blocking(run).await?)
    }

    async fn write(
        &self,
        action: &Action,
        path: &Path,
        mut content: ByteStream,
    ) -> Result<Written> {
        let (view, whole) = (self.view(action.read_only), self.resolve(path));
        let write = async {
            let mut held = Held::new(Charge::new(&view.files.quota));
            while let Some(bytes) = content.try_next().await? {
                held.write_all(&bytes)?;
            }
            blocking(move || {
                whole.parent().map_or(Ok(()), |parent| view.make_directories(parent))?;
                view.write(&whole, held.into(), 0o666)
            })
            .await
        };
        let written: io::Result<()> = write.await;
        (written.context(|| format!("cannot write {}", OsText::from(path))))
            .map_err(|error| self.site.files.quota.explain(error))?;
        self.written(self.resolve(path)).await
    }

    async fn pack(&self, path: &Path) -> Result<ByteStream> {
        let (view, whole) = (self.view(true), self.resolve(path));
        let find = move || view.stat(&whole, true).and_then(|_| view.canonical(&whole, true));
        let (view, whole) = (self.view(true), self.resolve(path));
        let source =
            blocking(find).await.context(|| format!("cannot read {}", OsText::from(&whole)))?;
        Ok(archive::pack_with(&whole, source, move |to, source, name| view.pack(to, source, name)))
    }

    async fn unpack(&self, action: &Action, path: &Path, archive: ByteStream) -> Result<Written> {
        let (view, whole) = (self.view(action.read_only), self.resolve(path));
        let path = archive::unpack_in(view, &whole, None, archive).await;
        self.written(path.map_err(|error| self.site.files.quota.explain(error))?).await
    }

    async fn connect(&self, _: u16, _: ByteStream) -> Result<ByteStream> {
        Err(no_network())
    }

    async fn listen(&self, _: SocketAddr) -> Result<()> {
        Err(no_network())
    }

    async fn accept(&self, _: SocketAddr, _: ByteStream) -> Result<ByteStream> {
        Err(no_network())
    }
}

fn no_network() -> Error {
    ErrorKind::Unsupported
        .error("the memory driver has no network")
        .hint("use --sandbox-driver local")
}
