//! Prints updates, one line after another. It never moves the cursor.

use std::io::{self, Write};

use ratatui::{backend::IntoCrossterm, text::Span};
use sandbar_agent::Event;
use sandbar_core::text::lines;

use crate::{
    Language,
    front::Update,
    text::{ACCENT, BOLD, DIM, PLAIN, Row, markdown, span},
    transcript::{self, Call, Fold},
};

/// How many turns of a resumed conversation are printed.
const RECALLED: usize = 3;

#[derive(Default)]
pub struct Printer {
    pub language: Language,
    pub is_busy: bool,
    is_mid_line: bool,
    /// Whether the reply has printed text, and the white space that is held back after it.
    reply: Option<String>,
    /// The call that is running, and whether it has printed output.
    call: Option<(Call, bool)>,
}

impl Printer {
    pub fn show(&mut self, update: Update) {
        match update {
            // The terminal has echoed what the user typed.
            Update::Event(Event::Prompt { .. }) => {}
            Update::Event(event) => self.event(event),
            Update::Conversation(events) => {
                let is_prompt = |at: &usize| matches!(events[*at], Event::Prompt { .. });
                let first = (0..events.len()).rev().filter(is_prompt).take(RECALLED).last();
                events.into_iter().skip(first.unwrap_or(0)).for_each(|event| self.event(event));
            }
            Update::Say(rows) => self.print(&rows),
            Update::Page(title, rows) => {
                self.print(&[vec![Row::styled(title, BOLD)], rows].concat())
            }
            Update::Status(status) => self.language = status.language,
            Update::Doing(doing) => self.is_busy = doing.is_some(),
            Update::Draft(text) => {
                let title = Row::styled(self.language.pick("To send again:", "可重新发送："), DIM);
                self.print(&[vec![title], Row::each(&text, PLAIN)].concat());
            }
            Update::Ready => self.write(&format!("\n{}", painted(&[span("❯ ", ACCENT.bold())]))),
            Update::Progress(_)
            | Update::History(_)
            | Update::Queue(_)
            | Update::Paths(..)
            | Update::Steps(_)
            | Update::Browsed => {}
        }
    }

    fn event(&mut self, event: Event) {
        let language = self.language;
        match event {
            Event::Text { text } => self.stream(&text),
            Event::Reply { text, .. } if self.reply.is_none() => {
                self.print_apart(&markdown::rows(&text, width()))
            }
            Event::Reply { .. } => self.print(&[]),
            Event::ToolCall { name, arguments, .. } => {
                let call = Call::new(&name, &arguments);
                self.print_apart(&call.heading(Fold::Unfolded, language));
                self.call = Some((call, false));
            }
            Event::Output { text, .. } => {
                self.call.iter_mut().for_each(|(_, has_printed)| *has_printed = true);
                self.print(&Vec::from_iter(
                    Row::each(&text, DIM).into_iter().map(Call::beside_bar),
                ));
            }
            Event::ToolResult { .. } => {
                let Some((mut call, has_printed)) = self.call.take() else { return };
                call.finish(event);
                let output =
                    if has_printed { Vec::new() } else { call.output(Fold::Brief, language) };
                self.print(&[output, call.effects(Fold::Brief, language)].concat());
            }
            _ => {
                self.print_apart(&transcript::remark(&event, false, language));
            }
        }
    }

    fn stream(&mut self, more: &str) {
        let mut text = self
            .reply
            .as_ref()
            .map_or_else(|| more.trim_start().into(), |held| format!("{held}{more}"));
        if !text.is_empty() {
            if self.reply.replace(text.split_off(text.trim_end().len())).is_none() {
                self.write("\n");
            }
            self.write(&lines(text.replace("\r\n", "\n")));
        }
    }

    /// Prints rows, if there are any, under a blank line.
    pub fn print_apart(&mut self, rows: &[Row]) {
        if !rows.is_empty() {
            self.print(&[&[Row::default()], rows].concat());
        }
    }

    pub fn end_line(&mut self) {
        if self.is_mid_line {
            self.write("\n");
        }
    }

    pub fn print(&mut self, rows: &[Row]) {
        let (mut text, width) = (String::from(self.reply.take().map_or("", |_| "\n")), width());
        text.extend(
            rows.iter().flat_map(|row| row.lines(width)).map(|line| painted(&line.spans) + "\n"),
        );
        self.write(&text);
    }

    /// Its styles are dropped where they would not show.
    pub fn write(&mut self, text: &str) {
        let mut stdout = anstream::stdout();
        self.is_mid_line = text.chars().next_back().map_or(self.is_mid_line, |last| last != '\n');
        // A terminal that has gone ends the chat by its input.
        drop(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()));
    }
}

fn painted(spans: &[Span]) -> String {
    spans.iter().map(|span| span.style.into_crossterm().apply(&span.content).to_string()).collect()
}

fn width() -> usize {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok();
    size.map(|size| size.ws_col.into()).filter(|columns| *columns > 0).unwrap_or(80)
}
