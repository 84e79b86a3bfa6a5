//! Enough of the shell's grammar to find a script's commands, and whose status the script's own is.

use std::{iter::Peekable, mem, str::Chars};

/// A simple command, without its quotes and redirections.
#[derive(Debug, Default)]
pub struct Command {
    pub words: Vec<String>,
    /// What joins it to the next.
    join: Join,
    /// Whether its status is negated, tested or substituted away.
    is_muffled: bool,
}

impl Command {
    /// Whether the next command runs only if this one succeeds.
    pub fn guards_next(&self) -> bool {
        self.join == Join::And
    }

    pub fn is_piped(&self) -> bool {
        self.join == Join::Pipe
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Join {
    #[default]
    Then,
    And,
    Or,
    Pipe,
    Background,
}

/// Whether the script can succeed only if the command at `at` has.
pub fn status_shows(commands: &[Command], at: usize) -> bool {
    let is_set = |option: fn(&str) -> bool| {
        let sets = commands[..at].iter().filter_map(|command| command.words.split_first());
        sets.filter(|(name, _)| *name == "set").any(|(_, rest)| rest.iter().any(|it| option(it)))
    };
    let stops = is_set(|it| it == "errexit" || (it.starts_with('-') && it.contains('e')));
    let pipefail = is_set(|it| it == "pipefail");
    if commands[at].is_muffled || commands[..at].last().is_some_and(|it| it.join == Join::Or) {
        return false;
    }
    let mut is_in_list = false;
    for (index, command) in commands.iter().enumerate().skip(at) {
        match command.join {
            Join::And => is_in_list = true,
            Join::Pipe if pipefail || is_in_list => {}
            // `set -e` overlooks a failure anywhere in a list but at its end.
            Join::Then => return index + 1 == commands.len() || (stops && !is_in_list),
            Join::Pipe | Join::Or | Join::Background => return false,
        }
    }
    true
}

pub fn parse(script: &str) -> Vec<Command> {
    let mut commands = Lexer::default().run(script);
    // `bash -c '…'` stands for its script. One level is all that models write.
    if let [Command { words, .. }] = commands.as_slice()
        && let [shell, flags, inner] = words.as_slice()
        && (matches!(shell.as_str(), "sh" | "bash") && flags.ends_with('c'))
    {
        commands = Lexer::default().run(inner);
    }
    commands
}

#[derive(Default)]
struct Lexer {
    commands: Vec<Command>,
    command: Command,
    word: String,
    /// What the next word is, if not an argument.
    target: Option<Target>,
    /// The words that end the here-documents of this line.
    documents: Vec<String>,
    substitutions: usize,
}

enum Target {
    File,
    Document,
}

impl Lexer {
    fn run(mut self, script: &str) -> Vec<Command> {
        let chars = &mut script.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\\' => self.word.extend(chars.next().filter(|&next| next != '\n')),
                '\'' | '"' | '`' => self.quoted(c, chars),
                '#' if self.word.is_empty() => while chars.next_if(|&c| c != '\n').is_some() {},
                '<' | '>' => self.redirection(c, chars),
                '&' if chars.peek() == Some(&'>') => {}
                '&' if chars.next_if_eq(&'&').is_some() => self.end(Join::And),
                '&' => self.end(Join::Background),
                '|' if chars.next_if_eq(&'|').is_some() => self.end(Join::Or),
                '|' => {
                    chars.next_if_eq(&'&');
                    self.end(Join::Pipe);
                }
                '(' if self.word.ends_with('$') => {
                    self.end(Join::Then);
                    self.substitutions += 1;
                }
                ')' if self.substitutions > 0 => {
                    self.end(Join::Then);
                    self.substitutions -= 1;
                }
                ';' => self.end(Join::Then),
                '\n' => {
                    self.end(Join::Then);
                    for end in mem::take(&mut self.documents) {
                        while chars.peek().is_some()
                            && chars.take_while(|&c| c != '\n').collect::<String>().trim() != end
                        {
                        }
                    }
                }
                _ if c.is_whitespace() || matches!(c, '(' | ')') => self.end_word(),
                _ => self.word.push(c),
            }
        }
        self.end(Join::Then);
        self.commands
    }

    fn quoted(&mut self, quote: char, chars: &mut Peekable<Chars<'_>>) {
        while let Some(c) = chars.next().filter(|&c| c != quote) {
            self.word.extend(if c == '\\' && quote != '\'' { chars.next() } else { Some(c) });
        }
    }

    fn redirection(&mut self, first: char, chars: &mut Peekable<Chars<'_>>) {
        if self.word.bytes().all(|byte| byte.is_ascii_digit()) {
            self.word.clear();
        }
        self.end_word();
        let rest: String = std::iter::from_fn(|| chars.next_if(|c| "<>&|-".contains(*c))).collect();
        let is_document = first == '<' && matches!(rest.as_str(), "<" | "<-");
        self.target = Some(if is_document { Target::Document } else { Target::File });
    }

    fn end_word(&mut self) {
        let (word, is_first) = (mem::take(&mut self.word), self.command.words.is_empty());
        match (word.as_str(), self.target.take_if(|_| !word.is_empty())) {
            (_, Some(Target::Document)) => self.documents.push(word),
            ("", _) | (_, Some(Target::File)) => {}
            ("!" | "if" | "elif" | "while" | "until", _) if is_first => {
                self.command.is_muffled = true;
            }
            ("{" | "}" | "then" | "else" | "do", _) if is_first => {}
            _ => self.command.words.push(word),
        }
    }

    fn end(&mut self, join: Join) {
        self.end_word();
        let command = mem::take(&mut self.command);
        if !command.words.is_empty() {
            let is_muffled = command.is_muffled || self.substitutions > 0;
            self.commands.push(Command { join, is_muffled, ..command });
        } else if let Some(last) = self.commands.last_mut().filter(|_| join != Join::Then) {
            // The operator follows a group, as in `{ make; } | tail`.
            last.join = join;
        }
    }
}
