//! The model's Markdown. Any prefix of a text is a text too, so it can be shown as it streams.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::{style::Style, text::Span};

use super::{ACCENT, BOLD, DIM, PLAIN, Row, code::Syntax, span};

/// Deeper lists and quotes are indented no further.
const MAX_DEPTH: usize = 12;

type Cell = Vec<Span<'static>>;

/// The rows of a text. Only tables depend on the width.
pub fn rows(text: &str, width: usize) -> Vec<Row> {
    let mut writer = Writer { width, ..Writer::default() };
    parser(text).for_each(|event| writer.take(event));
    writer.end_line();
    writer.rows
}

/// Where the last block begins. What streams in later changes nothing before that.
pub fn last_block(text: &str) -> usize {
    let (mut depth, mut start) = (0, 0);
    // The line that is still coming in may turn out to belong to the block above it.
    let whole_lines = &text[..text.rfind('\n').unwrap_or(0)];
    for (event, range) in parser(whole_lines).into_offset_iter() {
        match event {
            Event::Start(_) if depth == 0 => (depth, start) = (1, range.start),
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    text[..start].rfind('\n').map_or(0, |at| at + 1)
}

fn parser(text: &str) -> Parser<'_> {
    let extras = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(text, extras)
}

#[derive(Default)]
struct Writer {
    width: usize,
    rows: Vec<Row>,
    line: Cell,
    styles: Vec<Style>,
    /// One for each open quote, item or code block, outermost first.
    gutters: Vec<Span<'static>>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Vec<Cell>>,
    /// That of the open code block.
    syntax: Option<Syntax>,
    wants_gap: bool,
}

impl Writer {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                for part in text.split_inclusive('\n') {
                    let line = part.trim_end_matches(['\r', '\n']);
                    match self.syntax.filter(|_| !line.is_empty()) {
                        Some(syntax) => self.line.extend(syntax.colour(line)),
                        None => self.write(line, PLAIN),
                    }
                    if part.ends_with('\n') {
                        self.end_line();
                    }
                }
            }
            Event::Code(code) => self.write(&code, ACCENT),
            // Models mean their line breaks, as people do in a chat.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(is_done) => self.write(if is_done { "✓ " } else { "○ " }, DIM),
            Event::Rule => {
                self.begin_block();
                self.write(&"─".repeat(self.width.min(24)), DIM);
                self.end_block();
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag) {
        let style = match &tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => BOLD.underlined(),
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => BOLD,
            Tag::Emphasis | Tag::BlockQuote(_) => PLAIN.italic(),
            Tag::Strikethrough => PLAIN.crossed_out(),
            Tag::Link { .. } | Tag::Image { .. } => PLAIN.underlined(),
            Tag::CodeBlock(_) => ACCENT,
            _ => PLAIN,
        };
        self.styles.push(self.style().patch(style));
        match tag {
            Tag::Paragraph | Tag::Heading { .. } | Tag::HtmlBlock | Tag::Table(_) => {
                self.begin_block();
            }
            Tag::BlockQuote(_) => self.indent(span("│ ", DIM)),
            Tag::CodeBlock(kind) => {
                self.indent(span("  ", PLAIN));
                if let CodeBlockKind::Fenced(fence) = kind {
                    self.syntax = Syntax::named(&fence);
                }
            }
            Tag::List(first) => {
                self.begin_block();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|next| std::mem::replace(next, *next + 1));
                self.indent(span(number.map_or("• ".into(), |it| format!("{it}. ")), DIM));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                self.syntax = None;
                self.end_block();
                self.gutters.pop();
            }
            TagEnd::Item => {
                self.end_line();
                self.gutters.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            // A link's text may not hide where it leads.
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().unwrap_or_default();
                if self.line.last().is_none_or(|text| text.content != address) {
                    self.write(&format!(" ({address})"), DIM);
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => {
                let indent: usize = self.gutters.iter().map(Span::width).sum();
                let cells = std::mem::take(&mut self.table);
                table(cells, self.width.saturating_sub(indent)).into_iter().for_each(|line| {
                    self.push(line);
                });
                self.end_block();
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        self.line.push(span(text, self.style().patch(style)));
    }

    fn indent(&mut self, gutter: Span<'static>) {
        self.begin_block();
        self.gutters.push(gutter);
    }

    fn begin_block(&mut self) {
        self.end_line();
        if std::mem::take(&mut self.wants_gap) {
            self.push(Vec::new());
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let line = std::mem::take(&mut self.line);
            self.push(line);
        }
    }

    fn push(&mut self, line: Cell) {
        let mut row = Row::new(line);
        for gutter in self.gutters.iter_mut().take(MAX_DEPTH).rev() {
            row = row.after(gutter.clone());
            // An item's mark stands on its first line alone.
            if !gutter.content.contains('│') {
                *gutter = Span::raw(" ".repeat(gutter.width()));
            }
        }
        self.rows.push(row);
    }
}

/// Lines of columns. Where they do not fit, the widest columns wrap.
fn table(cells: Vec<Vec<Cell>>, room: usize) -> Vec<Cell> {
    let count = cells.first().map_or(0, Vec::len);
    let natural = |column: usize| {
        let all = cells.iter().filter_map(|row| row.get(column));
        all.map(|cell| cell.iter().map(Span::width).sum()).max().unwrap_or(0).max(1)
    };
    let natural: Vec<usize> = (0..count).map(natural).collect();
    let fits = |cap: &usize| natural.iter().map(|it| it.min(cap) + 2).sum::<usize>() <= room + 2;
    let cap = (4..=room.min(200)).rfind(fits).unwrap_or(4);
    let widths: Vec<_> = natural.iter().map(|width| cap.min(*width)).collect();

    let mut lines = Vec::new();
    for (at, row) in cells.into_iter().enumerate() {
        let wrap = |(cell, width): (Cell, &usize)| Row::new(cell).lines(*width);
        let wrapped: Vec<_> = row.into_iter().zip(&widths).map(wrap).collect();
        for index in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let parts = wrapped.iter().zip(&widths).flat_map(|(cell, width)| {
                let part = cell.get(index).cloned().unwrap_or_default();
                let padding = Span::raw(" ".repeat((width + 2).saturating_sub(part.width())));
                part.spans.into_iter().chain([padding])
            });
            lines.push(parts.collect());
        }
        if at == 0 {
            lines.push(widths.iter().map(|width| span("─".repeat(*width) + "  ", DIM)).collect());
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::shown;

    const SAMPLE: &str = "# Title\n\nSome *text* with `code`, Vec<T> and [a link](https://example.com).\n\n\
        1. first, which is long enough to wrap around\n   - inner\n   - [x] done\n2. second\n\n\
        > quoted\n>\n> twice\n\n```rust\nfn main() {\n\n\tgo();\n}\n```\n\n\
        | name | 说明 |\n|---|---|\n| a | a cell that is too wide for the room there is |\n\n---\n&#27;[2J";

    #[test]
    fn every_kind_of_block_has_its_look() {
        insta::assert_snapshot!(shown(&rows(SAMPLE, 36), 36));
    }

    #[test]
    fn a_text_split_at_its_last_block_reads_the_same() {
        for end in (0..SAMPLE.len()).filter(|end| SAMPLE.is_char_boundary(*end)) {
            let (settled, rest) = SAMPLE.split_at(last_block(&SAMPLE[..end]));
            let [settled, rest, whole] = [settled, rest, SAMPLE].map(|it| shown(&rows(it, 36), 36));
            assert_eq!(format!("{settled}\n\n{rest}").trim_start(), whole);
        }
    }
}
