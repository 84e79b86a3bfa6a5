//! Rewords calls that bashkit's programs would get wrong.

use bashkit::hooks::ToolEvent;

/// The words after which `find` prints nothing by itself, or stops early.
const ACTIONS: &str = "-delete -exec -execdir -fls -fprint -fprint0 -fprintf -ls -ok -okdir -print \
    -print0 -printf -quit --help --version";

pub fn correct(mut call: ToolEvent) -> ToolEvent {
    match call.name.as_str() {
        "find" => print_without_limit(&mut call.args),
        "printf" => keep_nuls(&mut call.args),
        _ => {}
    }
    call
}

/// `printf` drops a NUL that is written in hexadecimal, but not one in octal.
fn keep_nuls(args: &mut [String]) {
    if let Some(format) = args.iter_mut().find(|it| *it != "--").filter(|it| it.contains(r"\x00")) {
        let pieces = format.split(r"\\").map(|piece| piece.replace(r"\x00", r"\000"));
        *format = pieces.collect::<Vec<_>>().join(r"\\");
    }
}

/// `find` gives up after printing 1 MiB, but what it has `printf` print does not count.
fn print_without_limit(args: &mut Vec<String>) {
    let is_action = |word: &&String| ACTIONS.split(' ').any(|action| action == *word);
    let format = match (args.iter().filter(is_action).count(), args.last().map(String::as_str)) {
        (1, Some("-print")) => args.pop().map(|_| r"%s\n"),
        (1, Some("-print0")) => args.pop().map(|_| r"%s\0"),
        (0, _) => {
            let starts = |word: &String| {
                matches!(word.as_str(), "(" | "!")
                    || word.starts_with('-') && !matches!(word.as_str(), "-H" | "-L" | "-P")
            };
            if let Some(start) = args.iter().position(starts) {
                args.insert(start, "(".into());
                args.push(")".into());
            }
            Some(r"%s\n")
        }
        _ => None,
    };
    let action = format.map(|format| ["-exec", "/usr/bin/printf", format, "{}", "+"]);
    args.extend(action.into_iter().flatten().map(String::from));
}
