//! `/timeline` and `/diff`.

use std::collections::HashMap;

use sandbar_core::{DiffRange, ErrorKind, History, LogQuery, Result, Selection};

use super::{Chat, interrupted, usage};
use crate::{
    front::{Act, Question, Step, Steps, Update},
    text::{self, Row, diff},
};

/// How many entries are loaded at first. Each time the user reaches the end, ten times as many.
const FIRST_PAGE: usize = 200;

impl Chat<'_> {
    pub(super) async fn timeline(&self) -> Result<()> {
        let browsed = self.browse().await;
        self.front.show(Update::Browsed);
        browsed
    }

    async fn browse(&self) -> Result<()> {
        let history = self.history().await?;
        let (mut limit, mut news) = (FIRST_PAGE, Vec::new());
        let mut picked: Option<(Step, Act)> = None;
        loop {
            let steps =
                Steps { news: std::mem::take(&mut news), ..self.steps(&*history, limit).await? };
            let at = picked.as_ref().and_then(|(step, act)| {
                steps.find(step).map(|at| at + usize::from(*act == Act::More))
            });
            let refresh = async {
                loop {
                    self.stepped.notified().await;
                    self.front.show(Update::Steps(self.steps(&*history, limit).await?));
                }
            };
            let browsed: Result<_> = tokio::select! {
                biased;
                browsed = self.front.browse(&steps, at.unwrap_or(0), &*history) => Ok(browsed),
                failed = refresh => failed,
            };
            picked = browsed?;
            let Some((step, act)) = &picked else { return Ok(()) };
            if *act == Act::More {
                limit *= 10;
                continue;
            }
            match self.act(step, *act).await {
                Ok(None) => return Ok(()),
                Ok(Some(rows)) => {
                    self.tell(rows.clone());
                    (picked, news) = (None, rows);
                }
                Err(error) if error.kind == ErrorKind::Interrupted => {}
                Err(error) => {
                    news = text::error(&error);
                    self.tell(news.clone());
                }
            }
        }
    }

    async fn steps(&self, history: &dyn History, limit: usize) -> Result<Steps> {
        let entries = history.log(&LogQuery { limit: Some(limit), ..LogQuery::default() }).await?;
        if entries.is_empty() {
            let nothing = self
                .language()
                .pick("nothing has run in this project yet", "这个项目还没有任何步骤");
            return Err(ErrorKind::NothingToDo.error(nothing));
        }
        let turns = self
            .begun()
            .ok()
            .map(|live| live.link.sessions.turns(&live.link.session.id))
            .transpose()?;
        let prompts = turns
            .into_iter()
            .flatten()
            .map(|turn| (turn.id, (turn.number, text::headline(&turn.prompt))));
        let (prompts, has_more) = (prompts.collect::<HashMap<_, _>>(), entries.len() == limit);
        let entries = entries.into_iter().map(|entry| Step::Entry {
            prompt: entry.turn.as_ref().and_then(|turn| prompts.get(turn)).cloned(),
            entry: entry.into(),
        });
        let all = self.is_copy().then_some(Step::Unapplied).into_iter().chain(entries).collect();
        Ok(Steps { all, has_more, news: Vec::new() })
    }

    fn is_copy(&self) -> bool {
        let place = &self.status.borrow().place;
        place.sandbox.is_some() && place.spec.copy
    }

    /// Returns what came of it, or nothing if the user is to see the conversation now.
    async fn act(&self, step: &Step, mut act: Act) -> Result<Option<Vec<Row>>> {
        let language = self.language();
        if act == Act::Choose {
            let words = step.acts().iter().map(|act| act.words(language));
            let choices = words.map(|(_, name, does)| (name.into(), does.into()));
            let back = (language.pick("back", "返回").into(), String::new());
            let title = language.pick("With this step", "对这一步").into();
            // In plain lines this follows every look at a step, where Enter is meant as "go on".
            let preset = if self.front.has_keys() { 0 } else { step.acts().len() };
            let choices = choices.chain([back]).collect();
            let at =
                self.choose(Question { title, choices, preset, ..Question::default() }).await?;
            act = *step.acts().get(at).ok_or_else(interrupted)?;
        }
        if self.work.try_lock().is_err() {
            return Err(usage(language.pick(
                "the agent is at work: wait for it, or close this and stop it",
                "代理正在工作：请等待，或关闭时间线后停止它",
            )));
        }
        let _work = self.begin_work().await;
        let Step::Entry { entry, prompt } = step else { return self.apply().await.map(Some) };
        match (act, prompt.as_ref().map(|(number, _)| *number)) {
            (Act::Restore, _) => self.restore(entry).await.map(Some),
            (Act::Rewind, Some(turn)) => self.rewind(turn).await.map(|()| None),
            (Act::Fork, turn) => self.fork(entry, turn).await.map(|()| None),
            _ => self.undo(Selection::Entry(entry.id.to_string())).await.map(Some),
        }
    }

    pub(super) async fn diff(&self) -> Result<()> {
        let language = self.language();
        let (range, title) = match self.is_copy() {
            true => (DiffRange::Unapplied, language.pick("Not yet applied", "尚未应用的改动")),
            false => (
                DiffRange::Of(Selection::LastTurn),
                language.pick("What the last prompt changed", "上一条消息带来的改动"),
            ),
        };
        let rows = diff::load(&*self.history().await?, range, language).await?;
        self.front.show(Update::Page(title.into(), rows));
        Ok(())
    }
}
