//! Makes text from a command, a file name or a model safe to show on a terminal.

use std::fmt::Write;

/// Escapes every control character and invalid byte, so that the text stays on its line.
pub fn one_line(text: impl AsRef<[u8]>) -> String {
    escape(text.as_ref(), &[])
}

/// Like [`one_line`], but keeps line feeds and tabs.
pub fn lines(text: impl AsRef<[u8]>) -> String {
    escape(text.as_ref(), &['\n', '\t'])
}

/// A count with its noun: `1 file`, `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn escape(text: &[u8], keep: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for c in chunk.valid().chars() {
            // The direction overrides can make one name read as another.
            let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if (c.is_control() || reorders) && !keep.contains(&c) {
                shown.extend(c.escape_default());
            } else {
                shown.push(c);
            }
        }
        let _ = write!(shown, "{}", chunk.invalid().escape_ascii());
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_and_invalid_bytes_become_visible() {
        assert_eq!(one_line(b"a\n\x1b[2J\xff"), r"a\n\u{1b}[2J\xff");
        assert_eq!(lines("日本\t語\r\n\u{202e}"), "日本\t語\\r\n\\u{202e}");
    }
}
