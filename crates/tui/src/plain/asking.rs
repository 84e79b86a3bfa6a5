//! Questions and the timeline, as numbered lists that a line answers.

use std::{io, time::Instant};

use rustix::termios::{
    LocalModes, OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr,
};
use sandbar_core::History;
use tokio::sync::oneshot;

use super::Plain;
use crate::{
    front::{Act, Question, READING_TIME, Reply, Step, Steps, Typing},
    language::say,
    text::{self, ACCENT, BOLD, DIM, PLAIN, Row, diff, span, steps},
};

const LISTED: usize = 20;

impl Plain {
    pub(super) async fn put(&self, question: Question) -> Option<Reply> {
        let (_turn, language) = (self.turn.lock().await, self.printer.lock().language);
        let mut rows =
            [vec![Row::styled(&question.title, ACCENT.bold())], question.body.clone()].concat();
        let mut listed = question.matching("");
        let _hidden = (question.typing == Typing::Secret).then(Hidden::new);
        // Enter alone accepts only what the user has asked for.
        let preset =
            Some(question.preset).filter(|at| !question.is_sudden && *at < question.choices.len());
        loop {
            rows.extend(listed.iter().take(LISTED).map(|&at| {
                let (label, remark) = &question.choices[at];
                Row::new([span(label, PLAIN), span(format!("  {remark}"), DIM)])
                    .after(format!("{:3}. ", at + 1))
            }));
            let rest = listed.len().saturating_sub(LISTED);
            rows.extend((rest > 0).then(|| {
                Row::styled(
                    say!(
                        language,
                        "… {rest} more: type a word to filter",
                        "… 另有 {rest} 项：输入文字可筛选"
                    ),
                    DIM,
                )
            }));
            let line = self.read(&std::mem::take(&mut rows), preset, question.is_sudden).await?;
            let number =
                line.parse::<usize>().ok().filter(|it| (1..=question.choices.len()).contains(it));
            if let Some(at) = number.map(|it| it - 1).or(preset.filter(|_| line.is_empty())) {
                return Some(Reply::Chosen(at));
            }
            listed = question.matching(&line);
            let is_label = |at: &usize| question.choices[*at].0.eq_ignore_ascii_case(&line);
            let is_initial = |at: &usize| {
                line.len() == 1 && question.choices[*at].0.to_lowercase().starts_with(&line)
            };
            match (question.typing, &listed[..]) {
                (Typing::Replies | Typing::Secret, _) | (Typing::FiltersOrReplies, []) => {
                    return Some(Reply::Typed(line));
                }
                _ if listed.iter().any(is_label) => {
                    return listed.into_iter().find(is_label).map(Reply::Chosen);
                }
                (Typing::Nothing, _) if listed.iter().filter(|at| is_initial(at)).count() == 1 => {
                    return listed.into_iter().find(is_initial).map(Reply::Chosen);
                }
                (Typing::Nothing, _) | (_, []) => listed = question.matching(""),
                _ => {}
            }
        }
    }

    pub(super) async fn pick_step(
        &self,
        timeline: &Steps,
        from: usize,
        history: &dyn History,
    ) -> Option<(Step, Act)> {
        let (_turn, language) = (self.turn.lock().await, self.printer.lock().language);
        let mut first = from - from % LISTED;
        let at = loop {
            let listed =
                timeline.all.iter().enumerate().skip(first).take(LISTED).map(|(at, step)| {
                    let [title, tally] = steps::summary(step, PLAIN, language);
                    Row::new([title, vec![span("  ", PLAIN)], tally].concat())
                        .after(format!("{:3}. ", at + 1))
                });
            let advice = language.pick(
                "A number shows that step, m lists more, and Enter leaves.",
                "输入编号查看该步，m 显示更多，Enter 退出。",
            );
            let title =
                Row::styled(language.pick("Timeline, newest first", "时间线，最新在前"), BOLD);
            let rows: Vec<_> =
                [title].into_iter().chain(listed).chain([Row::styled(advice, DIM)]).collect();
            let line = self.read(&rows, None, false).await.filter(|line| !line.is_empty())?;
            match line.parse::<usize>() {
                Ok(number) if (1..=timeline.all.len()).contains(&number) => break number - 1,
                _ if line == "m" && first + LISTED < timeline.all.len() => first += LISTED,
                _ if line == "m" && timeline.has_more => {
                    return Some((timeline.all.last()?.clone(), Act::More));
                }
                _ => {}
            }
        };
        let step = &timeline.all[at];
        let rows = diff::load(history, step.range(), language)
            .await
            .unwrap_or_else(|error| text::error(&error));
        self.printer.lock().print(&[steps::heading(step, language), rows].concat());
        Some((step.clone(), Act::Choose))
    }

    /// Prints rows, and reads the line that answers them. There is none after Ctrl-C.
    async fn read(&self, rows: &[Row], preset: Option<usize>, is_sudden: bool) -> Option<String> {
        self.printer.lock().print_apart(rows);
        loop {
            if is_sudden {
                // Half a message must not become the start of an answer.
                let _ = tcflush(io::stdin(), QueueSelector::IFlush);
            }
            let ((sender, line), asked) = (oneshot::channel(), Instant::now());
            *self.listener.lock() = Some((sender, is_sudden));
            self.printer.lock().write(&preset.map_or("> ".into(), |at| format!("[{}] > ", at + 1)));
            let line: String = line.await.ok()?;
            if !is_sudden || asked.elapsed() >= READING_TIME {
                return Some(line.trim().into());
            }
        }
    }
}

/// While it lives, the terminal does not echo what is typed.
struct Hidden(Option<Termios>);

impl Hidden {
    fn new() -> Self {
        let before = tcgetattr(io::stdin()).ok();
        if let Some(mut modes) = before.clone() {
            modes.local_modes = (modes.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, &modes);
        }
        Self(before)
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        if let Some(modes) = &self.0 {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}
