//! Undo, redo, restore and apply. Each shows what it will change, and then asks.

use std::{cell::RefCell, sync::Arc};

use sandbar_core::{
    Entry, EntryKind, ErrorKind, History, Result, Rewind, RewindOptions, Rewound, Selection,
    text::count,
};

use super::{Chat, interrupted, usage};
use crate::{
    front::Question,
    language::say,
    text::{self, DIM, PLAIN, Row, changes, previews, span, steps},
};

impl Chat<'_> {
    pub(super) async fn history(&self) -> Result<Arc<dyn History>> {
        let Some(live) = self.opened() else { return self.backend.history().await };
        let off =
            self.language().pick("checkpoints are off in this sandbox", "这个沙箱没有开启检查点");
        live.link.history.clone().ok_or_else(|| usage(off))
    }

    /// `/undo`
    pub(super) async fn undo_last(&self, what: &str) -> Result<Vec<Row>> {
        self.undo(match what {
            "" => Selection::LastStep,
            "turn" => Selection::LastTurn,
            id => Selection::Entry(id.into()),
        })
        .await
    }

    pub(super) async fn undo(&self, selection: Selection) -> Result<Vec<Row>> {
        let history = self.history().await?;
        // What is undone is what was shown, even if a job has made another step since.
        let pinned = RefCell::new(selection);
        let undo = async |merge, options: &RewindOptions| {
            let selection = pinned.borrow().clone();
            let rewound = history.rewind(&Rewind::Undo { selection, merge }, options).await?;
            match &rewound.targets[..] {
                [only] => drop(pinned.replace(Selection::Entry(only.id.to_string()))),
                [Entry { turn: Some(turn), .. }, ..] => {
                    drop(pinned.replace(Selection::Turn(turn.clone())))
                }
                _ => {}
            }
            Ok(rewound)
        };
        self.propose(self.language().pick(["Undo", "Undid"], ["撤销", "已撤销"]), undo).await
    }

    pub(super) async fn redo(&self) -> Result<Vec<Row>> {
        let history = self.history().await?;
        let redo = async |_, options: &RewindOptions| {
            let mut rewound = history.rewind(&Rewind::Redo, options).await?;
            // An undo's label names what it took back, which is what is done again.
            rewound.targets.iter_mut().for_each(|undo| undo.kind = EntryKind::Outside);
            Ok(rewound)
        };
        self.propose(self.language().pick(["Redo", "Redid"], ["重做", "已重做"]), redo).await
    }

    pub(super) async fn restore(&self, entry: &Entry) -> Result<Vec<Row>> {
        let history = self.history().await?;
        let rewind =
            Rewind::Restore { checkpoint: entry.id.to_string(), before: false, git: false };
        let restore = async |_, options: &RewindOptions| history.rewind(&rewind, options).await;
        self.propose(
            self.language().pick(["Restore", "Restored to"], ["恢复", "已恢复到"]),
            restore,
        )
        .await
    }

    pub(super) async fn apply(&self) -> Result<Vec<Row>> {
        self.live().await?;
        let apply = async |merge, options: &RewindOptions| self.backend.apply(merge, options).await;
        self.propose(self.language().pick(["Apply", "Applied"], ["应用", "已应用"]), apply).await
    }

    /// Shows a dry run of `act`, and does it if the user agrees and that still holds. It is told
    /// whether to merge.
    async fn propose(
        &self,
        [verb, past]: [&str; 2],
        act: impl AsyncFn(bool, &RewindOptions) -> Result<Rewound>,
    ) -> Result<Vec<Row>> {
        let (language, mut real) = (self.language(), RewindOptions::default());
        let dry = RewindOptions { dry_run: true, force: true, ..RewindOptions::default() };
        let mut accepted = None;
        let done = loop {
            let look = async {
                match act(false, &dry).await {
                    Err(error) if error.kind == ErrorKind::Conflict => {
                        Ok((act(true, &dry).await?, true))
                    }
                    plan => Ok((plan?, false)),
                }
            };
            let (plan, merges) =
                self.unless_stopped(language.pick("Comparing", "正在比较"), look).await?;
            if !accepted.as_ref().is_some_and(|it| previews::agree(it, &plan)) {
                if plan.files.is_empty() && !merges && !plan.git && plan.targets.is_empty() {
                    let nothing =
                        language.pick("There is nothing to change.", "没有需要改动的内容。");
                    return Ok(text::note(nothing));
                }
                let label = match merges {
                    true => {
                        say!(language, "{verb}, with conflict markers", "{verb}，并写入冲突标记")
                    }
                    false => verb.into(),
                };
                let warning = accepted.iter().flat_map(|_| previews::outdated(language));
                let body = warning.chain(previews::whole(&plan, language)).collect();
                self.confirm(verb, body, &label, merges || accepted.is_some()).await?;
                accepted = Some(plan);
                continue;
            }
            match self.during(verb, act(merges, &real)).await {
                // Such as that a background job is writing.
                Err(error) if error.kind == ErrorKind::Conflict && !real.force => {
                    let anyway = say!(language, "{verb} anyway", "仍然{verb}");
                    self.confirm(&anyway, Row::each(&error.message, PLAIN), &anyway, true).await?;
                    real.force = true;
                }
                done => break done?,
            }
        };
        let what = match &done.targets[..] {
            [only] => steps::title(only, language),
            all => language.pick(count(all.len() as u64, "step"), format!("{} 步", all.len())),
        };
        let files = span(format!(" · {}", changes::files(done.files.len() as u64, language)), DIM);
        Ok([
            vec![text::done(format!("{past} {what}")).and(files).clipped()],
            previews::remarks(&done, language),
        ]
        .concat())
    }

    /// Enter accepts, unless it is risky.
    pub(super) async fn confirm(
        &self,
        verb: &str,
        body: Vec<Row>,
        yes: &str,
        is_risky: bool,
    ) -> Result<()> {
        let language = self.language();
        let question = Question::new(
            say!(language, "{verb}?", "{verb}？"),
            [yes, language.pick("Cancel", "取消")],
        );
        let at = self.choose(Question { body, preset: is_risky.into(), ..question }).await?;
        if at == 0 { Ok(()) } else { Err(interrupted()) }
    }
}
