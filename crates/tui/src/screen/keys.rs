//! What each key does, and which part of the screen gets it.

use std::time::Instant;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseEvent, MouseEventKind,
};

use super::Screen;
use crate::{front::Input, text};

/// More than any model's window holds.
const MAX_PASTE: usize = 8 << 20;

impl Screen {
    pub(super) fn take(&mut self, event: Event, now: Instant) -> Option<Input> {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.press(key, now),
            Event::Paste(text) => self.paste(&text, now),
            Event::Mouse(mouse) => {
                self.point(mouse);
                None
            }
            _ => None,
        }
    }

    /// Whether the question on top takes keys. A sudden one leaves them to a message being typed.
    pub(super) fn is_answering(&self, now: Instant) -> bool {
        self.dialogs.last().is_some_and(|dialog| {
            let is_free = dialog.is_reached || self.composer.editor.is_empty();
            !dialog.is_sudden() || (now >= dialog.ready_at && is_free)
        })
    }

    fn press(&mut self, key: KeyEvent, now: Instant) -> Option<Input> {
        let control = key.code.as_char().filter(|_| key.modifiers == KeyModifiers::CONTROL);
        if key.code == KeyCode::Esc || control == Some('c') {
            return self.back_out(control.is_some(), now);
        }
        let (is_answering, is_covered) = (self.is_answering(now), self.is_covered());
        if let Some(dialog) = self.dialogs.last_mut() {
            let moves = matches!(
                key.code,
                KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown
            );
            let is_prose =
                key.code.as_char().is_some_and(|it| !it.is_ascii_digit()) && !dialog.takes_text();
            if moves && !is_answering && now >= dialog.ready_at {
                // The first press only turns to it.
                dialog.is_reached = true;
                return None;
            }
            if is_answering && !(is_prose && dialog.is_sudden()) {
                let reply = dialog.press(key)?;
                self.pop_dialog(now)?.answer(reply);
                return None;
            }
            dialog.hold(now);
            return if is_covered { None } else { self.composer.press(key) };
        }
        if let Some((_, page)) = &mut self.page {
            match key.code {
                KeyCode::Up | KeyCode::Char('k') => page.scroll.by(-1),
                KeyCode::Down | KeyCode::Char('j') => page.scroll.by(1),
                KeyCode::PageUp | KeyCode::Char('b') => page.scroll.by_pages(-1),
                KeyCode::PageDown | KeyCode::Char(' ') => page.scroll.by_pages(1),
                KeyCode::Enter | KeyCode::Char('q') => self.page = None,
                _ => {}
            }
            return None;
        }
        if let Some(timeline) = &mut self.timeline {
            if control == Some('t') {
                timeline.leave()
            } else {
                timeline.press(key)
            }
            return None;
        }
        let command = |line: &str| Some(Input::Line(line.into()));
        match (key.code, control) {
            (_, Some('t')) => return command("/timeline"),
            (_, Some('p')) => return command("/resume"),
            (KeyCode::BackTab, _) => return command("/mode next"),
            (_, Some('d')) if self.composer.editor.is_empty() => return Some(Input::Leave),
            (_, Some('o')) => self.conversation.is_unfolded ^= true,
            (KeyCode::PageUp, _) => self.conversation.scroll.by_pages(-1),
            (KeyCode::PageDown, _) => self.conversation.scroll.by_pages(1),
            (KeyCode::End, _) if self.composer.editor.is_empty() => {
                self.conversation.scroll.follow()
            }
            _ => {
                let input = self.composer.press(key);
                if matches!(input, Some(Input::Line(_))) {
                    self.conversation.scroll.follow();
                }
                return input;
            }
        }
        None
    }

    /// Esc and Ctrl-C close what is on top, or stop the work. Only Ctrl-C goes further.
    fn back_out(&mut self, goes_further: bool, now: Instant) -> Option<Input> {
        if let Some(dialog) = self.pop_dialog(now) {
            return dialog.is_sudden().then_some(Input::Interrupt);
        }
        match &self.timeline {
            _ if self.page.is_some() => self.page = None,
            Some(timeline) => timeline.leave(),
            None if !goes_further && self.composer.dismiss() => {}
            None if self.doing.is_some() => return Some(Input::Interrupt),
            None if !goes_further => self.conversation.scroll.follow(),
            None if self.composer.editor.is_empty() => return Some(Input::Leave),
            None => {
                self.composer.editor.take();
                self.composer.edited();
            }
        }
        None
    }

    /// A key that is pressed twice must not answer the question underneath as well.
    fn pop_dialog(&mut self, now: Instant) -> Option<super::Dialog> {
        let top = self.dialogs.pop();
        self.dialogs.iter_mut().for_each(|dialog| dialog.hold(now));
        top
    }

    pub(super) fn drop_abandoned(&mut self, now: Instant) {
        while self.dialogs.last().is_some_and(super::Dialog::is_abandoned) {
            self.pop_dialog(now);
        }
    }

    pub(super) fn is_covered(&self) -> bool {
        self.page.is_some() || self.timeline.is_some()
    }

    fn paste(&mut self, pasted: &str, now: Instant) -> Option<Input> {
        let (is_answering, is_covered) = (self.is_answering(now), self.is_covered());
        match self.dialogs.last_mut() {
            _ if pasted.len() > MAX_PASTE => {
                self.conversation.say(text::note(self.status.language.pick(
                    "That paste is over 8 MiB. Put it in a file for the agent to search.",
                    "粘贴的内容超过 8 MiB。请把它存成文件，让代理去搜索。",
                )))
            }
            Some(dialog) if is_answering && dialog.takes_text() => {
                dialog.field.paste(pasted.trim());
                dialog.filter();
            }
            Some(dialog) if !dialog.is_sudden() => {}
            _ if is_covered => {}
            dialog => {
                dialog.into_iter().for_each(|dialog| dialog.hold(now));
                self.composer.editor.paste(pasted);
                return self.composer.edited();
            }
        }
        None
    }

    fn point(&mut self, mouse: MouseEvent) {
        let wheel = match mouse.kind {
            MouseEventKind::ScrollUp => -3,
            MouseEventKind::ScrollDown => 3,
            _ => 0,
        };
        match (self.dialogs.last_mut(), &mut self.page, &mut self.timeline) {
            (Some(dialog), ..) if mouse.row >= self.panel_top => dialog.body.scroll.by(wheel),
            (_, Some((_, page)), _) => page.scroll.by(wheel),
            (None, _, Some(timeline)) => timeline.point(mouse, wheel),
            _ => self.conversation.scroll.by(wheel),
        }
    }
}
