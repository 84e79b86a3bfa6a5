//! The SQLite file that holds the sessions, and the lock that gives each of them one holder.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{
    Connection, ErrorCode, Params, ToSql, TransactionBehavior,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use sandbar_core::{Context, Error, ErrorKind, OsText, Result, SessionId};
use serde::{Serialize, de::DeserializeOwned};

use super::vfs;

const FILE: &str = "sessions.db";
/// The version of the tables, and of the JSON in them.
const VERSION: u32 = 1;
const TABLES: &str = "
    CREATE TABLE sessions (id TEXT PRIMARY KEY, workspace TEXT NOT NULL, updated INTEGER NOT NULL,
                           info TEXT NOT NULL, launch TEXT NOT NULL);
    CREATE TABLE items (id INTEGER PRIMARY KEY, session TEXT NOT NULL, turn INTEGER NOT NULL,
                        kind TEXT NOT NULL, event TEXT, fact TEXT);
    CREATE INDEX items_of_session ON items (session);";
/// With a write-ahead log, a commit then outlives its process with no sync of its own.
const SETTINGS: &str = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON";
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Database {
    connection: Mutex<Connection>,
    /// There is none for a database in memory.
    directory: Option<PathBuf>,
    /// The same, open. It is dropped after the connection.
    _handle: Option<File>,
}

/// The right to add to a session. It ends with its process at the latest.
pub(super) struct Hold(Option<(PathBuf, File)>);

impl Database {
    pub fn open(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE);
        let cannot = || format!("cannot open {}", OsText::from(&path));
        DirBuilder::new().recursive(true).mode(0o700).create(directory).context(cannot)?;
        // SQLite gives its other files the mode of this one.
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                return Err(cause).context(cannot);
            }
            _ => {}
        }
        let handle = File::open(directory).context(cannot)?;
        let connection =
            vfs::open(&handle, FILE).map_err(|cause| failed(Some(directory), &cause))?;
        let database = Self {
            connection: connection.into(),
            directory: Some(directory.into()),
            _handle: Some(handle),
        };
        database.with(|it| it.busy_timeout(PATIENCE).and_then(|()| it.execute_batch(SETTINGS)))?;
        if database.version()? == 0 {
            // A change of journal does not wait its turn, as other writes do.
            let _alone = lock(directory).context(cannot)?;
            if database.version()? == 0 {
                database.create()?;
            }
        }
        if database.version()? > VERSION {
            let error = format!("{} was written by a newer Sandbar", OsText::from(&path));
            return Err(ErrorKind::Unsupported.error(error).hint("upgrade Sandbar"));
        }
        Ok(database)
    }

    pub fn in_memory() -> Result<Self> {
        let connection = Connection::open_in_memory().map_err(|cause| failed(None, &cause))?;
        let database = Self { connection: connection.into(), directory: None, _handle: None };
        database.create().map(|()| database)
    }

    pub fn is_in_memory(&self) -> bool {
        self.directory.is_none()
    }

    /// The first write starts the log, which takes a sync. This one changes nothing.
    pub fn warm_up(&self) -> Result<()> {
        self.with(|it| it.pragma_update(None, "user_version", VERSION))
    }

    fn version(&self) -> Result<u32> {
        self.with(|it| it.pragma_query_value(None, "user_version", |row| row.get(0)))
    }

    fn create(&self) -> Result<()> {
        self.with(|it| it.execute_batch("PRAGMA journal_mode = WAL"))?;
        self.transaction(|it| {
            it.execute_batch(&format!("{TABLES} PRAGMA user_version = {VERSION}"))
        })
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut self.connection.lock()).map_err(|cause| failed(self.directory.as_deref(), &cause))
    }

    pub fn transaction<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.with(|connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let done = work(&transaction)?;
            transaction.commit().map(|()| done)
        })
    }

    /// The JSON in the first column of each row.
    pub fn all<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        self.with(|connection| {
            let mut statement = connection.prepare_cached(sql)?;
            statement.query_map(values, |row| row.get(0).map(|Json(value)| value))?.collect()
        })
    }

    pub fn hold(&self, id: &SessionId) -> Result<Hold> {
        let Some(directory) = &self.directory else { return Ok(Hold(None)) };
        let path = directory.join(format!("{id}.lock"));
        let cannot = || format!("cannot lock {}", OsText::from(&path));
        let _alone = lock(directory).context(cannot)?;
        loop {
            let file = File::options().append(true).create(true).mode(0o600).open(&path);
            let file = file.context(cannot)?;
            match file.try_lock() {
                // Its last holder has removed it meanwhile.
                Ok(()) if file.metadata().context(cannot)?.nlink() == 0 => {}
                Ok(()) => return Ok(Hold(Some((path, file)))),
                Err(TryLockError::Error(cause)) => return Err(cause).context(cannot),
                Err(TryLockError::WouldBlock) => {
                    return Err(ErrorKind::Conflict
                        .error(format!("the session {id} is in use"))
                        .hint(format!(
                            "wait for it, or go on in a copy: sandbar session fork {id}"
                        )));
                }
            }
        }
    }

    /// The ids of the sessions that have a holder.
    pub fn held(&self) -> Vec<String> {
        // Looking takes a lock for a moment, which must not turn a holder away.
        let _alone = self.directory.as_deref().map(lock);
        let files = self.directory.iter().flat_map(fs::read_dir).flatten().flatten();
        let held = files.filter_map(|file| {
            let id = file.file_name().to_str()?.strip_suffix(".lock")?.to_owned();
            File::open(file.path()).ok()?.try_lock_shared().is_err().then_some(id)
        });
        held.collect()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.0 {
            drop(fs::remove_file(path));
        }
    }
}

fn lock(directory: &Path) -> io::Result<File> {
    let file = File::open(directory)?;
    file.lock().map(|()| file)
}

fn failed(directory: Option<&Path>, cause: &rusqlite::Error) -> Error {
    let place = OsText::from(directory.unwrap_or(Path::new("memory")));
    let error = ErrorKind::Io.error(format!("cannot use the sessions in {place}: {cause}"));
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => error
            .with_kind(ErrorKind::Corrupt)
            .hint("move that directory aside to start afresh; --ephemeral does without it"),
        Some(_) => error.hint("check its disk and its permissions; --ephemeral does without it"),
    }
}

/// A value that is stored as JSON.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?
            .into_sql(assign)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Self).map_err(FromSqlError::other)
    }
}
