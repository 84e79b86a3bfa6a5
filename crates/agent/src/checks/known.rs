//! The commands that test or build, and what their output says when they fail or pass.

/// What a check shows. A linter or a type checker counts as a build.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Build,
    Test,
}

const TESTERS: &str =
    "pytest py.test unittest tox nox jest vitest mocha ava rspec phpunit ctest bats";
const BUILDERS: &str = "tsc mypy pyright eslint flake8 pylint ninja gcc g++ cc c++ clang clang++ \
                        rustc javac shellcheck golangci-lint py_compile compileall";
/// Programs that test or build by what they are told to do.
const DRIVERS: &str = "cargo go npm pnpm yarn bun deno node make just mvn mvnw gradle gradlew dotnet \
                       swift zig mix rake bazel meson cmake sbt stack cabal dart flutter ruff manage.py";
const TEST_VERBS: &str = "test tests nextest verify --test";
const BUILD_VERBS: &str = "build check clippy vet lint typecheck compile all package --build";
const OTHER_VERBS: &str = "add install new init remove i fmt format";
/// The drivers that take several targets. For the rest, what follows the verb is its argument.
const RUN_MANY: &str = "make just mvn mvnw gradle gradlew rake sbt zig cmake";
const ONLY_ASKS: &str = "--version --help -h --list --collect-only --co --dry-run";
/// Words in front of the program that matters.
const WRAPPERS: &str = "env time timeout nice exec command npx bunx uvx uv poetry pipenv pdm hatch \
                        bundle run sh bash python python3 ruby perl php xvfb-run";

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// Whether a command is a check, and its words from the program on.
pub fn check(words: &[String]) -> Option<(Kind, &[String])> {
    let is_setting = |word: &str| {
        word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let is_wrapper = |word: &str| has(WRAPPERS, name(word)) || name(word).starts_with("python3.");
    let at = words.iter().position(|word| !is_setting(word) && !is_wrapper(word))?;
    let (program, arguments) = (name(&words[at]), &words[at + 1..]);
    let is_make = program == "make";
    if words.iter().any(|word| has(ONLY_ASKS, word))
        || words.starts_with(&["command".into(), "-v".into()])
        || (is_make && arguments.iter().any(|word| word == "-n"))
    {
        return None;
    }
    let verbs = verbs(program, arguments);
    let is_told = |list: &str| verbs.iter().any(|verb| has(list, verb));
    let kind = if arguments.iter().any(|word| word == "--no-run") && is_told(TEST_VERBS) {
        Kind::Build
    } else if has(TESTERS, program)
        || is_test_script(program)
        || is_told(TEST_VERBS)
        || (is_make && is_told("check"))
        || (program == "node" && arguments.first().is_some_and(|it| is_test_script(name(it))))
    {
        Kind::Test
    } else if has(BUILDERS, program)
        || is_told(BUILD_VERBS)
        || (is_make && arguments.iter().all(|word| is_setting(word)))
        || has("build.sh check.sh lint.sh", program)
    {
        Kind::Build
    } else {
        return None;
    };
    let start = words.iter().position(|word| !word.contains('=')).unwrap_or(at);
    Some((kind, &words[start..]))
}

/// What a driver is told to do.
fn verbs<'a>(program: &str, arguments: &'a [String]) -> Vec<&'a str> {
    let own = arguments.iter().take_while(|word| has(DRIVERS, program) && *word != "--");
    let verbs = own.filter_map(|word| word.split(':').next());
    let is_verb =
        |word: &&str| [TEST_VERBS, BUILD_VERBS, OTHER_VERBS].iter().any(|it| has(it, word));
    verbs.filter(is_verb).take(if has(RUN_MANY, program) { usize::MAX } else { 1 }).collect()
}

/// `test.sh`, `run_tests.py`, `sum.test.js` and their like.
fn is_test_script(name: &str) -> bool {
    name != "test" && name.split(['.', '_', '-']).any(|part| has("test tests runtests", part))
}

/// Whether a command after a check leaves the end of its output, where the sum is, to be seen.
pub fn keeps_the_end(words: &[String]) -> bool {
    words.first().is_some_and(|program| has("tail tee cat echo true :", name(program)))
}

/// Whether a command after a check may be what changed the files.
pub fn edits(words: &[String]) -> bool {
    const LOOKERS: &str = "head grep sort wc ls printf exit cd git fi done";
    !keeps_the_end(words)
        && check(words).is_none()
        && words.first().is_some_and(|program| !has(LOOKERS, name(program)))
}

pub fn tells_of_failure(output: &str) -> bool {
    const STARTS: [&str; 8] =
        ["error:", "error[", "ERROR", "FAIL", "--- FAIL", "not ok", "npm error", "Traceback ("];
    const PARTS: [&str; 6] =
        ["result: FAILED", ": *** ", "BUILD FAIL", "npm ERR!", ": error:", ": error TS"];
    output.lines().any(|line| {
        STARTS.iter().any(|start| line.trim_start().starts_with(start))
            || PARTS.iter().any(|part| line.contains(part))
            || counts(line, "failed failing failure failures error errors")
    })
}

pub fn tells_of_success(output: &str) -> bool {
    const STARTS: [&str; 5] = ["test result: ok", "Finished `", "BUILD SUCCESS", "ok  \t", "OK ("];
    output.lines().map(str::trim_start).any(|line| {
        line == "OK"
            || STARTS.iter().any(|start| line.starts_with(start))
            || counts(line, "passed passing")
    })
}

/// Whether a runner says that it found no tests, and nowhere that it ran some.
pub fn tells_of_no_tests(output: &str) -> bool {
    const PARTS: [&str; 6] = [
        "Ran 0 tests",
        "ok. 0 passed",
        "[no test",
        "No tests found",
        "No tests were found",
        "0 examples,",
    ];
    let is_none = |line: &str| {
        let is_whole = |(at, _): (usize, &str)| !line[..at].ends_with(|c: char| c.is_ascii_digit());
        PARTS.iter().any(|part| line.match_indices(part).any(is_whole))
    };
    let ran_some =
        |line: &str| line.starts_with("ok  \t") || counts(line, "passed passing test tests");
    output.lines().any(is_none) && !output.lines().any(|line| !is_none(line) && ran_some(line))
}

/// Whether a line has a number above zero in front of one of these words.
fn counts(line: &str, nouns: &str) -> bool {
    let words = line.split([' ', ',', ';', '.', '(', ')']);
    let mut pairs = words.clone().zip(words.skip(1));
    pairs.any(|(number, noun)| has(nouns, noun) && number.parse().is_ok_and(|it: u64| it > 0))
}
