//! Rewind and fork: the ways back that take the conversation along.

use sandbar_agent::{Request, Rewound, What};
use sandbar_core::{Entry, Error, Result, text::count};

use super::{Chat, interrupted};
use crate::{
    Link, Parting,
    front::{Question, Typing, Update},
    language::say,
    text::{self, BOLD, DIM, PLAIN, Row, changes, figures, headline, previews, span},
};

impl Chat<'_> {
    /// `/rewind`
    pub(super) async fn pick_prompt(&self) -> Result<()> {
        let (live, language) = (self.begun()?, self.language());
        let turns: Vec<_> =
            live.link.sessions.turns(&live.link.session.id)?.into_iter().rev().collect();
        let choices =
            turns.iter().map(|turn| (headline(&turn.prompt), figures::ago(turn.time, language)));
        let question = Question::open(
            language.pick("Go back to before which prompt?", "退回到哪条消息之前？"),
            Typing::Filters,
        );
        let at = self.choose(Question { choices: choices.collect(), ..question }).await?;
        self.rewind(turns[at].number).await
    }

    /// Takes back a turn and all after it.
    pub(super) async fn rewind(&self, turn: u32) -> Result<()> {
        let rewind = async |what, dry_run| {
            self.request(Request::Rewind { turn: Some(turn), what, dry_run })
                .await?
                .ok_or_else(interrupted)
        };
        let mut accepted: Option<Box<Rewound>> = None;
        let mut what = What::Both;
        loop {
            let (plan, obstacle) = match rewind(What::Both, true).await {
                Ok(plan) => (plan, Vec::new()),
                // Its hint is about flags, and the choices say the same.
                Err(error) => (
                    rewind(What::Conversation, true).await?,
                    text::error(&Error { hint: None, ..error }),
                ),
            };
            let warning = match accepted.as_ref().map(|it| (&it.files, &plan.files)) {
                None => Vec::new(),
                Some(_) if what == What::Conversation => break,
                Some((Some(old), Some(new))) if previews::agree(old, new) => break,
                Some(_) => previews::outdated(self.language()),
            };
            what = self.ask_what_to_rewind(&plan, [warning, obstacle].concat()).await?;
            accepted = Some(plan);
        }
        self.show_rewound(*rewind(what, false).await?)
    }

    /// With a warning, Enter alone cancels.
    async fn ask_what_to_rewind(&self, plan: &Rewound, warning: Vec<Row>) -> Result<What> {
        let language = self.language();
        let ways: &[_] = match plan.files {
            Some(_) => &[
                (What::Both, language.pick("Rewind files and conversation", "回退文件和对话")),
                (What::Conversation, language.pick("Only the conversation", "只回退对话")),
                (What::Files, language.pick("Only the files", "只回退文件")),
            ],
            None => &[(What::Conversation, language.pick("Rewind the conversation", "回退对话"))],
        };
        let (number, prompts) = (plan.turns, count(plan.turns.into(), "prompt"));
        let preset = if warning.is_empty() { 0 } else { ways.len() };
        let mut body = vec![
            Row::styled(headline(&plan.prompt), BOLD)
                .after(span(language.pick("To before ", "退回到这条之前："), DIM))
                .clipped(),
            Row::styled(
                say!(
                    language,
                    "{prompts} will leave the conversation",
                    "对话将去掉 {number} 条消息"
                ),
                PLAIN,
            ),
        ];
        body.extend(warning);
        body.extend(plan.files.iter().flat_map(|files| previews::files(files, language)));
        let labels = ways.iter().map(|(_, label)| *label).chain([language.pick("Cancel", "取消")]);
        let question = Question::new(language.pick("Rewind?", "回退？"), labels);
        let at = self.choose(Question { body, preset, ..question }).await?;
        ways.get(at).map(|(what, _)| *what).ok_or_else(interrupted)
    }

    fn show_rewound(&self, done: Rewound) -> Result<()> {
        let language = self.language();
        let (number, prompts) = (done.turns, count(done.turns.into(), "prompt"));
        let files = changes::files(done.files.map_or(0, |it| it.files.len() as u64), language);
        let mut rows = vec![text::done(match done.what {
            What::Both => {
                say!(language, "Rewound {prompts} and {files}", "已回退 {number} 条消息和 {files}")
            }
            What::Conversation => say!(language, "Rewound {prompts}", "已回退 {number} 条消息"),
            What::Files => say!(language, "Rewound {files}", "已回退 {files}"),
        })];
        rows.extend(done.backup.map(|id| {
            Row::styled(
                say!(
                    language,
                    "/resume {id} has the conversation as it was",
                    "/resume {id} 可找回原来的对话"
                ),
                DIM,
            )
            .after("  ")
        }));
        if done.what == What::Files {
            self.tell(rows);
            return Ok(());
        }
        let live = self.opened().ok_or_else(interrupted)?;
        let Link { sessions, session, .. } = &live.link;
        let events = sessions.events(&session.id)?;
        self.change_status(|status| {
            let spent = status.usage;
            status.context = None;
            events.iter().for_each(|event| status.follow(event));
            status.usage = spent;
        });
        self.front.show(Update::Conversation(events));
        self.tell(rows);
        self.hand_back(Some(done.prompt));
        Ok(())
    }

    /// Goes on from an entry in a copy, with the conversation up to the end of `turn`.
    pub(super) async fn fork(&self, entry: &Entry, turn: Option<u32>) -> Result<()> {
        let (language, verb) = (self.language(), self.language().pick("Fork", "分叉"));
        let about = language.pick(
            "A new session goes on in a copy of the files as they were after this step. Your directory and this session stay as they are.",
            "新会话将在这一步之后的文件副本中继续。你的目录和当前会话保持不变。",
        );
        self.confirm(
            verb,
            vec![previews::target(entry, language), Row::styled(about, PLAIN)],
            verb,
            false,
        )
        .await?;
        self.live().await?;
        let fork = async {
            let _changing = self.changing.lock().await;
            self.backend.fork(&entry.id, turn).await
        };
        let session = self.during(language.pick("Copying", "正在复制"), fork).await?;
        self.switch_to(&session, Parting::ForAFork).await?;
        self.tell([text::done(language.pick(
            "Forked. This is a copy: /apply merges its changes into your directory.",
            "已分叉。这是一个副本：/apply 可把改动合并到你的目录。",
        ))]);
        Ok(())
    }
}
