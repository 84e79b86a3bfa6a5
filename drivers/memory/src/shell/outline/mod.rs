//! What can be told of a script before it runs.
//!
//! The interpreter mishandles a pipe that several commands share. Most programs read it to its end
//! before they do anything, so `ls` would wait for the keyboard, and some throw the rest away, so
//! `… | while read f; do cat $f; done` would run once. The outline says how to keep clear of that.

mod calls;

use std::{collections::HashMap, path::Path};

use bashkit::parser::{
    AssignmentValue, Command, CompoundCommand, ListOperator, Parser, Redirect, RedirectKind,
    SimpleCommand, Word, WordPart,
};

use super::interpreter::Script;
use crate::fs::View;

pub const MAX_RANGE: u64 = 10_000;

#[derive(Default)]
pub struct Outline {
    pub reads_stdin: bool,
    /// Whether something that cannot be seen from here has the chance to.
    pub may_read_stdin: bool,
    /// Whether it also runs programs that have no use for its stdin.
    pub shares_stdin: bool,
    /// Whether one of its pipes may lead to more than a single program.
    pub shares_a_pipe: bool,
    pub has_jobs: bool,
    /// Whether it has a brace range that the interpreter would leave as it is, for its length.
    pub has_long_range: bool,
    /// The programs that it names by their paths.
    pub programs: Vec<String>,
}

impl Outline {
    pub fn of(script: &Script, view: &View, cwd: &Path) -> Self {
        let (outline, functions) = Default::default();
        let mut walk = Walk { outline, functions, view, cwd, depth: 0, followed: 0, filters: 0 };
        let arguments: Vec<_> = script.arguments.iter().cloned().map(Some).collect();
        walk.text(
            &script.text,
            Scope {
                has_stdin: true,
                is_stdin_taken: false,
                is_piped: false,
                arguments: &arguments,
            },
        );
        walk.outline
    }
}

/// A word, if it is known before the script runs.
type Known = Option<String>;

#[derive(Clone, Copy)]
struct Scope<'a> {
    /// Whether the script's own stdin reaches this far.
    has_stdin: bool,
    /// Whether this comes after a program that reads it, in the same pipeline.
    is_stdin_taken: bool,
    is_piped: bool,
    arguments: &'a [Known],
}

impl Scope<'_> {
    fn after(self, redirects: &[Redirect]) -> Self {
        use RedirectKind::{DupInput, HereDoc, HereDocStrip, HereString, Input};
        let replaces = |it: &Redirect| {
            matches!(it.kind, Input | DupInput | HereDoc | HereDocStrip | HereString)
                && it.fd.unwrap_or(0) == 0
                && literal(&it.target).is_none_or(|path| path != "/dev/stdin")
        };
        Self { has_stdin: self.has_stdin && !redirects.iter().any(replaces), ..self }
    }
}

struct Walk<'a> {
    outline: Outline,
    functions: HashMap<String, Command>,
    view: &'a View,
    cwd: &'a Path,
    depth: usize,
    followed: usize,
    /// How many programs have been met that read the script's stdin.
    filters: usize,
}

