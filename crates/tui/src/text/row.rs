//! A line of text that can be fitted to any width. All text passes through here on its way to the
//! terminal, and here its control characters are made visible.

use ratatui::{
    buffer::CellWidth,
    style::Style,
    text::{Line, Span},
};
use sandbar_core::text::one_line;

use super::{DIM, span};

/// A line, and a gutter that its wrapped parts hang beside.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    gutter: Vec<Span<'static>>,
    text: Vec<Span<'static>>,
    is_clipped: bool,
}

/// One character as the terminal shows it.
struct Glyph<'a> {
    symbol: &'a str,
    style: Style,
    width: usize,
}

impl Row {
    pub fn new(text: impl Into<Vec<Span<'static>>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn styled(text: impl Into<String>, style: Style) -> Self {
        Self::new([span(text, style)])
    }

    /// A row for each line of a text.
    pub fn each(text: &str, style: Style) -> Vec<Self> {
        text.lines().map(|line| Self::styled(line, style)).collect()
    }

    /// Puts a mark before the first row, and as much space before the others.
    pub fn marked(mark: Span<'static>, rows: Vec<Self>) -> Vec<Self> {
        let space = Span::raw(" ".repeat(mark.width()));
        let marks = std::iter::once(mark).chain(std::iter::repeat(space));
        rows.into_iter().zip(marks).map(|(row, mark)| row.after(mark)).collect()
    }

    /// Widens the gutter on its left.
    pub fn after(mut self, gutter: impl Into<Span<'static>>) -> Self {
        self.gutter.insert(0, gutter.into());
        self
    }

    pub fn and(mut self, more: Span<'static>) -> Self {
        self.text.push(more);
        self
    }

    /// Keeps it to one line.
    pub fn clipped(self) -> Self {
        Self { is_clipped: true, ..self }
    }

    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let gutter = harmless(&self.gutter);
        let indent: usize = gutter.iter().map(Span::width).sum();
        if self.is_clipped {
            return vec![clip(&[&self.gutter[..], &self.text].concat(), width)];
        }
        if indent > 0 && indent + 8 > width {
            return Self::new([&self.gutter[..], &self.text].concat()).lines(width);
        }
        // A bar goes on down the side of what it marks.
        let hanging = gutter.iter().map(|part| match part.content.contains('│') {
            true => part.clone(),
            false => Span::raw(" ".repeat(part.width())),
        });
        let text = harmless(&self.text);
        let (glyphs, mut lines) = (glyphs(&text), Vec::new());
        let mut rest = &glyphs[..];
        while lines.is_empty() || !rest.is_empty() {
            let (line, next) = rest.split_at(break_at(rest, width - indent));
            let start = if lines.is_empty() { gutter.clone() } else { hanging.clone().collect() };
            lines.push(join(start, line));
            rest = &next[next.iter().take_while(|glyph| glyph.symbol == " ").count()..];
        }
        lines
    }
}

/// One line, with `…` for what does not fit.
pub fn clip(spans: &[Span<'static>], width: usize) -> Line<'static> {
    let spans = harmless(spans);
    let glyphs = glyphs(&spans);
    if fitting(&glyphs, width) == glyphs.len() {
        return join(Vec::new(), &glyphs);
    }
    let mut line = join(Vec::new(), &glyphs[..fitting(&glyphs, width.saturating_sub(1))]);
    line.spans.extend((width > 0).then(|| span("…", DIM)));
    line
}

/// One line with text at both ends. The left gives way.
pub fn spread(left: &[Span<'static>], right: &[Span<'static>], width: usize) -> Line<'static> {
    let right = clip(right, width);
    let room = width.saturating_sub(right.width());
    let mut line = clip(left, room.saturating_sub(usize::from(right.width() > 0)));
    line.spans.push(Span::raw(" ".repeat(room.saturating_sub(line.width()))));
    line.spans.extend(right.spans);
    line
}

fn harmless(spans: &[Span<'static>]) -> Vec<Span<'static>> {
    spans.iter().map(|it| span(one_line(it.content.replace('\t', "    ")), it.style)).collect()
}

fn glyphs<'a>(spans: &'a [Span<'static>]) -> Vec<Glyph<'a>> {
    let all = spans.iter().flat_map(|span| span.styled_graphemes(Style::new()));
    all.map(|it| Glyph { symbol: it.symbol, style: it.style, width: it.symbol.cell_width().into() })
        .collect()
}

fn fitting(glyphs: &[Glyph], width: usize) -> usize {
    let mut used = 0;
    let fits = |glyph: &&Glyph| {
        used += glyph.width;
        used <= width
    };
    glyphs.iter().take_while(fits).count()
}

/// How many glyphs go on the first line. It ends at a space or beside a wide character if it can.
fn break_at(glyphs: &[Glyph], width: usize) -> usize {
    let most = fitting(glyphs, width).max(1);
    if most >= glyphs.len() {
        return glyphs.len();
    }
    let is_gap = |&at: &usize| {
        let (before, after) = (&glyphs[at - 1], &glyphs[at]);
        let is_wide = before.width > 1 || after.width > 1;
        before.symbol == " "
            || after.symbol == " "
            || (is_wide && !"，。、；：？！）".contains(after.symbol))
    };
    (most / 2 + 1..=most).rfind(is_gap).unwrap_or(most)
}

fn join(mut spans: Vec<Span<'static>>, glyphs: &[Glyph]) -> Line<'static> {
    for run in glyphs.chunk_by(|a, b| a.style == b.style) {
        spans.push(span(run.iter().map(|glyph| glyph.symbol).collect::<String>(), run[0].style));
    }
    spans.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::{PLAIN, shown};

    #[test]
    fn words_wrap_under_their_own_start() {
        let row = Row::styled("one two three four five", PLAIN).after("- ").after("│ ");
        assert_eq!(shown(&[row], 14), "│ - one two\n│   three four\n│   five");
    }

    #[test]
    fn no_width_loses_a_character_or_overflows() {
        let text = "a 日本語のテキスト。👩‍👩‍👧 e\u{301} averyveryverylongword";
        for width in 2..50 {
            let lines = Row::styled(text, PLAIN).after("● ").lines(width);
            assert!(lines.iter().all(|line| line.width() <= width), "{width}");
            let all: String = lines.iter().map(Line::to_string).collect();
            assert_eq!(all.replace([' ', '●'], ""), text.replace(' ', ""));
            assert!(clip(&[text.into()], width).width() <= width);
        }
    }

    #[test]
    fn control_characters_become_visible() {
        let row = Row::styled("\x1b]0;x\x07\u{9b}2J\u{202e}", PLAIN).after("\r");
        assert_eq!(shown(&[row], 80), r"\r\u{1b}]0;x\u{7}\u{9b}2J\u{202e}");
    }
}
