//! Finds the lines of one file that match a pattern.

use std::io::{self, Read};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use sandbar_core::{ErrorKind, Result, Search, text};

/// A file is searched no further than its first line that is longer than this.
const MAX_LINE_READ: usize = 16 << 20;
const MAX_COMPILED: usize = 16 << 20;
/// How much of a long line is kept before the match.
const LEAD: usize = 100;

/// A line's number and text.
pub type Line = (u64, String);

pub fn matcher(pattern: &str, ignore_case: bool) -> Result<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(ignore_case).size_limit(MAX_COMPILED).dfa_size_limit(MAX_COMPILED);
    // In this order, `$` matches before CRLF and lines still end at LF.
    builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    builder.build(pattern).map_err(|why| {
        ErrorKind::Usage
            .error(format!("the pattern is wrong: {:.1000}", text::lines(why.to_string())))
            .hint(r"it matches within one line; put \ before any of .*+?()[]{}|^$\ that is meant as text")
    })
}

pub struct Finder {
    matcher: RegexMatcher,
    searcher: Searcher,
}

impl Finder {
    pub fn new(matcher: RegexMatcher) -> Self {
        let mut builder = SearcherBuilder::new();
        builder.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE_READ));
        Self { matcher, searcher: builder.build() }
    }

    /// The first matching lines. A binary file has none.
    pub fn find(&mut self, file: impl Read, limit: usize) -> Vec<Line> {
        let mut found = Found { matcher: &self.matcher, lines: Vec::new(), limit };
        // What was found before a failure still holds.
        let _ = self.searcher.search_reader(&self.matcher, file, &mut found);
        found.lines
    }
}

struct Found<'a> {
    matcher: &'a RegexMatcher,
    lines: Vec<Line>,
    limit: usize,
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let line = found.bytes();
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        self.lines.push((found.line_number().unwrap_or_default(), self.shortened(line)));
        Ok(self.lines.len() < self.limit)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.lines.clear();
        Ok(false)
    }
}

impl Found<'_> {
    /// The line or, of a long one, the part where it matches.
    fn shortened(&self, line: &[u8]) -> String {
        let found = (line.len() > Search::MAX_LINE).then(|| self.matcher.find(line).ok()).flatten();
        let near = found.flatten().map_or(0, |found| found.start().saturating_sub(LEAD));
        let start = near
            + line[near..].iter().take(3).take_while(|&it| near > 0 && it & 0xc0 == 0x80).count();
        let part = &line[start..line.len().min(start + 2 * Search::MAX_LINE)];
        let mut text =
            format!("{}{}", if start > 0 { "…" } else { "" }, String::from_utf8_lossy(part));
        if text.len() > Search::MAX_LINE {
            text.truncate(text.floor_char_boundary(Search::MAX_LINE - '…'.len_utf8()));
            text.push('…');
        }
        text
    }
}
