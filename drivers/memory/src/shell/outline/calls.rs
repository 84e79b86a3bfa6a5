//! What a call does with its stdin, following functions and scripts as far as they can be read.

use std::io;

use bashkit::analysis::is_command_wrapper;

use super::{Known, Scope, Walk};
use crate::{programs, shell::stand_ins::real_path};

/// How far functions and other scripts are followed, and how many in all.
const MAX_DEPTH: usize = 8;
const MAX_FOLLOWED: usize = 256;
const MAX_FOLLOWED_BYTES: u64 = 1 << 20;

impl Walk<'_> {
    pub(super) fn call(&mut self, words: &[Known], scope: Scope<'_>) {
        let Some((name, arguments)) = words.split_first() else { return };
        let Some(name) = name.as_deref().filter(|_| self.depth < MAX_DEPTH) else {
            return self.unknown(scope);
        };
        self.depth += 1;
        let is_option = |word: &&Known| word.as_ref().is_some_and(|word| word.starts_with('-'));
        let operands = &arguments[arguments.iter().take_while(is_option).count()..];
        match programs::own_name(name) {
            name if self.functions.contains_key(name) => {
                let body = self.may_follow(scope).then(|| self.functions[name].clone());
                self.all(&body, Scope { arguments, ..scope });
            }
            "sh" | "bash" if operands.is_empty() => {
                self.outline.reads_stdin |= scope.has_stdin;
                self.unknown(scope);
            }
            "sh" | "bash" if arguments.iter().flatten().any(|it| is_flag(it, 'c')) => {
                let arguments = operands.get(2..).unwrap_or_default();
                self.follow(operands[0].clone(), Scope { arguments, ..scope });
            }
            "sh" | "bash" | "." | "source" => self.file(operands, scope),
            "eval" => {
                let words: Option<Vec<String>> = arguments.iter().cloned().collect();
                self.follow(words.map(|words| words.join(" ")), scope);
            }
            "command" if arguments.iter().flatten().any(|it| it == "-v" || it == "-V") => {}
            name if name.contains('/') => {
                self.outline.programs.push(name.into());
                self.file(words, scope);
            }
            name if is_command_wrapper(name) && name != "xargs" => {
                self.outline.shares_stdin = true;
                let is_setting = |word: &&Known| {
                    word.as_deref().is_some_and(|word| {
                        word.contains('=')
                            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                    })
                };
                self.call(&arguments[arguments.iter().take_while(is_setting).count()..], scope);
            }
            name => self.program(name, arguments, scope),
        }
        self.depth -= 1;
    }

    fn program(&mut self, name: &str, arguments: &[Known], scope: Scope<'_>) {
        let reads = scope.has_stdin && programs::reads_stdin(name, arguments);
        self.outline.reads_stdin |= reads;
        if name.is_empty() || programs::is_builtin(name) {
            return;
        }
        self.filters += usize::from(reads);
        self.outline.shares_stdin |= !reads && !scope.is_stdin_taken;
        let is_shell = |word: &String| matches!(programs::own_name(word), "sh" | "bash");
        self.outline.shares_a_pipe |=
            name == "make" || !programs::has(name) || arguments.iter().flatten().any(is_shell);
    }

    /// Follows the script that the first word names.
    fn file(&mut self, words: &[Known], scope: Scope<'_>) {
        let Some((path, arguments)) = words.split_first() else { return };
        let text = path.as_ref().and_then(|path| {
            let path = real_path(&self.cwd.join(path));
            self.view.data(&path).ok().filter(|data| data.size() <= MAX_FOLLOWED_BYTES)?;
            self.view.open(&path).and_then(io::read_to_string).ok()
        });
        let is_for_a_shell = |text: &String| {
            !text.starts_with("#!") || text.lines().next().is_some_and(|line| line.contains("sh"))
        };
        self.follow(text.filter(is_for_a_shell), Scope { arguments, ..scope });
    }

    fn follow(&mut self, text: Known, scope: Scope<'_>) {
        match text {
            Some(text) if self.may_follow(scope) => self.text(&text, scope),
            _ => self.unknown(scope),
        }
    }

    fn may_follow(&mut self, scope: Scope<'_>) -> bool {
        self.followed += 1;
        self.outline.shares_a_pipe |= scope.is_piped;
        if self.followed > MAX_FOLLOWED {
            self.unknown(scope);
        }
        self.followed <= MAX_FOLLOWED
    }
}

fn is_flag(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}
