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
    if words.iter().any(|word| has("--version --help --list --collect-only", word)) {
        return None;
    }
    let is_driver = has(DRIVERS, program);
    let adds = arguments.iter().any(|word| has("add install new init remove i", word));
    let is_told = |verbs: &str| {
        let mut told = arguments.iter().filter_map(|word| word.split(':').next());
        is_driver && !adds && told.any(|word| has(verbs, word))
    };
    let is_make = program == "make";
    let kind = if has(TESTERS, program)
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

/// Whether a line has a number above zero in front of one of these words.
fn counts(line: &str, nouns: &str) -> bool {
    let words = line.split([' ', ',', ';', '.', '(', ')']);
    let mut pairs = words.clone().zip(words.skip(1));
    pairs.any(|(number, noun)| has(nouns, noun) && number.parse().is_ok_and(|it: u64| it > 0))
}
