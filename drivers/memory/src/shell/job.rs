//! One command, on its worker's thread.

use std::{path::PathBuf, sync::Arc};

use sandbar_api::commands::{Channel, Input, Orders, Running};
use sandbar_core::{Action, Command, Ending, OsText, Program};
use tokio::sync::mpsc;

use super::{
    Brake, KILLED, Site, interactive,
    interpreter::{Interpreter, Script, quote},
    streams::{Keyboard, Pipe, Screen, Stdin},
};
use crate::{fs::View, programs};

/// How many pieces of input may wait for a command, and how many typed lines.
const PIECES_AHEAD: usize = 4;
const LINES_AHEAD: usize = 4096;

pub struct Job {
    pub screen: Arc<Screen>,
    pub(super) site: Arc<Site>,
    pub(super) command: Command,
    pub(super) cwd: PathBuf,
    pub(super) view: View,
    pub(super) stdin: Option<Stdin>,
    pub(super) brake: Arc<Brake>,
}

impl Job {
    pub(super) fn new(
        site: &Arc<Site>,
        action: &Action,
        command: &Command,
        cwd: PathBuf,
        brake: &Arc<Brake>,
    ) -> (Self, Orders) {
        let is_terminal = command.terminal.is_some();
        let (sender, receiver) =
            mpsc::channel(if is_terminal { LINES_AHEAD } else { PIECES_AHEAD });
        let mut orders = mpsc::unbounded_channel().1;
        let screen = Arc::new_cyclic(|screen| {
            let input: Option<Box<dyn Input>> = if is_terminal {
                Some(Box::new(Keyboard {
                    lines: sender,
                    screen: screen.clone(),
                    brake: brake.clone(),
                    is_shell: is_shell(&command.program),
                    typed: Default::default(),
                }))
            } else {
                command.stdin.then(|| Box::new(Pipe(sender)) as _)
            };
            let process;
            (process, orders) = Running::new(action, command, input);
            Screen::new(process, command)
        });
        let job = Self {
            screen,
            site: site.clone(),
            command: command.clone(),
            cwd,
            view: View::new(&site.files, action.read_only, brake.ended.clone()),
            stdin: (command.stdin || is_terminal).then(|| Arc::new(receiver.into())),
            brake: brake.clone(),
        };
        (job, orders)
    }

    pub async fn run(self) -> Ending {
        self.brake.thread.get_or_init(|| rustix::thread::gettid().as_raw_pid());
        let ending = tokio::select! {
            biased;
            ending = self.interpret() => ending,
            () = self.brake.ended.cancelled() => Ok(KILLED),
        };
        let ending = ending.unwrap_or_else(|(status, why)| {
            self.screen.put(Channel::Stderr, format!("{why}\n"));
            Ending::Code(status)
        });
        match self.brake.cause.get() {
            Some(&cause) => cause,
            None if self.view.has_ended() => KILLED,
            None => ending,
        }
    }

    /// Fails with a shell's status, and the reason why the command could not start.
    async fn interpret(&self) -> Result<Ending, (u8, String)> {
        let env = self.command.env.iter().map(|(name, value)| Ok((text(name)?, text(value)?)));
        let mut interpreter = Interpreter::new(self, env.collect::<Result<_, _>>()?);
        if self.view.has_ended() {
            return Ok(KILLED);
        }
        let script = match &self.command.program {
            program if is_shell(program) && self.command.terminal.is_some() => {
                return Ok(interactive::run(self, interpreter).await);
            }
            Program::Shell => Script::of("bash"),
            Program::Script(script) => Script::of(script),
            Program::Argv(words) => self.script_for(words)?,
        };
        Ok(interpreter.run(script).await)
    }

    fn script_for(&self, words: &[OsText]) -> Result<Script, (u8, String)> {
        let words = words.iter().map(text).collect::<Result<Vec<_>, _>>()?;
        match &words[..] {
            [] => Err((127, "there is no program to run".into())),
            [shell, flag, script, rest @ ..] if names_a_shell(shell) && flag == "-c" => {
                let (name, arguments) = rest.split_first().unwrap_or((shell, &[]));
                Ok(Script { name: name.clone(), arguments: arguments.into(), ..Script::of(script) })
            }
            [program, arguments @ ..] => {
                if program.contains('/') {
                    programs::check_runnable(&self.view, &self.cwd, program, &self.site.way_on)?;
                }
                // The arguments are never part of the script's text.
                let script = format!("{} \"$@\"", quote(program));
                Ok(Script { arguments: arguments.into(), ..Script::of(&script) })
            }
        }
    }
}

fn is_shell(program: &Program) -> bool {
    match program {
        Program::Argv(words) => {
            matches!(&words[..], [it] if it.to_str().is_some_and(names_a_shell))
        }
        Program::Script(_) => false,
        Program::Shell => true,
    }
}

fn names_a_shell(program: &str) -> bool {
    matches!(programs::own_name(program), "sh" | "bash")
}

fn text(word: &OsText) -> Result<String, (u8, String)> {
    let refusal = || (126, format!("{word}: the memory driver takes only UTF-8 in a command"));
    word.to_str().map(str::to_owned).ok_or_else(refusal)
}
