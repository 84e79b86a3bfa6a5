//! Puts the parts of the screen together.

use std::time::Instant;

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
};
use sandbar_agent::Mode;

use super::{
    Screen, TICK,
    panel::{Panel, put, rule},
};
use crate::{
    language::say,
    text::{ACCENT, BAD, DIM, PLAIN, SHELL, WARY, clip, figures, headline, hints, span, spread},
};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const QUEUE_LINES: usize = 3;

impl Screen {
    pub(super) fn draw(&mut self, frame: &mut Frame, now: Instant) {
        self.drop_abandoned(now);
        let (width, height) = (usize::from(frame.area().width), usize::from(frame.area().height));
        let area = self.panel(width, height, now).draw(frame);
        self.panel_top = area.bottom();
        let (buffer, height) = (frame.buffer_mut(), usize::from(area.height));
        if let Some((title, page)) = &mut self.page {
            put(&[rule(&[span(&*title, ACCENT.bold())], width, DIM)], area, buffer);
            let lines = page.window(width.saturating_sub(2), height.saturating_sub(1));
            put(&lines, Rect { x: 2, y: 1, height: area.height.saturating_sub(1), ..area }, buffer);
        } else if let Some(timeline) = &mut self.timeline {
            timeline.draw(area, buffer);
        } else {
            let language = self.status.language;
            put(&self.conversation.window(width, height.saturating_sub(1), language), area, buffer);
            if !self.conversation.scroll.is_at_end() && height > 1 {
                let more = span(
                    language.pick("↓ newer below: End  ", "↓ 下方有更新的内容：End  "),
                    ACCENT,
                );
                buffer.set_line(0, area.bottom() - 1, &spread(&[], &[more], width), area.width);
            }
        }
    }

    /// All that stands at the bottom.
    fn panel(&mut self, width: usize, height: usize, now: Instant) -> Panel {
        let (language, is_answering) = (self.status.language, self.is_answering(now));
        let is_typing = !self.is_covered() && !self.composer.editor.is_empty();
        if let Some(dialog) = self.dialogs.last_mut() {
            let editor = match dialog.is_sudden() && is_typing {
                true => self.composer.panel(width, height / 2, "", !is_answering),
                false => Panel::default(),
            };
            let room = (height * 4 / 5).max(12).min(height).saturating_sub(editor.lines.len());
            let mut panel = dialog.panel(width, room, is_answering, language);
            panel.append(editor);
            return panel;
        }
        let (mut panel, activity) = (Panel::default(), self.activity(width, now));
        if self.page.is_some() {
            let keys = [
                ("↑↓ PgUp PgDn", language.pick("scroll", "滚动")),
                ("Esc", language.pick("close", "关闭")),
            ];
            panel.lines = vec![rule(&[], width, DIM), spread(&[], &hints(&keys), width)];
            return panel;
        }
        if let Some(timeline) = &self.timeline {
            return timeline.footer(width, activity);
        }

        // A line that is taken up at once should not flash by in the queue.
        let queue = if activity.is_some() { &self.queue[..] } else { &[] };
        panel.lines.extend(activity);
        let queued = |text: &str| clip(&[span("  ↳ ", ACCENT), span(headline(text), DIM)], width);
        panel.lines.extend(queue.iter().take(QUEUE_LINES).map(|text| queued(text)));
        let rest = queue.len().saturating_sub(QUEUE_LINES);
        panel.lines.extend(
            (rest > 0).then(|| queued(&say!(language, "and {rest} more", "另有 {rest} 条"))),
        );
        let invitation = match self.doing {
            Some(_) => {
                language.pick("What you send now waits for its turn", "现在发送的消息会排队")
            }
            None => language.pick(
                "Ask for anything · / commands · @ files · ! shell",
                "输入任务 · / 命令 · @ 文件 · ! shell",
            ),
        };
        panel.append(self.composer.panel(width, height, invitation, true));
        let menu = self.composer.menu_lines(width, height, language);
        panel.lines.extend(if menu.is_empty() { vec![self.status_line(width)] } else { menu });
        panel
    }

    fn activity(&self, width: usize, now: Instant) -> Option<Line<'static>> {
        let (doing, since) = self.doing.as_ref()?;
        let taken = now.saturating_duration_since(*since);
        let ticks = taken.div_duration_f32(TICK) as usize;
        let stop = if self.is_covered() {
            ""
        } else {
            self.status.language.pick(" · Esc stops", " · Esc 停止")
        };
        let line = [
            span(format!("{} ", SPINNER[ticks % SPINNER.len()]), ACCENT),
            span(self.progress.as_ref().unwrap_or(doing), PLAIN),
            span(format!(" · {}{stop}", figures::seconds(taken.as_secs())), DIM),
        ];
        (ticks > 0).then(|| clip(&line, width))
    }

    fn status_line(&self, width: usize) -> Line<'static> {
        let (status, language) = (&self.status, self.status.language);
        let place = &status.place;
        let id = place.sandbox.as_ref().map(|id| format!(" {id:.8}")).unwrap_or_default();
        let mut facts = vec![
            span(
                status.mode.to_string(),
                if status.mode == Mode::Code { DIM } else { SHELL.bold() },
            ),
            span(format!("{}{id}", place.driver), DIM),
        ];
        facts.extend(place.spec.copy.then(|| span(language.pick("copy", "副本"), WARY)));
        let is_open = place.spec.network.all || !place.spec.is_confined();
        facts.push(span(place.network(language), if is_open { WARY } else { DIM }));
        facts.extend(
            (!place.spec.checkpoints).then(|| span(language.pick("no undo", "不可撤销"), BAD)),
        );
        let facts: Vec<_> = facts.into_iter().flat_map(|fact| [span(" · ", DIM), fact]).collect();

        let mut spent = Vec::from_iter(status.context.map(|context| match context.window {
            Some(window) => {
                let share = context.tokens.saturating_mul(100).div_ceil(window.max(1));
                span(
                    say!(language, "{share}% context", "上下文 {share}%"),
                    if share >= 80 { WARY } else { DIM },
                )
            }
            None => span(format!("{} tokens", figures::tokens(context.tokens)), DIM),
        }));
        let about = if status.usage.estimated { "~" } else { "" };
        spent.extend(status.usage.cost.map(|cost| span(format!(" · {about}{cost}"), DIM)));

        let name = if status.model.is_empty() {
            language.pick("no model", "未选模型")
        } else {
            &status.model
        };
        // A long name gives way, and not what the sandbox may do.
        let others: usize = facts.iter().chain(&spent).map(Span::width).sum();
        let model =
            clip(&[span(format!("  {name}"), DIM)], width.saturating_sub(others + 1).max(10));
        spread(&[model.spans, facts].concat(), &spent, width)
    }
}
