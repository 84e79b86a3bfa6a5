//! The timeline: steps on one side, and the selected step's diff on the other.

use crossterm::event::{KeyCode, KeyEvent, MouseButton, MouseEvent, MouseEventKind};
use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Layout, Position, Rect},
    text::{Line, Span},
};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    panel::{Panel, put, rule},
    scroll::{Highlight, Pager},
};
use crate::{
    Language,
    front::{Act, Step, Steps},
    language::say,
    text::{ACCENT, DIM, PLAIN, Row, clip, headline, hints, span, spread, steps},
};

/// Below this width the diff goes under the steps.
const SIDE_BY_SIDE: u16 = 64;

/// What the user did in the timeline.
#[derive(Debug, PartialEq)]
pub enum Move {
    Selected(Step),
    Picked(Step, Act),
    Left,
}

pub struct Timeline {
    steps: Steps,
    /// The list's lines: a step, and whether this is the heading above its turn.
    lines: Vec<(usize, bool)>,
    highlight: Highlight,
    /// Where the list was drawn, and the first of its lines there.
    drawn: (Rect, usize),
    diff: Pager,
    language: Language,
    moves: UnboundedSender<Move>,
}

impl Timeline {
    pub fn new(steps: Steps, at: usize, language: Language, moves: UnboundedSender<Move>) -> Self {
        let (lines, (highlight, drawn, diff)) = (lines(&steps), Default::default());
        let mut timeline = Self { steps, lines, highlight, drawn, diff, language, moves };
        timeline.select(at);
        timeline
    }

    /// Takes newer steps. The selection stays on its step, so that a key means what the user sees.
    pub fn refresh(&mut self, steps: Steps) {
        let at = self.step().and_then(|step| steps.find(step));
        self.lines = lines(&steps);
        self.steps = Steps { news: std::mem::take(&mut self.steps.news), ..steps };
        let Some(at) = at else { return self.select(usize::MAX) };
        self.highlight.at = self.line_of(at);
        if self.step() == Some(&Step::Unapplied) {
            self.send(Move::Selected(Step::Unapplied));
        }
    }

    fn selected(&self) -> usize {
        self.lines.get(self.highlight.at).map_or(0, |(at, _)| *at)
    }

    fn step(&self) -> Option<&Step> {
        self.steps.all.get(self.selected())
    }

