//! A question at the bottom of the screen.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};
use tokio::sync::oneshot;

use super::{
    editor::Editor,
    panel::{Panel, choice, rule},
    scroll::{Highlight, Pager},
};
use crate::{
    Language,
    front::{Question, READING_TIME, Reply, Typing},
    text::{ACCENT, DIM, WARY, clip, hints, span},
};

const MAX_CHOICES: usize = 10;

pub struct Dialog {
    question: Question,
    pub body: Pager,
    pub field: Editor,
    /// The choices that what was typed leaves.
    matching: Vec<usize>,
    highlight: Highlight,
    /// When it starts to take keys.
    pub ready_at: Instant,
    /// Whether the user has turned to it from a message that they were typing.
    pub is_reached: bool,
    reply: oneshot::Sender<Reply>,
}

impl Dialog {
    pub fn new(mut question: Question, now: Instant) -> (Self, oneshot::Receiver<Reply>) {
        let (reply, receiver) = oneshot::channel();
        let mut dialog = Self {
            body: Pager::new(std::mem::take(&mut question.body)),
            field: if question.typing == Typing::Secret {
                Editor::secret()
            } else {
                Editor::default()
            },
            matching: question.matching(""),
            highlight: Highlight::on(question.preset),
            ready_at: now,
            is_reached: false,
            question,
            reply,
        };
        dialog.hold(now);
        (dialog, receiver)
    }

    pub fn is_sudden(&self) -> bool {
        self.question.is_sudden
    }

    pub fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    pub fn takes_text(&self) -> bool {
        self.question.typing != Typing::Nothing
    }

    /// Keeps a sudden question from taking keys for a moment.
    pub fn hold(&mut self, now: Instant) {
        if self.is_sudden() {
            (self.ready_at, self.is_reached) = (now + READING_TIME, false);
        }
    }

    pub fn answer(self, reply: Reply) {
        drop(self.reply.send(reply));
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Reply> {
        let count = self.matching.len();
        match key.code {
            KeyCode::Enter => return self.reply(),
            KeyCode::Up | KeyCode::BackTab => self.highlight.step(-1, count),
            KeyCode::Down | KeyCode::Tab => self.highlight.step(1, count),
            KeyCode::PageUp => self.body.scroll.by_pages(-1),
            KeyCode::PageDown => self.body.scroll.by_pages(1),
            _ if self.takes_text() => {
                self.field.press(key);
                self.filter();
            }
            KeyCode::Char(digit @ '1'..='9') if (digit as usize - '1' as usize) < count => {
                self.highlight.at = digit as usize - '1' as usize;
            }
            _ => {}
        }
        None
    }

    pub fn filter(&mut self) {
        if matches!(self.question.typing, Typing::Filters | Typing::FiltersOrReplies) {
            self.matching = self.question.matching(&self.field.text());
            self.highlight = Highlight::default();
        }
    }

    fn reply(&self) -> Option<Reply> {
        let typed = || Reply::Typed(self.field.text().trim().into());
        let chosen = self.matching.get(self.highlight.at).map(|&at| Reply::Chosen(at));
        match self.question.typing {
            Typing::Nothing | Typing::Filters => chosen,
            Typing::Replies if !self.field.is_empty() => Some(typed()),
            _ => chosen.or_else(|| Some(typed())),
        }
    }

    /// Lays it out in at most `height` lines. The body gives way first, and then the choices.
    pub fn panel(
        &mut self,
        width: usize,
        height: usize,
        has_keys: bool,
        language: Language,
    ) -> Panel {
        let field =
            if self.takes_text() { self.field.lay_out(width.saturating_sub(2), 3) } else { 0 };
        let room = height.saturating_sub(3 + field);
        let choices = self.choices(width, MAX_CHOICES.min(room.saturating_sub(2).max(1)), has_keys);
        let body =
            self.body.window(width.saturating_sub(2), room.saturating_sub(choices.len() + 1));

        let style = if self.is_sudden() { WARY } else { ACCENT };
        let mut panel = Panel::default();
        panel.lines.push(rule(&[span(&self.question.title, style.bold())], width, style));
        let has_body = !body.is_empty();
        let indented =
            |line: Line<'static>| Line::from([vec![Span::raw("  ")], line.spans].concat());
        panel.lines.extend(body.into_iter().map(indented));
        if !self.body.scroll.is_at_end() {
            let more = language.pick("  ↓ there is more: PgDn", "  ↓ 还有更多：PgDn");
            panel.lines.push(clip(&[span(more, WARY)], width));
        } else if has_body {
            panel.lines.push(Line::default());
        }
        let replies = self.question.typing == Typing::Replies;
        let (above, below) = if replies { (choices, Vec::new()) } else { (Vec::new(), choices) };
        panel.lines.extend(above);
        if self.takes_text() {
            let invitation = match self.question.typing {
                Typing::Filters | Typing::FiltersOrReplies => {
                    language.pick("Type to filter", "输入以筛选")
                }
                _ if self.matching.is_empty() => "",
                _ => language.pick("Or answer in your own words", "或者直接输入回答"),
            };
            panel.add_field(&self.field, field, span("› ", DIM), invitation, has_keys);
        }
        panel.lines.extend(below);
        panel.lines.push(Line::default());
        panel.lines.push(clip(&self.keys(has_keys, language), width));
        panel
    }

    fn choices(&mut self, width: usize, most: usize, has_keys: bool) -> Vec<Line<'static>> {
        let is_live =
            has_keys && (self.question.typing != Typing::Replies || self.field.is_empty());
        let window = self.highlight.window(self.matching.len(), most);
        let label = |at: usize| {
            let number = if self.takes_text() { String::new() } else { format!("{}. ", at + 1) };
            number + &self.question.choices[self.matching[at]].0
        };
        let widest = window.clone().map(|at| Span::raw(label(at)).width()).max().unwrap_or(0);
        let line = |at: usize| {
            let remark = &self.question.choices[self.matching[at]].1;
            choice(&label(at), widest, remark, is_live && at == self.highlight.at, width)
        };
        window.map(line).collect()
    }

    fn keys(&self, has_keys: bool, language: Language) -> Vec<Span<'static>> {
        let back = if self.is_sudden() {
            language.pick("stop", "停止")
        } else {
            language.pick("cancel", "取消")
        };
        let keys = [
            ("↑↓", language.pick("choose", "选择")),
            ("Enter", language.pick("accept", "确认")),
            ("Esc", back),
        ];
        let keys = keys.into_iter().filter(|(key, _)| match *key {
            "↑↓" => !self.matching.is_empty(),
            "Enter" => has_keys,
            _ => true,
        });
        let mut spans = [vec![Span::raw("  ")], hints(&keys.collect::<Vec<_>>())].concat();
        if self.matching.len() > MAX_CHOICES {
            spans.push(span(format!("{}/{}", self.highlight.at + 1, self.matching.len()), DIM));
        }
        spans
    }
}
