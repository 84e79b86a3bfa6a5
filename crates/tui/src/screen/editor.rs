//! The box that the user types in: several lines, history and paste.

use std::collections::HashSet;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::{
    buffer::{Buffer, CellWidth},
    layout::Rect,
    text::Span,
    widgets::Widget,
};
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use crate::text::{PLAIN, span};

/// A paste with more lines or bytes than these shows as a token, which stands for it.
const FOLDED_PASTE: (usize, usize) = (8, 1000);
/// The same for a message that comes back, which the user will want to edit.
const FOLDED_MESSAGE: (usize, usize) = (100, 10_000);

pub struct Editor {
    area: TextArea<'static>,
    /// Each token, and the text that it stands for.
    pastes: Vec<(String, String)>,
    history: Vec<String>,
    /// While the history is shown: which of it, and what was being typed before.
    recalled: Option<(usize, String)>,
    canvas: Buffer,
}

impl Default for Editor {
    fn default() -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(PLAIN);
        // The terminal's own cursor is used, since an input method shows its candidates there.
        area.set_cursor_style(PLAIN);
        area.set_selection_style(PLAIN.reversed());
        Self {
            area,
            pastes: Vec::new(),
            history: Vec::new(),
            recalled: None,
            canvas: Buffer::default(),
        }
    }
}

impl Editor {
    /// One that never shows what is typed.
    pub fn secret() -> Self {
        let mut editor = Self::default();
        editor.area.set_mask_char('•');
        editor
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn first_line(&self) -> &str {
        &self.area.lines()[0]
    }

    pub fn is_recalling(&self) -> bool {
        self.recalled.is_some()
    }

    /// What was typed, with each paste in place of its token.
    pub fn text(&self) -> String {
        let typed = self.area.lines().join("\n");
        self.pastes.iter().rfold(typed, |text, (token, paste)| text.replace(token, paste))
    }

    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.pastes.clear();
        self.insert(text, FOLDED_MESSAGE);
    }

    /// Empties it. Up brings the text back.
    pub fn take(&mut self) -> String {
        let text = self.text();
        self.set("");
        self.remember(&text);
        text
    }

    pub fn remember(&mut self, text: &str) {
        self.end_recall();
        if !text.trim().is_empty() && self.history.last().is_none_or(|last| last != text) {
            self.history.push(text.to_owned());
        }
    }

    pub fn remember_earlier(&mut self, mut texts: Vec<String>) {
        let known: HashSet<_> = self.history.iter().collect();
        texts.retain(|text| !known.contains(text));
        texts.dedup();
        self.recalled.iter_mut().for_each(|(at, _)| *at += texts.len());
        self.history.splice(..0, texts);
    }

    pub fn paste(&mut self, text: &str) {
        self.insert(text, FOLDED_PASTE);
    }

