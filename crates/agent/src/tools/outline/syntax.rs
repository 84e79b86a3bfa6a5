//! A parsed file: its definitions, and where it mentions a name outside comments and strings.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use sandbar_core::{ErrorKind, Result, text::one_line};
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::languages::Language;

/// A file that is not what its name says can keep a parser trying for very long.
const PATIENCE: Duration = Duration::from_secs(5);
/// The most lines about one file, and the most characters of code in one.
const MAX_LINES: usize = 2000;
const MAX_CODE: usize = 160;
const MAX_INDENT: usize = 8;

pub struct Source {
    language: &'static Language,
    text: String,
    tree: Tree,
}

/// The lines on which a name is defined, and those on which it is used.
#[derive(Default)]
pub struct Mentions {
    pub definitions: Vec<String>,
    pub uses: Vec<String>,
}

struct Definition<'a> {
    node: Node<'a>,
    /// A Rust `impl` has none.
    name: Option<Node<'a>>,
    is_member: bool,
}

impl Source {
    pub fn parse(language: &'static Language, text: String) -> Result<Self> {
        let (mut parser, began) = (Parser::new(), Instant::now());
        parser
            .set_language(&(language.grammar)())
            .map_err(|why| ErrorKind::Unsupported.error(why))?;
        let mut go_on = |_: &ParseState| match began.elapsed() < PATIENCE {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        let options = ParseOptions::new().progress_callback(&mut go_on);
        let mut from = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
        let tree = parser.parse_with_options(&mut from, None, Some(options));
        let tree = tree.ok_or_else(|| ErrorKind::Limit.error("it takes too long to parse"))?;
        Ok(Self { language, text, tree })
    }

    /// A line for each definition that lies in at most `depth` others.
    pub fn outline(&self, depth: usize) -> Vec<String> {
        let mut lines = Vec::new();
        self.visit(|node, within| {
            if let [outer @ .., own] = within
                && own.node == node
                && !own.is_member
                && outer.len() <= depth
                && lines.len() < MAX_LINES
            {
                lines.push("  ".repeat(outer.len().min(MAX_INDENT)) + &self.describe(own));
            }
        });
        lines.extend((lines.len() == MAX_LINES).then(|| "…".into()));
        lines
    }

    pub fn mentions(&self, name: &str) -> Mentions {
        let (mut found, mut last_row) = (Mentions::default(), None);
        self.visit(|node, within| {
            let is_it = node.kind().contains("identifier") && self.code(node) == name;
            if !is_it
                || node.child_count() > 0
                || found.definitions.len() + found.uses.len() >= MAX_LINES
            {
                return;
            }
            let row = node.start_position().row;
            if let Some(own) = within.last().filter(|it| it.name == Some(node)) {
                found.definitions.push(self.describe(own));
            } else if last_row.replace(row) != Some(row) {
                let user = within.iter().rev().take(MAX_INDENT).find_map(|it| it.name);
                let user = user.map(|name| format!(" in {}", plain(self.code(name))));
                found.uses.push(format!(
                    "{}{}: {}",
                    row + 1,
                    user.unwrap_or_default(),
                    self.line_of(node)
                ));
            }
        });
        found
    }

    /// Shows each node in order, with the definitions that it is or lies in. There is no recursion,
    /// since a file can be nested as deeply as it is long.
    fn visit<'a>(&'a self, mut see: impl FnMut(Node<'a>, &[Definition<'a>])) {
        let (mut cursor, mut within, mut function) = (self.tree.walk(), Vec::new(), None);
        loop {
            let node = cursor.node();
            within.extend(self.definition(node, function.is_some()));
            if function.is_none() && self.language.functions.contains(&node.kind()) {
                function = Some(node);
            }
            see(node, &within);
            if cursor.goto_first_child() {
                continue;
            }
            loop {
                within.pop_if(|it| it.node == cursor.node());
                function.take_if(|it| *it == cursor.node());
                if cursor.goto_next_sibling() {
                    break;
                }
                if !cursor.goto_parent() {
                    return;
                }
            }
        }
    }

    fn definition<'a>(&self, node: Node<'a>, is_local: bool) -> Option<Definition<'a>> {
        let (Language { items, variables, members, .. }, kind) = (self.language, node.kind());
        let (is_variable, is_member) =
            (!is_local && variables.contains(&kind), members.contains(&kind));
        if !node.is_named() || !(is_variable || is_member || items.contains(&kind)) {
            return None;
        }
        // In C, `struct s` with no body only names a type.
        if kind.ends_with("_specifier") {
            node.child_by_field_name("body").and(node.child_by_field_name("name"))?;
        }
        let name = name_of(node);
        (name.is_some() || !is_variable).then_some(Definition { node, name, is_member })
    }

    /// Its lines, and its code up to its body.
    fn describe(&self, Definition { node, .. }: &Definition<'_>) -> String {
        let (start, end) = (node.start_position(), node.end_position());
        let (first, last) =
            (start.row + 1, (end.row + usize::from(end.column > 0)).max(start.row + 1));
        let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
        let holder = node.child_by_field_name("value").unwrap_or(*node);
        let code = match holder.child_by_field_name("body") {
            Some(body) => self.text.get(node.start_byte()..body.start_byte()).unwrap_or_default(),
            None => first_line(self.code(*node)),
        };
        format!("{lines} {}", plain(code).trim_end_matches([' ', '{', ';', ':']))
    }

    /// The line or, of a long one, what is near the node.
    fn line_of(&self, node: Node<'_>) -> String {
        let start = node.start_byte() - node.start_position().column.min(MAX_CODE / 2);
        plain(first_line(&self.text[self.text.ceil_char_boundary(start)..]))
    }

    fn code(&self, node: Node<'_>) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }
}

