//! Colours for a block of code. It knows words and not grammars, and takes a line at a time, so
//! code that is still streaming in looks as it will in the end.

use ratatui::{style::Style, text::Span};

use super::{ACCENT, DIM, GOOD, PLAIN, SHELL, span};

#[derive(Clone, Copy)]
pub struct Syntax {
    /// What opens a comment.
    comment: &'static str,
    quotes: &'static str,
    keywords: &'static str,
}

const RUST: &str = "as async await break const continue dyn else enum false fn for if impl in let \
    loop match mod move mut pub return self Self static struct trait true type unsafe use where while";
const BRACES: &str = "async await break case catch class const continue default defer do else enum \
    export extends false final finally for from fun func function if implements import in interface \
    let new nil null of package private protected public range return static struct switch this \
    throw true try type typedef undefined val var void while";
const SCRIPTS: &str = "and as assert async await break class continue def do elif else end except \
    False false finally for from if import in is lambda nil None not or pass raise return True true \
    try while with yield";
const SHELLS: &str = "case do done elif else esac export fi for function if in then until while";

impl Syntax {
    /// The syntax that a block's opening fence names, if it is a known one.
    pub fn named(fence: &str) -> Option<Self> {
        let (comment, quotes, keywords) = match &*fence.split([' ', ',']).next()?.to_lowercase() {
            // An apostrophe is more often a lifetime.
            "rust" | "rs" => ("//", "\"", RUST),
            "c" | "cpp" | "c++" | "csharp" | "cs" | "go" | "java" | "kotlin" | "swift" | "js"
            | "javascript" | "jsx" | "ts" | "typescript" | "tsx" => ("//", "\"'`", BRACES),
            "python" | "py" | "ruby" | "rb" => ("#", "\"'", SCRIPTS),
            "sh" | "bash" | "shell" | "zsh" => ("#", "\"'", SHELLS),
            "json" | "toml" | "yaml" | "yml" => ("#", "\"'", "false null true"),
            _ => return None,
        };
        Some(Self { comment, quotes, keywords })
    }

    pub fn colour(self, line: &str) -> Vec<Span<'static>> {
        let (mut spans, mut at) = (Vec::<Span>::new(), 0);
        while let Some((length, style)) = self.token(&line[..at], &line[at..]) {
            let token = &line[at..at + length];
            // A span must not end between a character and its accent.
            match spans.last_mut().filter(|last| last.style == style) {
                Some(last) => last.content.to_mut().push_str(token),
                None => spans.push(span(token, style)),
            }
            at += length;
        }
        spans
    }

    /// The length and style of what `rest` begins with.
    fn token(self, before: &str, rest: &str) -> Option<(usize, Style)> {
        let (first, is_word) = (rest.chars().next()?, |it: char| it.is_alphanumeric() || it == '_');
        let stands_apart = before.chars().next_back().is_none_or(char::is_whitespace);
        Some(if stands_apart && rest.starts_with(self.comment) {
            (rest.len(), DIM)
        } else if self.quotes.contains(first) {
            let mut is_escaped = false;
            let end = rest[1..].find(|it| {
                let closes = it == first && !is_escaped;
                is_escaped = it == '\\' && !is_escaped;
                closes
            });
            end.map_or((rest.len(), PLAIN), |end| (end + 2, GOOD))
        } else if is_word(first) {
            let word = rest.split(|it| !is_word(it)).next()?;
            let is_keyword = self.keywords.split(' ').any(|it| it == word);
            let plain = if first.is_ascii_digit() { ACCENT } else { PLAIN };
            (word.len(), if is_keyword { SHELL } else { plain })
        } else {
            (first.len_utf8(), PLAIN)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_strings_numbers_and_comments_stand_out() {
        let line = r#"let if_1 = f("a \" // 语", 12); // "so""#;
        let wanted = [
            span("let", SHELL),
            span(" if_1 = f(", PLAIN),
            span(r#""a \" // 语""#, GOOD),
            span(", ", PLAIN),
            span("12", ACCENT),
            span("); ", PLAIN),
            span(r#"// "so""#, DIM),
        ];
        let rust = Syntax::named("Rust,ignore").unwrap();
        assert_eq!(rust.colour(line), wanted);
        for part in line.char_indices().map(|(at, _)| &line[..at]) {
            assert_eq!(rust.colour(part).iter().map(|it| &*it.content).collect::<String>(), part);
        }
    }
}
