//! Keeps a sandbox's home between its starts, as one tar file.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sandbar_api::{archive, tunnel};
use sandbar_core::{Context, OsText, Result};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    blocking,
    fs::{Files, HOME, View},
};

/// The number is the format's.
const NAME: &str = "home-1.tar";
/// Changes are saved as they come, in case the keeper is killed, but no more often than this.
const PAUSE: Duration = Duration::from_millis(200);
/// Saving a large home takes at most one part in this many of the time.
const SHARE: u32 = 10;

pub struct SavedHome {
    saver: Arc<Saver>,
    _follows_changes: AbortOnDropHandle<()>,
}

struct Saver {
    view: View,
    path: Mutex<PathBuf>,
}

impl SavedHome {
    /// Brings back what was last saved, and saves from now on.
    pub async fn restore(files: &Arc<Files>, state_dir: &Path) -> Result<Self> {
        let (view, path) = (View::new(files, true, CancellationToken::new()), state_dir.join(NAME));
        match tokio::fs::File::open(&path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => {
                let saved = tunnel::stream_of(file?);
                let unpacked =
                    archive::unpack_in(view.clone(), "/home".as_ref(), None, saved).await;
                unpacked.map_err(|error| {
                    let path = OsText::from(&path);
                    error.hint(format!("remove {path} to start with an empty home"))
                })?;
            }
        }
        let saver = Arc::new(Saver { view, path: Mutex::new(path) });
        let _follows_changes = AbortOnDropHandle::new(tokio::spawn(saver.clone().follow()));
        Ok(Self { saver, _follows_changes })
    }

    pub async fn save(&self) -> Result<()> {
        self.saver.clone().save().await
    }
}

impl Saver {
    async fn follow(self: Arc<Self>) {
        loop {
            self.view.files.home_changed.notified().await;
            let started = Instant::now();
            if let Err(error) = self.clone().save().await {
                tracing::debug!(%error, "the home will be saved when the sandbox stops");
            }
            tokio::time::sleep(PAUSE.max(started.elapsed() * SHARE)).await;
        }
    }

    async fn save(self: Arc<Self>) -> Result<()> {
        let save = move || {
            let (path, home) = (self.path.lock(), Path::new(HOME));
            let new = path.with_extension("new");
            let mut file = BufWriter::new(File::create(&new)?);
            let mut archive = tar::Builder::new(&mut file as &mut dyn Write);
            self.view.pack(&mut archive, home, home.file_name().unwrap_or_default().as_ref())?;
            archive.into_inner()?;
            file.into_inner()?.sync_all()?;
            fs::rename(new, &*path)
        };
        blocking(save).await.context(|| "cannot save the sandbox's home")
    }
}
