//! Searches over files in a map.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

struct Map(BTreeMap<PathBuf, Vec<u8>>);

impl Map {
    fn of<P: AsRef<Path>, C: Into<Vec<u8>>>(files: impl IntoIterator<Item = (P, C)>) -> Self {
        Self(files.into_iter().map(|(at, it)| (Path::new("/w").join(at), it.into())).collect())
    }

    fn search(&self, search: Search) -> Result<Vec<String>> {
        let start: PathBuf = Path::new("/w").join(&*search.path).components().collect();
        let Hits { hits, more } = Query::new(&search)?.run(self, "/w".as_ref(), &start)?;
        let hits = hits.into_iter().map(|hit| match hit.line {
            Some((number, text)) => format!("{}:{number}:{text}", hit.path),
            None => hit.path.to_string(),
        });
        Ok(hits.chain(more.then(|| "more".into())).collect())
    }
}

impl Files for Map {
    fn kind(&self, path: &Path) -> io::Result<Kind> {
        let first = self.0.keys().find(|file| file.starts_with(path));
        let first = first.ok_or(io::ErrorKind::NotFound)?;
        Ok(if first == path { Kind::File } else { Kind::Directory })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        let names = self.0.keys().filter_map(|it| it.strip_prefix(directory).ok()?.iter().next());
        let names = names.collect::<BTreeSet<_>>().into_iter().rev();
        names.map(|name| Ok((name.into(), self.kind(&directory.join(name))?))).collect()
    }

    fn open(&self, file: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0.get(file).ok_or(io::ErrorKind::NotFound)?.as_slice()))
    }
}

fn pattern(pattern: &str) -> Search {
    Search { pattern: Some(pattern.into()), ..Search::default() }
}

#[test]
fn what_git_would_ignore_is_left_out() {
    let files = Map::of([
        (".gitignore", "\u{feff}*.log\r\n/out/\r\n"),
        ("a.log", "x"),
        ("out/b", "x"),
        ("src/.gitignore", "!kept.log\n"),
        ("src/kept.log", "x"),
        ("src/other.log", "x"),
        ("src/out/c", "x"),
        ("vendored/.git/info/exclude", "own\nx\n"),
        ("vendored/own", "x"),
        ("vendored/theirs.log", "x"),
    ]);
    let found = |search| files.search(search).unwrap().join(" ").replace(":1:x", "");
    assert_eq!(found(pattern("^x")), "src/kept.log src/out/c vendored/theirs.log");
    assert_eq!(found(Search { path: "src".into(), ..pattern("^x") }), "src/kept.log src/out/c");
    assert_eq!(found(Search { path: "out".into(), ..pattern("^x") }), "out/b");
    assert_eq!(found(Search { path: "a.log".into(), ..pattern("^x") }), "a.log");
    assert_eq!(files.search(Search { all: true, ..pattern("^x") }).unwrap().len(), 8);
}

#[test]
fn a_glob_and_a_depth_narrow_a_list() {
    let files = Map::of(["a.rs", "b.md", "src/c.rs", "src/d/e.ts"].map(|path| (path, "")));
    let list = |path: &str, glob: &str, depth| {
        let search =
            Search { path: path.into(), glob: Some(glob.into()), depth, ..Search::default() };
        files.search(search).unwrap().join(" ")
    };
    assert_eq!(list("", "", Some(1)), "a.rs b.md src");
    assert_eq!(list("src", "", Some(1)), "src/c.rs src/d");
    assert_eq!(list("", "*.{rs,ts}", None), "a.rs src/c.rs src/d/e.ts");
    assert_eq!(list("", "./*.rs", None), "a.rs");
    assert_eq!(list("", "!src", None), "a.rs b.md");
    assert_eq!([list("src", "d/*", None), list("src", "src/d/*", None)], ["src/d/e.ts"; 2]);
}

#[test]
fn text_is_found_however_it_was_saved_and_binary_files_are_passed_over() {
    let long = format!("{}needle{}", "語".repeat(100_000), "語".repeat(100_000));
    let files = Map::of([
        ("binary", &b"needle\n\0"[..]),
        ("crlf", b"\xef\xbb\xbfneedle\r\nneedles\r\n"),
        ("latin", b"\n\xe9 needle"),
        ("long", long.as_bytes()),
        ("utf16", b"\xff\xfen\0e\0e\0d\0l\0e\0"),
    ]);
    let found = files.search(pattern("needle$")).unwrap();
    assert_eq!(found, ["crlf:1:needle", "latin:2:\u{fffd} needle", "utf16:1:needle"]);
    let found = files.search(Search { ignore_case: true, ..pattern("NEEDLE語") }).unwrap();
    assert!(found[0].starts_with("long:1:…語") && found[0].contains("語needle語"));
    assert!(found[0].ends_with("語…") && found[0].len() <= "long:1:".len() + Search::MAX_LINE);
}

#[test]
fn a_limit_keeps_the_first_hits_in_order() {
    let files = Map::of((100..400).map(|name| (name.to_string(), "x\n".repeat(name % 3))));
    let all = files.search(pattern("x")).unwrap();
    assert!(all.len() == 300 && all.is_sorted());
    assert_eq!(files.search(Search { limit: Some(300), ..pattern("x") }).unwrap(), all);
    for limit in [0, 1, 50, 299] {
        let found = files.search(Search { limit: Some(limit), ..pattern("x") }).unwrap();
        assert_eq!(found, [&all[..limit], &["more".into()]].concat());
    }
}

#[test]
fn a_wrong_search_is_refused() {
    let refusal = |search| Map::of([("a", "")]).search(search).unwrap_err().kind;
    for wrong in ["(", r"a\nb", "(a{1000}){1000}{1000}"] {
        assert_eq!(refusal(pattern(wrong)), ErrorKind::Usage);
    }
    assert_eq!(refusal(Search { glob: Some("{a".into()), ..pattern("") }), ErrorKind::Usage);
    assert_eq!(refusal(Search { path: "absent".into(), ..pattern("") }), ErrorKind::NotFound);
}
