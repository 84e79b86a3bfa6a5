//! Which programs read their stdin, and when.

/// These always do.
const ALWAYS: &str = "envsubst mapfile read readarray tee tr xargs";
/// These do when they are given no file, and have no short option that takes a value.
const PLAIN: &str = "b2sum base32 basenc bunzip2 bzcat bzip2 cat cksum factor gunzip gzip less \
    md5sum rev sha1sum sha224sum sha256sum sha384sum sha512sum sum tsort wc";
/// The others that do, with the short options that take a value.
const WITH_VALUES: [(&str, &str); 20] = [
    ("awk gawk", "Ffv"),
    ("base64 fmt fold", "w"),
    ("column", "cos"),
    ("cut", "bcdf"),
    ("expand unexpand", "t"),
    ("grep egrep fgrep", "ABCDdefm"),
    ("head tail", "cn"),
    ("hexdump", "efns"),
    ("iconv", "fot"),
    ("jq", "f"),
    ("nl", "bdfhilnsvw"),
    ("od", "AjNt"),
    ("paste", "d"),
    ("pr", "hlow"),
    ("sed", "efl"),
    ("shasum split", "abCln"),
    ("shuf strings tac", "nost"),
    ("sort", "koStT"),
    ("uniq", "fsw"),
    ("xxd", "cgls"),
];
/// The first operand of these is a script or pattern, unless `-e` or `-f` gives that.
const WITH_SCRIPT: &str = "awk egrep fgrep gawk grep jq sed";

/// Whether a program would read its stdin. An argument that is not known is taken for an operand.
pub fn reads_stdin(name: &str, arguments: &[Option<String>]) -> bool {
    let is_in = |names: &str| names.split(' ').any(|it| it == name);
    let any = |is_it: fn(&str) -> bool| arguments.iter().flatten().any(|word| is_it(word));
    let names_stdin = any(|word| word == "/dev/stdin" || word.ends_with("=-") || word == "-");
    let valued = WITH_VALUES.iter().find(|(names, _)| is_in(names)).map(|(_, letters)| *letters);
    let Some(valued) = valued.or(is_in(PLAIN).then_some("")) else {
        return match name {
            "cmp" | "comm" | "diff" | "join" | "rg" => names_stdin,
            "tar" => {
                let first = arguments.first().and_then(|it| it.as_deref()).unwrap_or_default();
                let names_file =
                    first.contains('f') || any(|it| it == "-f" || it.starts_with("--file"));
                first.contains(['x', 't']) && (names_stdin || !names_file)
            }
            "dd" => !any(|word| word.starts_with("if=")),
            "patch" => !any(|word| word.starts_with("-i") || word.starts_with("--input")),
            _ => is_in(ALWAYS),
        };
    };
    let (mut operands, mut needs_script, mut words) = (0, is_in(WITH_SCRIPT), arguments.iter());
    while let Some(word) = words.next() {
        match (name, word.as_deref().and_then(|word| word.strip_prefix('-'))) {
            (_, None) if needs_script && name.ends_with("awk") && is_only_begin(word) => {
                return false;
            }
            (_, None) => operands += 1,
            ("jq", Some("-arg" | "-argjson" | "-rawfile" | "-slurpfile")) => drop(words.nth(1)),
            ("jq", Some("-null-input" | "n" | "rn" | "nr" | "cn" | "nc")) => {
                return any(|word| word.contains("input") && !word.starts_with('-'));
            }
            (_, Some(long)) if long.starts_with('-') => {}
            (_, Some(letters)) => {
                let Some(at) = letters.find(|letter| valued.contains(letter)) else { continue };
                needs_script &= !letters[at..].starts_with(['e', 'f']);
                words.by_ref().take(usize::from(at + 1 == letters.len())).for_each(drop);
            }
        }
    }
    names_stdin || operands <= usize::from(needs_script)
}

/// Whether an awk program is a `BEGIN` block and nothing else.
fn is_only_begin(program: &Option<String>) -> bool {
    let Some(block) = program.as_deref().and_then(|it| it.trim().strip_prefix("BEGIN")) else {
        return false;
    };
    let mut depth = 0;
    let end = block.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == '}' && depth == 0
    });
    end == Some(block.len().saturating_sub(1)) && !block.contains("getline")
}

#[cfg(test)]
mod tests {
    use super::reads_stdin;

    fn reads(line: &str) -> bool {
        let words: Vec<_> = line.split(' ').map(|word| Some(word.to_owned())).collect();
        reads_stdin(words[0].as_ref().unwrap(), &words[1..])
    }

    #[test]
    fn a_filter_reads_its_stdin_only_when_it_has_no_file() {
        let reading = "cat;cat a -;head -n 5;head -5;grep -in x;grep -e x -e y;sed -n 1p;cut -d : -f 2;\
            jq --arg a b .;awk BEGIN{n=1}{print};sort -k 2 -o out;tee a;diff a -;dd of=a";
        reading.split(';').for_each(|line| assert!(reads(line), "{line}"));
        let not = "ls;cat a;head -n 5 a;grep -A2 x a;grep -e x a;sed -i s/a/b/ a;jq . a;jq -n 1;\
            awk BEGIN{if(1){print}};wc -l a;diff a b;dd if=a;cd -";
        not.split(';').for_each(|line| assert!(!reads(line), "{line}"));
    }
}