    fn acts(&self) -> &'static [Act] {
        self.step().map_or(&[], Step::acts)
    }

    fn line_of(&self, at: usize) -> usize {
        self.lines.partition_point(|(step, _)| *step <= at).saturating_sub(1)
    }

    fn select(&mut self, at: usize) {
        self.highlight.at = self.line_of(at);
        if let Some(step) = self.step().cloned() {
            self.diff = Pager::new(steps::heading(&step, self.language));
            self.send(Move::Selected(step));
        }
    }

    fn move_by(&mut self, by: isize) {
        let at = self.selected().saturating_add_signed(by);
        if self.line_of(at) != self.highlight.at {
            self.select(at);
        }
        if at >= self.steps.all.len() && self.steps.has_more {
            self.pick(Act::More);
        }
    }

    fn pick(&self, act: Act) {
        self.step().into_iter().for_each(|step| self.send(Move::Picked(step.clone(), act)));
    }

    fn send(&self, news: Move) {
        // Nobody listens while the last act is carried out.
        drop(self.moves.send(news));
    }

    pub fn show_diff(&mut self, of: &Step, rows: Vec<Row>) {
        if let Some(step) = self.step().filter(|step| step.range() == of.range()) {
            self.diff.replace([steps::heading(step, self.language), rows].concat());
        }
    }

    pub fn leave(&self) {
        self.send(Move::Left);
    }

    pub fn press(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::Home | KeyCode::Char('g') => self.move_by(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.move_by(isize::MAX),
            KeyCode::PageUp | KeyCode::Char('b') => self.diff.scroll.by_pages(-1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.diff.scroll.by_pages(1),
            KeyCode::Char('q') => self.leave(),
            KeyCode::Enter => self.pick(Act::Choose),
            KeyCode::Char(typed) if key.modifiers.is_empty() => {
                let is_named = |act: &&Act| act.words(self.language).0.starts_with(typed);
                self.acts().iter().find(is_named).into_iter().for_each(|act| self.pick(*act));
            }
            _ => {}
        }
    }

    pub fn point(&mut self, mouse: MouseEvent, wheel: isize) {
        let (list, first) = self.drawn;
        if !list.contains(Position::new(mouse.column, mouse.row)) {
            self.diff.scroll.by(wheel);
        } else if mouse.kind != MouseEventKind::Down(MouseButton::Left) {
            self.move_by(wheel.signum());
        } else if let Some(&(at, _)) = self.lines.get(first + usize::from(mouse.row - list.y)) {
            self.select(at);
        }
    }

    /// The keys, and above them what came of the last act.
    pub fn footer(&self, width: usize, doing: Option<Line<'static>>) -> Panel {
        let (mut panel, language) = (Panel::default(), self.language);
        panel.lines.push(rule(&[], width, DIM));
        let news = self.steps.news.iter().flat_map(|news| news.lines(width)).take(4);
        panel.lines.extend(doing.map_or_else(|| news.collect(), |line| vec![line]));
        // No key does anything until the list has been read again.
        if self.moves.is_closed() {
            panel.lines.push(Line::default());
            return panel;
        }
        let acts: Vec<_> =
            self.acts().iter().map(|act| act.words(language)).map(|it| (it.0, it.1)).collect();
        let others = [
            ("↑↓", language.pick("step", "选择")),
            ("PgDn", language.pick("diff", "翻页")),
            ("Esc", language.pick("close", "关闭")),
        ];
        let others = if width < 76 { &others[2..] } else { &others[..] };
        panel.lines.push(spread(
            &[vec![Span::raw("  ")], hints(&acts)].concat(),
            &hints(others),
            width,
        ));
        panel
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let language = self.language;
        let [top, body] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let (at, count) = (self.selected() + 1, self.steps.all.len());
        let more = if self.steps.has_more { "+" } else { "" };
        let title = [
            span(language.pick("Timeline", "时间线"), ACCENT.bold()),
            span(
                say!(
                    language,
                    " {at} of {count}{more}, newest first",
                    " {at}/{count}{more}，最新在前"
                ),
                DIM,
            ),
        ];
        put(&[rule(&title, top.width.into(), DIM)], top, buffer);

        let (list, diff) = if body.width >= SIDE_BY_SIDE {
            let sizes = [
                Constraint::Length((body.width * 2 / 5).min(52)),
                Constraint::Length(3),
                Constraint::Fill(1),
            ];
            let [list, bar, diff] = Layout::horizontal(sizes).areas(body);
            put(&vec![span(" │", DIM).into(); bar.height.into()], bar, buffer);
            (list, diff)
        } else {
            let sizes =
                [Constraint::Length(body.height / 3), Constraint::Length(1), Constraint::Fill(1)];
            let [list, bar, diff] = Layout::vertical(sizes).areas(body);
            put(&[rule(&[], bar.width.into(), DIM)], bar, buffer);
            (list, diff)
        };
        let window = self.highlight.window(self.lines.len(), list.height.into());
        self.drawn = (list, window.start);
        put(&window.map(|at| self.line(at, list.width.into())).collect::<Vec<_>>(), list, buffer);
        put(&self.diff.window(diff.width.into(), diff.height.into()), diff, buffer);
    }

    fn line(&self, line: usize, width: usize) -> Line<'static> {
        let (at, is_heading) = self.lines[line];
        let step = &self.steps.all[at];
        if is_heading {
            let heading =
                step.prompt().map(|(_, text)| span(format!("“{}”", headline(text)), DIM.italic()));
            return clip(&[Span::raw("  "), heading.unwrap_or_default()], width);
        }
        let (pointer, style) =
            if line == self.highlight.at { ("❯ ", ACCENT.bold()) } else { ("  ", PLAIN) };
        let [title, tally] = steps::summary(step, style, self.language);
        spread(&[vec![span(pointer, style)], title].concat(), &tally, width)
    }
}

fn lines(steps: &Steps) -> Vec<(usize, bool)> {
    let turn = |at: usize| steps.all[at].prompt().map(|(number, _)| number);
    let mut lines = Vec::new();
    for at in 0..steps.all.len() {
        let before = at.checked_sub(1).and_then(turn);
        lines.extend((turn(at) != before).then_some((at, true)));
        lines.push((at, false));
    }
    lines
}
