//! Lines that are laid out first and placed afterwards, and the pieces that they are made of.

use ratatui::{
    Frame,
    buffer::Buffer,
    layout::{Position, Rect},
    style::Style,
    text::{Line, Span},
};

use super::editor::Editor;
use crate::text::{ACCENT, DIM, PLAIN, clip, span};

#[derive(Default)]
pub struct Panel {
    pub lines: Vec<Line<'static>>,
    /// The cursor's column and line.
    cursor: Option<(usize, usize)>,
}

impl Panel {
    /// Adds an editor that was laid out in `height` lines.
    pub fn add_field(
        &mut self,
        editor: &Editor,
        height: usize,
        mark: Span<'static>,
        invitation: &str,
        has_keys: bool,
    ) {
        let (column, row) = editor.cursor();
        if has_keys {
            self.cursor = Some((column + 2, self.lines.len() + row));
        }
        for row in 0..height {
            let start = if row == 0 { mark.clone() } else { Span::raw("  ") };
            let text =
                if editor.is_empty() { vec![span(invitation, DIM)] } else { editor.line(row) };
            self.lines.push([vec![start], text].concat().into());
        }
    }

    pub fn append(&mut self, below: Self) {
        let moved = below.cursor.map(|(column, row)| (column, row + self.lines.len()));
        self.cursor = moved.or(self.cursor);
        self.lines.extend(below.lines);
    }

    /// Draws it at the bottom, and returns the room above. What does not fit is lost at the top.
    pub fn draw(self, frame: &mut Frame) -> Rect {
        let area = frame.area();
        let lost = self.lines.len().saturating_sub(area.height.into());
        let height = (self.lines.len() - lost) as u16;
        let own = Rect { y: area.bottom() - height, height, ..area };
        put(&self.lines[lost..], own, frame.buffer_mut());
        if let Some((column, row)) = self.cursor.filter(|(_, row)| *row >= lost) {
            let column = column.min(area.width.saturating_sub(1).into());
            frame.set_cursor_position(Position::new(column as u16, own.y + (row - lost) as u16));
        }
        Rect { height: area.height - height, ..area }
    }
}

/// Draws as many lines as fit.
pub fn put(lines: &[Line], area: Rect, buffer: &mut Buffer) {
    for (line, row) in lines.iter().zip(area.intersection(buffer.area).rows()) {
        buffer.set_line(row.x, row.y, line, row.width);
    }
}

/// `── Title ──────`
pub fn rule(title: &[Span<'static>], width: usize, style: Style) -> Line<'static> {
    let mut line = match title {
        [] => Line::default(),
        _ => clip(&[&[span("─ ", style)], title, &[Span::raw(" ")]].concat(), width),
    };
    line.spans.push(span("─".repeat(width.saturating_sub(line.width())), style));
    line
}

/// An entry of a menu. The pointer marks it too, where there is no colour.
pub fn choice(
    label: &str,
    widest: usize,
    remark: &str,
    is_highlighted: bool,
    width: usize,
) -> Line<'static> {
    let (pointer, style) = if is_highlighted { ("❯ ", ACCENT.bold()) } else { ("  ", PLAIN) };
    let room = if remark.is_empty() { width } else { widest.min(width * 3 / 5) + 2 };
    let mut spans = clip(&[span(pointer, style), span(label, style)], room).spans;
    if !remark.is_empty() {
        let used: usize = spans.iter().map(Span::width).sum();
        spans.push(span(" ".repeat(room.saturating_sub(used) + 2) + remark, DIM));
    }
    clip(&spans, width)
}