/// C wraps a name in a declarator for each `*`, `[]` and `()`.
fn name_of(definition: Node<'_>) -> Option<Node<'_>> {
    let own = ["name", "declarator", "left", "property"];
    let first = own.iter().find_map(|field| definition.child_by_field_name(field));
    let inner = std::iter::successors(first, |node| match node.kind() {
        "parenthesized_declarator" => node.named_child(0),
        _ => node.child_by_field_name("declarator").or_else(|| node.child_by_field_name("name")),
    });
    inner.take(16).last().filter(|node| node.kind().contains("identifier"))
}

fn start_of(code: &str) -> &str {
    &code[..code.floor_char_boundary(8 * MAX_CODE)]
}

fn first_line(code: &str) -> &str {
    start_of(code).lines().next().unwrap_or_default()
}

/// The start of some code, on one line.
fn plain(code: &str) -> String {
    let words: Vec<_> = start_of(code).split_whitespace().collect();
    let line = one_line(words.join(" "));
    if line.chars().nth(MAX_CODE).is_some() { format!("{line:.MAX_CODE$}…") } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(file: &str, text: &str) -> Source {
        Source::parse(Language::of(file.as_ref()).unwrap(), text.into()).unwrap()
    }

    #[test]
    fn each_language_has_its_outline() {
        for (file, text, expected) in [
            (
                "a.rs",
                "struct A { x: u8 }\nimpl A {\n    pub fn f(\n        &self) -> u8 { let y = 1; y }\n}\nconst C: u8 = 1;",
                "1 struct A|2-5 impl A|  3-4 pub fn f( &self) -> u8|6 const C: u8 = 1",
            ),
            (
                "a.py",
                "N = 1\r\nclass A(B):\r\n    def f(self):\r\n        y = 1\r\n",
                "1 N = 1|2-4 class A(B)|  3-4 def f(self)",
            ),
            (
                "a.js",
                "export const f = (a) => {\n let y };\nconst {p} = q;\nclass A { m() {} }",
                "1-2 f = (a) =>|4 class A|  4 m()",
            ),
            (
                "a.tsx",
                "interface I { p: 1; m(): void }\ntype T = 1;\nfunction F() { return <a/> }",
                "1 interface I|  1 m(): void|2 type T = 1|3 function F()",
            ),
            (
                "a.go",
                "package a\ntype T struct {\n x int }\nfunc (t T) M() { var y int }\nconst C = 1",
                "2-3 T struct|4 func (t T) M()|5 C = 1",
            ),
            (
                "a.c",
                "#define N 1\nstruct s { int x; };\nstruct s *f(void) { int y; }\nint (*p)(void);",
                "1 #define N 1|2 struct s|3 struct s *f(void)|4 int (*p)(void)",
            ),
            (
                "A.java",
                "class A {\n int x;\n A() {}\n void f() {}\n}",
                "1-5 class A|  3 A()|  4 void f()",
            ),
        ] {
            assert_eq!(source(file, text).outline(usize::MAX).join("|"), expected);
        }
    }

    #[test]
    fn a_name_in_a_comment_or_a_string_is_no_use_of_it() {
        let text = "// go\nfn go() {}\nfn main() {\n    go(); go();\n    print!(\"go\", gone);\n    print!(\"\", go());\n}";
        let Mentions { definitions, uses } = source("a.rs", text).mentions("go");
        assert_eq!(definitions, ["2 fn go()"]);
        assert_eq!(uses, ["4 in main: go(); go();", "6 in main: print!(\"\", go());"]);
    }

    #[test]
    fn a_deeply_nested_file_needs_no_deep_stack() {
        let text = format!("{}x(){}", "function f() {".repeat(20_000), "}".repeat(20_000));
        let source = source("a.js", &text);
        assert_eq!(source.outline(usize::MAX).len(), MAX_LINES + 1);
        assert_eq!(source.mentions("x").uses.len(), 1);
    }
}
