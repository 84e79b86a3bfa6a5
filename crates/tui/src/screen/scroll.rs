//! A window on a long list of items. It is anchored to an item, and lays out only those in view,
//! so a frame costs the same however long the list is.

use std::sync::Arc;

use ratatui::text::Line;

use crate::text::Row;

pub type Lines = Arc<[Line<'static>]>;

#[derive(Default)]
pub struct Scroll {
    /// The item at the top, and how many of its lines are above the window.
    top: (usize, usize),
    /// Whether the window stays at the end as the list grows.
    follows: bool,
    is_at_end: bool,
    /// Lines to move by. They are counted at the next frame, which knows the width.
    pending: isize,
    height: usize,
}

impl Scroll {
    pub fn following() -> Self {
        Self { follows: true, is_at_end: true, ..Self::default() }
    }

    pub fn follow(&mut self) {
        *self = Self::following();
    }

    pub fn by(&mut self, lines: isize) {
        self.pending += lines;
    }

    pub fn by_pages(&mut self, pages: isize) {
        self.by(pages * self.height.saturating_sub(2).max(1).cast_signed());
    }

    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// The lines in view.
    pub fn window(
        &mut self,
        count: usize,
        height: usize,
        mut lines: impl FnMut(usize) -> Lines,
    ) -> Vec<Line<'static>> {
        let end = back((count, 0), height, &mut lines);
        let (mut top, pending) = (self.top.min(end), std::mem::take(&mut self.pending));
        if self.follows && self.is_at_end {
            top = end;
        }
        top = back(top, pending.min(0).unsigned_abs(), &mut lines);
        top.1 += pending.max(0).unsigned_abs();
        while top < end && top.1 >= lines(top.0).len() {
            top = (top.0 + 1, top.1 - lines(top.0).len());
        }
        (self.top, self.is_at_end, self.height) = (top.min(end), top >= end, height);

        let (mut shown, mut skipped) = (Vec::new(), self.top.1);
        for item in self.top.0..count {
            if shown.len() == height {
                break;
            }
            shown.extend(lines(item).iter().skip(skipped).take(height - shown.len()).cloned());
            skipped = 0;
        }
        shown
    }
}

fn back(
    (mut item, mut line): (usize, usize),
    distance: usize,
    lines: &mut impl FnMut(usize) -> Lines,
) -> (usize, usize) {
    while line < distance && item > 0 {
        item -= 1;
        line += lines(item).len();
    }
    (item, line.saturating_sub(distance))
}

/// Rows that are read from the top.
#[derive(Default)]
pub struct Pager {
    rows: Vec<Row>,
    laid_out: (usize, Vec<Option<Lines>>),
    pub scroll: Scroll,
}

impl Pager {
    pub fn new(rows: Vec<Row>) -> Self {
        Self { rows, ..Self::default() }
    }

    /// Takes other rows, and stays where it is.
    pub fn replace(&mut self, rows: Vec<Row>) {
        (self.rows, self.laid_out) = (rows, Default::default());
    }

    pub fn window(&mut self, width: usize, height: usize) -> Vec<Line<'static>> {
        if self.laid_out.0 != width || self.laid_out.1.is_empty() {
            self.laid_out = (width, vec![None; self.rows.len()]);
        }
        self.scroll.window(self.rows.len(), height, |at| {
            self.laid_out.1[at].get_or_insert_with(|| self.rows[at].lines(width).into()).clone()
        })
    }
}

/// Which of a list's entries is highlighted, and which are in view.
#[derive(Default)]
pub struct Highlight {
    pub at: usize,
    first: usize,
}

impl Highlight {
    pub fn on(at: usize) -> Self {
        Self { at, first: 0 }
    }

    pub fn step(&mut self, by: isize, count: usize) {
        self.at = self.at.saturating_add_signed(by).min(count.saturating_sub(1));
    }

    pub fn window(&mut self, count: usize, height: usize) -> std::ops::Range<usize> {
        self.step(0, count);
        // The entry above stays in view, since it may be this one's heading.
        self.first =
            self.first.min(self.at.saturating_sub(1)).max((self.at + 1).saturating_sub(height));
        self.first = self.first.min(count.saturating_sub(height));
        self.first..count.min(self.first + height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(scroll: &mut Scroll, count: usize) -> (String, usize) {
        let mut touched = 0;
        let lines = scroll.window(count, 3, |at| {
            touched += 1;
            ['a', 'b'].map(|part| Line::from(format!("{at}{part} "))).into()
        });
        (lines.iter().map(Line::to_string).collect(), touched)
    }

    #[test]
    fn it_follows_the_end_until_the_user_scrolls_away() {
        let mut scroll = Scroll::following();
        assert_eq!(window(&mut scroll, 5).0, "3b 4a 4b ");
        scroll.by(-2);
        assert_eq!(window(&mut scroll, 5).0, "2b 3a 3b ");
        assert_eq!(window(&mut scroll, 9).0, "2b 3a 3b ");
        scroll.by(99);
        window(&mut scroll, 9);
        assert_eq!(window(&mut scroll, 10).0, "8b 9a 9b ");
    }

    #[test]
    fn a_frame_costs_no_more_in_a_long_list() {
        let touched = |count| window(&mut Scroll::following(), count).1;
        assert_eq!(touched(1_000_000), touched(10));
    }
}