impl Walk<'_> {
    fn text(&mut self, text: &str, scope: Scope<'_>) {
        let (script, _) = Parser::new(text).parse_recovering();
        self.all(&script.commands, scope);
    }

    fn all<'c>(&mut self, commands: impl IntoIterator<Item = &'c Command>, scope: Scope<'_>) {
        commands.into_iter().for_each(|command| self.command(command, scope));
    }

    fn command(&mut self, command: &Command, scope: Scope<'_>) {
        match command {
            Command::Simple(simple) => self.simple(simple, scope),
            Command::Pipeline(pipeline) => {
                let filters = self.filters;
                self.all(pipeline.commands.first(), scope);
                let is_stdin_taken = scope.is_stdin_taken || self.filters > filters;
                let later = Scope { has_stdin: false, is_stdin_taken, is_piped: true, ..scope };
                self.all(pipeline.commands.iter().skip(1), later);
            }
            Command::List(list) => {
                self.outline.has_jobs |=
                    list.rest.iter().any(|it| it.0 == ListOperator::Background);
                self.all([&*list.first].into_iter().chain(list.rest.iter().map(|it| &it.1)), scope);
            }
            Command::Compound(compound, redirects) => {
                self.compound(compound, scope.after(redirects))
            }
            Command::Function(it) => {
                drop(self.functions.insert(it.name.clone(), (*it.body).clone()))
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, scope: Scope<'_>) {
        self.outline.shares_a_pipe |= scope.is_piped;
        match compound {
            CompoundCommand::If(it) => {
                let others =
                    it.elif_branches.iter().flat_map(|(test, then)| test.iter().chain(then));
                self.all(it.condition.iter().chain(&it.then_branch).chain(others), scope);
                self.all(it.else_branch.iter().flatten(), scope);
            }
            CompoundCommand::For(it) => {
                self.words(it.words.iter().flatten(), scope);
                self.all(&it.body, scope);
            }
            CompoundCommand::Case(it) => {
                self.words([&it.word], scope);
                self.all(it.cases.iter().flat_map(|case| &case.commands), scope);
            }
            CompoundCommand::ArithmeticFor(it) => self.all(&it.body, scope),
            CompoundCommand::While(it) => self.all(it.condition.iter().chain(&it.body), scope),
            CompoundCommand::Until(it) => self.all(it.condition.iter().chain(&it.body), scope),
            CompoundCommand::Subshell(body) | CompoundCommand::BraceGroup(body) => {
                self.all(body, scope)
            }
            CompoundCommand::Time(it) => self.all(it.command.as_deref(), scope),
            CompoundCommand::Conditional(words) => self.words(words, scope),
            CompoundCommand::Select(_) => self.outline.reads_stdin |= scope.has_stdin,
            CompoundCommand::Arithmetic(text) => self.unparsed(text, scope),
            CompoundCommand::Coproc(_) => {}
        }
    }

    fn words<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>, scope: Scope<'_>) {
        for (word, part) in
            words.into_iter().flat_map(|it| it.parts.iter().map(move |part| (it, part)))
        {
            match part {
                WordPart::Literal(text) if !word.quoted => {
                    self.outline.has_long_range |= has_long_range(text)
                }
                WordPart::CommandSubstitution(commands)
                | WordPart::ProcessSubstitution { commands, is_input: true } => {
                    self.all(commands, scope)
                }
                WordPart::CompoundAssignment { elements, .. } => self.words(elements, scope),
                WordPart::ArithmeticExpansion(text)
                | WordPart::ParameterExpansion { operand: text, .. } => self.unparsed(text, scope),
                _ => {}
            }
        }
    }

    fn unparsed(&mut self, text: &str, scope: Scope<'_>) {
        if text.contains("$(") || text.contains('`') {
            self.unknown(scope);
        }
    }

    /// Allows for anything.
    fn unknown(&mut self, scope: Scope<'_>) {
        self.outline.may_read_stdin |= scope.has_stdin;
        (self.outline.shares_stdin, self.outline.shares_a_pipe) = (true, true);
    }

    fn simple(&mut self, simple: &SimpleCommand, scope: Scope<'_>) {
        let words = || [&simple.name].into_iter().chain(&simple.args);
        self.words(words().chain(simple.redirects.iter().map(|it| &it.target)), scope);
        for assignment in &simple.assignments {
            match &assignment.value {
                AssignmentValue::Scalar(word) => self.words([word], scope),
                AssignmentValue::Array(words) => self.words(words, scope),
            }
        }
        let known = words().flat_map(|word| match &word.parts[..] {
            [WordPart::Variable(name)] if name == "@" => scope.arguments.to_vec(),
            _ => vec![literal(word)],
        });
        self.call(&known.collect::<Vec<_>>(), scope.after(&simple.redirects));
    }
}

fn literal(word: &Word) -> Known {
    let texts = word.parts.iter().map(|part| match part {
        WordPart::Literal(text) => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

fn has_long_range(text: &str) -> bool {
    let length = |rest: &str| {
        let mut numbers = rest.split_once('}')?.0.split("..").map(|it| it.parse::<i64>().ok());
        let (first, last, step) =
            (numbers.next()??, numbers.next()??, numbers.next().unwrap_or(Some(1))?);
        Some((first.abs_diff(last) / step.unsigned_abs().max(1)).saturating_add(1))
    };
    text.split('{').skip(1).filter_map(length).any(|length| length > MAX_RANGE)
}