    fn insert(&mut self, text: &str, (most_lines, most_bytes): (usize, usize)) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut text: String = text.split('\n').map(without_codes).collect::<Vec<_>>().join("\n");
        let lines = text.lines().count();
        if lines > most_lines || text.len() > most_bytes {
            let size = sandbar_core::text::count(lines as u64, "line");
            let token = format!("[paste {}: {size}]", self.pastes.len() + 1);
            self.pastes.push((token.clone(), std::mem::replace(&mut text, token)));
        }
        self.area.insert_str(text);
    }

    fn is_at_end(&self) -> bool {
        let (DataCursor(row, _), lines) = (self.area.cursor(), self.area.lines());
        row + 1 == lines.len() && self.before_cursor() == lines[row]
    }

    fn before_cursor(&self) -> &str {
        let DataCursor(row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        let end = line.char_indices().nth(column).map_or(line.len(), |(at, _)| at);
        &line[..end]
    }

    /// The word that ends at the cursor.
    pub fn word(&self) -> &str {
        self.before_cursor().rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    pub fn replace_word(&mut self, with: &str) {
        self.erase(self.word().chars().count());
        self.paste(with);
    }

    pub fn erase(&mut self, characters: usize) {
        (0..characters).for_each(|_| _ = self.area.delete_char());
    }

    pub fn press(&mut self, key: KeyEvent) {
        let is_control = key.modifiers == KeyModifiers::CONTROL;
        let mut tokens = self.pastes.iter().map(|(token, _)| token);
        let token = tokens.find(|token| self.before_cursor().ends_with(*token)).map(String::len);
        match key.code {
            // What is left of a token would be sent in place of its paste.
            KeyCode::Backspace if token.is_some() => self.erase(token.unwrap_or_default()),
            // However long a recalled message is, one more press passes it.
            KeyCode::Up if self.is_recalling() && self.is_at_end() => self.recall(true),
            KeyCode::Up | KeyCode::Down if key.modifiers.is_empty() => {
                let (before, is_up) = (self.area.screen_cursor().row, key.code == KeyCode::Up);
                self.area.move_cursor(if is_up { CursorMove::Up } else { CursorMove::Down });
                if self.area.screen_cursor().row == before {
                    self.recall(is_up);
                }
            }
            // These are as in a shell, where the library has its own ideas.
            KeyCode::Char('j') if is_control => self.area.insert_newline(),
            KeyCode::Char('u') if is_control => _ = self.area.delete_line_by_head(),
            KeyCode::Char('7' | '_') if is_control => _ = self.area.undo(),
            KeyCode::Char(typed) if typed.is_control() => {}
            _ => {
                if self.area.input(key) {
                    self.end_recall();
                }
            }
        }
    }

    /// What was being typed before the history was shown joins the history.
    fn end_recall(&mut self) {
        if let Some((_, draft)) = self.recalled.take() {
            self.remember(&draft);
        }
    }

    fn recall(&mut self, is_older: bool) {
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let at = if is_older { at.saturating_sub(1) } else { at + 1 };
        match self.history.get(at).cloned() {
            Some(text) => {
                self.set(&text);
                self.recalled = Some((at, draft));
            }
            None if draft != self.text() => self.set(&draft),
            None => {}
        }
    }

    /// Lays the text out, and says how many lines it needs.
    pub fn lay_out(&mut self, width: usize, most: usize) -> usize {
        // One column stays free, for the cursor at the end of a full line.
        let room = Rect::new(0, 0, width.saturating_sub(1).max(2) as u16, most.max(1) as u16);
        self.canvas = Buffer::empty(room);
        self.area.render(room, &mut self.canvas);
        let start = |row| self.area.screen_to_data(row, 0);
        (1..most).find(|&row| start(row) == start(row - 1)).unwrap_or(most.max(1))
    }

    /// A line of what was laid out.
    pub fn line(&self, row: usize) -> Vec<Span<'static>> {
        let (mut spans, mut column) = (Vec::new(), 0);
        while let Some(cell) = self.canvas.cell((column, row as u16)) {
            spans.push(span(cell.symbol(), cell.style()));
            column += cell.symbol().cell_width().max(1);
        }
        spans
    }

    /// The cursor's column and line there.
    pub fn cursor(&self) -> (usize, usize) {
        let cursor = self.area.screen_cursor();
        (cursor.col, cursor.row.saturating_sub(self.area.scroll_offset().0.into()))
    }
}

/// Text that was copied from a terminal may carry its colours.
fn without_codes(line: &str) -> String {
    let stripped = anstream::adapter::strip_str(line).to_string();
    stripped.chars().filter(|c| *c == '\t' || !c.is_control()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_paste_is_a_token_until_it_is_sent() {
        let mut editor = Editor::default();
        editor.paste("see \x1b[31mthis\x1b[0m\x07: ");
        editor.paste(&"line\r\n".repeat(20));
        assert_eq!(editor.first_line(), "see this: [paste 1: 20 lines]");
        assert_eq!(editor.take(), format!("see this: {}", "line\n".repeat(20)));
    }

    #[test]
    fn a_token_is_erased_whole_and_a_message_comes_back_unfolded() {
        let (mut editor, long) = (Editor::default(), "line\n".repeat(20));
        editor.paste("see ");
        editor.paste(&long);
        editor.press(KeyCode::Backspace.into());
        assert_eq!(editor.text(), "see ");
        editor.set(&long);
        assert_eq!(editor.first_line(), "line");
    }

    #[test]
    fn going_through_the_history_keeps_the_draft() {
        let mut editor = Editor::default();
        ["first", "second"].into_iter().for_each(|text| editor.remember(text));
        editor.paste("draft");
        editor.lay_out(40, 5);
        let mut after = |code: KeyCode| {
            editor.press(code.into());
            editor.text()
        };
        let seen =
            [KeyCode::Up, KeyCode::Up, KeyCode::Up, KeyCode::Down, KeyCode::Down].map(&mut after);
        assert_eq!(seen, ["second", "first", "first", "second", "draft"]);
        let seen = [KeyCode::Up, KeyCode::Char('!'), KeyCode::Up].map(&mut after);
        assert_eq!(seen, ["second", "second!", "draft"]);
    }
}
