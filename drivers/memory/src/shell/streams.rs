//! A command's output and input, with the little that a terminal does to them.

use std::{
    io,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandbar_api::commands::{Channel, Input, Log, Running};
use sandbar_core::{Command, Ending};
use tokio::sync::mpsc;

use super::Brake;

/// The status when the sandbox, and not the command, has failed.
const FAILED: Ending = Ending::Code(125);
/// The longest line that can be typed, as on Linux's terminals.
const MAX_LINE: usize = 4095;

/// What an interactive shell reads in place of a line that Ctrl-C has cut short.
pub const INTERRUPT: &[u8] = b"\x03";

/// A command's stdin. An empty piece is an end of file, after which a terminal may send more.
pub type Stdin = Arc<tokio::sync::Mutex<mpsc::Receiver<Bytes>>>;

/// Where a command's output goes.
pub struct Screen {
    pub process: Arc<Running>,
    is_terminal: bool,
    is_merged: bool,
}

impl Screen {
    pub fn new(process: Arc<Running>, command: &Command) -> Self {
        let (is_terminal, is_merged) = (command.terminal.is_some(), command.merge_output);
        Self { process, is_terminal, is_merged }
    }

    /// Prints, and waits for a slow reader.
    pub async fn print(&self, channel: Channel, bytes: Vec<u8>) {
        self.put(channel, bytes);
        self.caught_up().await;
    }

    pub async fn caught_up(&self) {
        drop(self.process.log.subscribe().wait_for(Log::has_room).await);
    }

    /// Whether output may be waiting for the reader.
    pub fn is_behind(&self) -> bool {
        !self.process.log.borrow().has_room()
    }

    /// Prints at once, which suits only what is short.
    pub fn put(&self, channel: Channel, bytes: impl Into<Vec<u8>>) {
        let (channel, mut bytes) =
            (if self.is_merged { Channel::Stdout } else { channel }, bytes.into());
        if self.is_terminal && matches!(channel, Channel::Stdout) {
            bytes = bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        }
        if !bytes.is_empty() {
            self.process.log.send_modify(|log| log.push(channel, bytes.into()));
        }
    }

    pub fn finish(&self, ending: Ending, lingers: bool) {
        self.process.log.send_modify(|log| log.finish(ending, lingers));
    }

    pub fn fail(&self, why: &str) {
        self.put(Channel::Stderr, format!("sandbar: {why}\n"));
        self.finish(FAILED, false);
    }
}

pub struct Pipe(pub mpsc::Sender<Bytes>);

#[async_trait]
impl Input for Pipe {
    async fn write(&self, bytes: Bytes) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.0.send(bytes).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Echoes keys, lets a line be corrected, and hands it over at Enter.
pub struct Keyboard {
    pub lines: mpsc::Sender<Bytes>,
    pub screen: Weak<Screen>,
    pub brake: Arc<Brake>,
    /// Whether Ctrl-C ends only the line that a shell is running, and not the whole command.
    pub is_shell: bool,
    pub typed: Mutex<Typed>,
}

#[derive(Default)]
pub struct Typed {
    line: Vec<u8>,
    /// What has come of an escape sequence, such as an arrow key's. Those do nothing.
    escape: Vec<u8>,
}

impl Keyboard {
    fn press(&self, key: u8, Typed { line, escape }: &mut Typed, screen: &Screen) {
        let echo = |bytes: &[u8]| screen.put(Channel::Stdout, bytes);
        let send = |line: &mut Vec<u8>| drop(self.lines.try_send(std::mem::take(line).into()));
        match key {
            0x03 => {
                echo(b"^C\n");
                line.clear();
                if self.is_shell {
                    self.brake.interrupt();
                    send(&mut INTERRUPT.into());
                } else {
                    self.brake.end(Ending::Interrupted);
                }
            }
            0x1b => *escape = vec![key],
            b'[' | b'O' if escape.len() == 1 => escape.push(key),
            0x20..0x40 if escape.len() > 1 => {}
            _ if !escape.is_empty() => escape.clear(),
            0x04 => send(line),
            b'\r' | b'\n' => {
                echo(b"\n");
                line.push(b'\n');
                send(line);
            }
            0x7f | 0x08 => echo(&erase(line, line.iter().rposition(starts_character))),
            0x15 => echo(&erase(line, Some(0))),
            0x17 => {
                let space = line.trim_ascii_end().iter().rposition(u8::is_ascii_whitespace);
                echo(&erase(line, Some(space.map_or(0, |space| space + 1))));
            }
            b'\t' | 0x20.. if line.len() < MAX_LINE => {
                line.push(key);
                echo(&[key]);
            }
            _ => {}
        }
    }
}

#[async_trait]
impl Input for Keyboard {
    async fn write(&self, keys: Bytes) -> io::Result<()> {
        let screen = self.screen.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
        let typed = &mut *self.typed.lock();
        keys.into_iter().for_each(|key| self.press(key, typed, &screen));
        Ok(())
    }
}

fn starts_character(byte: &u8) -> bool {
    byte & 0xc0 != 0x80
}

fn erase(line: &mut Vec<u8>, from: Option<usize>) -> Vec<u8> {
    b"\x08 \x08".repeat(line.drain(from.unwrap_or(0)..).filter(starts_character).count())
}
