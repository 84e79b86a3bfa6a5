//! Asks the user whether a command may reach a host.

use std::time::{Duration, Instant};

use bytes::Bytes;
use sandbar::{Answer, Grants, Handle, Home, Host, OsText, Result};

use crate::ui::{self, BOLD, YELLOW};

pub const CTRL_C: u8 = 3;
/// A line that ends sooner than this was not meant for the question, or not typed by a person.
const READING_TIME: Duration = Duration::from_millis(300);
/// How long a refusal waits after Ctrl-C. That travels as a key, and no reply says when it has struck.
const HEAD_START: Duration = Duration::from_secs(1);
const MAX_LINE: usize = 80;

/// Asks, and tells the keeper. Only a whole line answers, so that ordinary typing grants nothing.
pub async fn question(
    home: &Home,
    sandbox: &Handle,
    host: &Host,
    mut keys: impl AsyncFnMut() -> Option<Bytes>,
) -> Result<()> {
    let host = if host.address().is_some() { host.clone() } else { host.with_port(None) };
    let answer = loop {
        ui::prompt(format_args!(
            "\n{YELLOW}sandbar:{YELLOW:#} allow {BOLD}{host}{BOLD:#}? [o]nce, [a]lways in this project, [n]o: "
        ));
        let asked = Instant::now();
        match line(&mut keys).await.as_deref().map(str::trim) {
            None => break None,
            Some(_) if asked.elapsed() < READING_TIME => {}
            Some("o" | "once" | "y" | "yes") => break Some(Answer::Once),
            Some("a" | "always") => break Some(Answer::Always),
            Some("n" | "no") => break Some(Answer::No),
            Some(_) => {}
        }
    };
    if ui::is_raw() {
        ui::aside("");
    }
    let Some(answer) = answer else {
        // The command should end as interrupted, and not as refused.
        let controls = sandbox.controls.clone();
        tokio::spawn(async move {
            tokio::time::sleep(if ui::is_raw() { HEAD_START } else { Duration::ZERO }).await;
            controls.answer(&host, Answer::No).await
        });
        return Ok(());
    };
    sandbox.controls.answer(&host, answer).await?;
    if answer == Answer::Always {
        let file = Grants::new(home, &sandbox.record.workspace.id).hosts_file();
        ui::note(format!("{host} is now listed in {}", OsText::from(file)));
    }
    Ok(())
}

/// Reads a line, and does the echoing where the terminal is raw. Ctrl-C gives none.
async fn line(keys: &mut impl AsyncFnMut() -> Option<Bytes>) -> Option<String> {
    let mut line = String::new();
    loop {
        for key in keys().await? {
            let echo = match key {
                CTRL_C => return None,
                b'\r' | b'\n' => return Some(line),
                8 | 127 => line.pop().map(|_| "\x08 \x08".to_owned()),
                _ if line.len() >= MAX_LINE => None,
                key => {
                    let key =
                        if key.is_ascii_graphic() || key == b' ' { char::from(key) } else { '?' };
                    line.push(key.to_ascii_lowercase());
                    Some(key.into())
                }
            };
            if let Some(echo) = echo.filter(|_| ui::is_raw()) {
                eprint!("{echo}");
            }
        }
    }
}
