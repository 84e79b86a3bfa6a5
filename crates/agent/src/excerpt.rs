//! The start and the end of output of any length, in constant memory, as text that a model can read.

use std::{collections::VecDeque, io};

pub(crate) struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    limit: usize,
    left_out: u64,
}

impl Excerpt {
    /// Keeps `limit` bytes. The end gets two thirds, since that is where tools sum up.
    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), limit, left_out: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let head_limit = self.limit / 3;
        let room = if self.is_cut() { 0 } else { head_limit - self.head.len() };
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        self.head.extend(head);
        let tail_limit = self.limit - head_limit;
        let excess = (self.tail.len() + rest.len()).saturating_sub(tail_limit);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.left_out += excess as u64;
    }

    /// Counts bytes that never arrived.
    pub fn skip(&mut self, count: u64) {
        self.left_out += count + self.tail.len() as u64;
        self.tail.clear();
    }

    /// Cuts the text of a longer excerpt further, and counts what that had `left_out` too.
    pub fn shorten(text: &str, left_out: u64, limit: usize) -> String {
        let mut excerpt = Self::new(limit);
        excerpt.push(text.as_bytes());
        Self { left_out: excerpt.left_out + left_out, ..excerpt }.text()
    }

    pub fn left_out(&self) -> u64 {
        self.left_out
    }

    pub fn is_cut(&self) -> bool {
        self.left_out > 0
    }

    pub fn text(self) -> String {
        let (is_cut, tail) = (self.is_cut(), Vec::from(self.tail));
        if !is_cut {
            return readable(&[self.head, tail].concat());
        }
        // Cut between lines if that costs little, else between characters.
        let end = cut_point(self.head.iter().rev())
            .map_or(self.head.len(), |back| self.head.len() - back - 1);
        let start = cut_point(tail.iter()).map_or(0, |at| at + usize::from(tail[at] == b'\n'));
        let left_out = self.left_out + (self.head.len() - end + start) as u64;
        let (head, tail) = (readable(&self.head[..end]), readable(&tail[start..]));
        format!("{head}\n[… {left_out} bytes left out …]\n{tail}")
    }
}

impl io::Write for Excerpt {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn cut_point<'a>(bytes: impl Iterator<Item = &'a u8> + Clone) -> Option<usize> {
    let line_end = bytes.clone().take(400).position(|&byte| byte == b'\n');
    line_end.or_else(|| bytes.take(4).position(|byte| byte & 0xc0 != 0x80))
}

/// What a terminal would show: no escape codes, and only the last state of a progress bar.
pub(crate) fn readable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace('\0', "\u{2400}");
    let (mut rest, mut shown) = (text.trim_start_matches('\u{feff}'), String::new());
    // A flood has millions of lines, so those that need no work are copied together.
    while let Some(at) = rest.bytes().position(|it| matches!(it, 0..=8 | 11..=31 | 127)) {
        let start = rest[..at].rfind('\n').map_or(0, |before| before + 1);
        let end = rest[at..].find('\n').map_or(rest.len(), |after| at + after);
        // A line at a time, so that an escape code that is never closed hides little.
        let plain = anstream::adapter::strip_str(&rest[start..end]).to_string();
        shown += &rest[..start];
        shown += plain.rsplit('\r').find(|state| !state.trim().is_empty()).unwrap_or_default();
        rest = &rest[end..];
    }
    shown + rest.strip_suffix('\n').unwrap_or(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(limit: usize, bytes: &[u8], piece: usize) -> String {
        let mut excerpt = Excerpt::new(limit);
        for piece in bytes.chunks(piece) {
            excerpt.push(piece);
            assert!(excerpt.head.len() + excerpt.tail.len() <= limit);
        }
        excerpt.text()
    }

    #[test]
    fn long_output_keeps_whole_lines_from_both_ends() {
        let output: String = (100..1000).map(|line| format!("{line}\n")).collect();
        for piece in [1, 7, 4096] {
            let text = excerpt(27, output.as_bytes(), piece);
            assert_eq!(text, "100\n101\n[… 3577 bytes left out …]\n996\n997\n998\n999");
        }
    }

    #[test]
    fn no_character_is_split_by_a_read_or_a_cut() {
        let output = "語".repeat(100);
        assert_eq!(excerpt(1000, output.as_bytes(), 1), output);
        for limit in 30..40 {
            assert!(!excerpt(limit, output.as_bytes(), 5).contains('\u{fffd}'));
        }
    }

    #[test]
    fn plain_lines_stay_as_they_are_around_those_that_are_cleaned() {
        assert_eq!(readable(b"a\n\tb\n\x1b[1mc\r\n\nd\n"), "a\n\tb\nc\n\nd");
        assert_eq!(readable(b"a\r\n"), "a");
    }

    #[test]
    fn the_model_gets_what_a_terminal_would_show() {
        let output = b"\x1b[31mred\x1b[0m\r\n10%\r99%\r\n\xff\0\n\x1b]0;never closed\nnext\n";
        assert_eq!(excerpt(1000, output, 3), "red\n99%\n\u{fffd}\u{2400}\n\nnext");
    }
}
