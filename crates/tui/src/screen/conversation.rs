//! The conversation on the screen. Each item is laid out when it comes into view, and only again
//! if it or the width has changed.

use ratatui::text::Line;
use sandbar_agent::Event;

use super::scroll::{Lines, Scroll};
use crate::{
    Language,
    text::{DIM, Row, markdown},
    transcript::{self, Call, Fold},
};

/// A reply is cut into items of about this many bytes, so that more text lays out only the last.
const PART: usize = 2048;

pub struct Conversation {
    items: Vec<Slot>,
    /// The first item of the reply that is streaming in.
    reply: Option<usize>,
    /// The item of the call that is running.
    call: Option<usize>,
    pub is_unfolded: bool,
    pub scroll: Scroll,
}

enum Item {
    Rows(Vec<Row>),
    Remark(Box<Event>),
    Thought(String),
    Text(String),
    Call(Box<Call>),
}

struct Slot {
    item: Item,
    has_gap: bool,
    laid_out: Option<((usize, bool, Language), Lines)>,
}

impl Default for Conversation {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            reply: None,
            call: None,
            is_unfolded: false,
            scroll: Scroll::following(),
        }
    }
}

impl Conversation {
    pub fn say(&mut self, rows: Vec<Row>) {
        self.push(Item::Rows(rows));
    }

    pub fn add(&mut self, event: Event) {
        match event {
            Event::Thinking { text } => match self.last() {
                Some(Item::Thought(thought)) => *thought += &text,
                _ => self.push(Item::Thought(text)),
            },
            Event::Text { text } => self.stream(&text),
            // What streamed stays if it is right, and with it the place that the user has scrolled to.
            Event::Reply { text, .. } if self.streamed() == text => self.reply = None,
            Event::Reply { text, .. } => {
                self.void_reply();
                self.push(Item::Text(text));
            }
            Event::Retry { .. } => {
                self.void_reply();
                self.push(Item::Remark(event.into()));
            }
            Event::ToolCall { name, arguments, .. } => {
                self.call = Some(self.items.len());
                self.push(Item::Call(Call::new(&name, &arguments).into()));
            }
            Event::Output { text, .. } => self.with_call(|call| call.add_output(&text)),
            Event::ToolResult { .. } => self.with_call(|call| call.finish(event)),
            _ => {
                if matches!(event, Event::Result(_)) {
                    self.reply = None;
                }
                if !transcript::remark(&event, false, Language::English).is_empty() {
                    self.push(Item::Remark(event.into()));
                }
            }
        }
    }

    pub fn window(
        &mut self,
        width: usize,
        height: usize,
        language: Language,
    ) -> Vec<Line<'static>> {
        let look = (width, self.is_unfolded, language);
        self.scroll.window(self.items.len(), height, |at| self.items[at].lines(look))
    }

    fn push(&mut self, item: Item) {
        let is_blank = |slot: &&Slot| match &slot.item {
            Item::Text(text) => text.is_empty(),
            other => matches!(other, Item::Thought(_)),
        };
        let has_gap =
            match (self.items.iter().rfind(|slot| !is_blank(slot)).map(|it| &it.item), &item) {
                (Some(Item::Call(last)), Item::Call(next)) => !(last.is_quiet() && next.is_quiet()),
                (Some(Item::Call(_)), Item::Remark(event)) => {
                    !matches!(**event, Event::Todos { .. })
                }
                _ => true,
            };
        self.items.push(Slot { item, has_gap, laid_out: None });
    }

    /// The last item, to be changed.
    fn last(&mut self) -> Option<&mut Item> {
        self.items.last_mut().map(Slot::change)
    }

    fn with_call(&mut self, change: impl FnOnce(&mut Call)) {
        if let Some(Item::Call(call)) =
            self.call.and_then(|at| self.items.get_mut(at)).map(Slot::change)
        {
            change(call);
        }
    }

    fn stream(&mut self, more: &str) {
        let is_streaming = self.reply.is_some();
        self.reply.get_or_insert(self.items.len());
        let Some(Item::Text(text)) = self.last().filter(|_| is_streaming) else {
            return self.push(Item::Text(more.into()));
        };
        let parts_before = text.len() / PART;
        *text += more;
        if text.len() / PART > parts_before
            && let start @ 1.. = markdown::last_block(text)
        {
            let rest = text.split_off(start);
            self.push(Item::Text(rest));
        }
    }

    fn streamed(&self) -> String {
        let since = &self.items[self.reply.unwrap_or(self.items.len())..];
        since.iter().map(|slot| if let Item::Text(text) = &slot.item { text } else { "" }).collect()
    }

    fn void_reply(&mut self) {
        let since = self.items.split_off(self.reply.take().unwrap_or(self.items.len()));
        self.items.extend(since.into_iter().filter(|slot| !matches!(slot.item, Item::Text(_))));
    }
}

impl Slot {
    fn change(&mut self) -> &mut Item {
        self.laid_out = None;
        &mut self.item
    }

    fn lines(&mut self, look: (usize, bool, Language)) -> Lines {
        if let Some((_, lines)) = self.laid_out.as_ref().filter(|(old, _)| *old == look) {
            return lines.clone();
        }
        let (width, is_unfolded, language) = look;
        let rows = match &self.item {
            Item::Rows(rows) => rows.clone(),
            Item::Remark(event) => transcript::remark(event, is_unfolded, language),
            Item::Thought(_) if !is_unfolded => Vec::new(),
            Item::Thought(text) => Row::marked("  ".into(), Row::each(text.trim(), DIM.italic())),
            Item::Text(text) => {
                Row::marked("  ".into(), markdown::rows(text, width.saturating_sub(2)))
            }
            Item::Call(call) => {
                call.rows(if is_unfolded { Fold::Unfolded } else { Fold::Folded }, language)
            }
        };
        let gap = (self.has_gap && !rows.is_empty()).then(Line::default);
        let lines: Lines =
            gap.into_iter().chain(rows.iter().flat_map(|row| row.lines(width))).collect();
        self.laid_out = Some((look, lines.clone()));
        lines
    }
}
