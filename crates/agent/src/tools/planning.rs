//! The tools that touch no file: the to-do list, and a question to the user.

use async_trait::async_trait;
use sandbar_core::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{Answer, Context, Question, Tool, Toolbox};

const MAX_TODOS: usize = 100;
const MAX_OPTIONS: usize = 10;
/// The most bytes in an item or an option.
const MAX_ITEM: usize = 1000;
const MAX_QUESTION: usize = 10_000;

/// An item of the model's to-do list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    /// What is to be done.
    pub text: String,
    /// How far it is.
    #[serde(default)]
    pub status: TodoStatus,
}

/// How far an item is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    /// Not begun.
    #[default]
    Pending,
    /// Being worked on.
    InProgress,
    /// Finished.
    #[serde(alias = "completed")]
    Done,
}

#[derive(Deserialize)]
pub(super) struct SetTodos {
    items: Vec<Todo>,
}

#[async_trait]
impl Tool for SetTodos {
    async fn run(&self, tools: &Toolbox, _: &Context<'_>) -> Result<Answer> {
        check("items", self.items.iter().map(|item| &item.text), MAX_TODOS)?;
        tools.remember(|state| state.todos.clone_from(&self.items));
        let done = self.items.iter().filter(|item| item.status == TodoStatus::Done).count();
        let output = format!("{done} of {} done", self.items.len());
        Ok(Answer { todos: Some(self.items.clone()), ..Answer::saying(output) })
    }
}

#[async_trait]
impl Tool for Question {
    async fn run(&self, _: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        if self.question.trim().is_empty() || self.question.len() > MAX_QUESTION {
            return Err(ErrorKind::Usage.error(format!("a question has 1 to {MAX_QUESTION} bytes")));
        }
        check("options", self.options.iter(), MAX_OPTIONS)?;
        match context.stop.run_until_cancelled(context.front.ask(self)).await {
            Some(Some(answer)) if !answer.trim().is_empty() => Ok(Answer::saying(answer)),
            Some(_) if !context.stop.is_cancelled() => Ok(Answer {
                advice: vec![
                    "do not ask again: take the most reasonable course, and say in the end which \
                     you took. If it could do harm, stop and put the question in your answer"
                        .into(),
                ],
                ..Answer::saying("nobody answered")
            }),
            _ => Err(ErrorKind::Interrupted.error("the turn was stopped before the user answered")),
        }
    }
}

fn check<'a>(
    what: &str,
    mut texts: impl ExactSizeIterator<Item = &'a String>,
    limit: usize,
) -> Result<()> {
    if texts.len() > limit || texts.any(|text| text.trim().is_empty() || text.len() > MAX_ITEM) {
        let rule = format!("give at most {limit} {what}, each of 1 to {MAX_ITEM} bytes");
        return Err(ErrorKind::Usage.error(rule));
    }
    Ok(())
}
