//! The user's terminal, while a command has one of its own.

use std::io::{stdin, stdout};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr};
use sandbar::{Context, OsText, Result, TerminalSize};

/// Whether stdin is a terminal that this process may read. One in the background would be stopped.
pub fn is_in_foreground() -> bool {
    match tcgetpgrp(stdin()) {
        Ok(foreground) => foreground == rustix::process::getpgrp(),
        // A terminal that controls no session has no background.
        Err(_) => rustix::termios::isatty(stdin()),
    }
}

/// The size of stdout, if it is a terminal.
pub fn size() -> Option<TerminalSize> {
    let size = tcgetwinsize(stdout()).ok()?;
    Some(TerminalSize { rows: size.ws_row, columns: size.ws_col })
}

/// What describes this terminal, which may not be the one that the sandbox was started from.
pub fn variables() -> impl Iterator<Item = (OsText, OsText)> {
    ["TERM", "COLORTERM"]
        .into_iter()
        .filter_map(|name| Some((name.into(), std::env::var_os(name)?.into())))
}

/// Passes every key through untouched, until it is dropped.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> Result<Self> {
        let doing = || "cannot set up the terminal";
        let usual = tcgetattr(stdin()).context(doing)?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw).context(doing)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // Unread input is dropped: a command can make the terminal type, and the user's shell is next.
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &self.0);
    }
}
