//! The library's advice names flags and subcommands. This puts it in the words of the HTTP API.

use sandbar::Error;

/// Tried in this order. `$` stands for any word, and on the right for the first such.
const PHRASES: [(&str, &str); 21] = [
    ("`sandbar log`", "GET …/checkpoints"),
    ("`sandbar show --all $`", "GET …/patch?to=$&all=true"),
    (
        "`sandbar restore --before --git $`",
        r#"POST …/restore {"checkpoint": "$", "before": true, "git": true}"#,
    ),
    ("`sandbar restore --before $`", r#"POST …/restore {"checkpoint": "$", "before": true}"#),
    ("sandbar sandbox stop $", "POST /v1/sandboxes/$/stop"),
    ("sandbar sandbox rm --force $", "DELETE /v1/sandboxes/$"),
    ("sandbar sandbox list", "GET /v1/sandboxes"),
    ("pass --allow-host $", r#"make a sandbox with "allow_hosts": ["$"]"#),
    ("--sandbox-driver $ --image $", r#""driver": "$" and an "image""#),
    ("--sandbox-driver $", r#""driver": "$""#),
    ("--network all", r#""network": "all""#),
    ("--no-checkpoints", r#""checkpoints": false"#),
    ("--allow-host", r#""allow_hosts""#),
    ("--image", r#""image""#),
    ("--memory", r#""memory""#),
    ("--cpus", r#""cpus""#),
    ("--pids", r#""pids""#),
    ("--root", r#""root": true"#),
    ("--force", r#""force": true"#),
    ("--merge", r#""merge": true"#),
    ("--git", r#""git": true"#),
];

/// Only its hint changes, since its message may quote the client.
pub fn error(error: Error) -> Error {
    Error { hint: error.hint.as_deref().map(advice), ..error }
}

/// A note may name files too. Its advice comes last, after a semicolon.
pub fn note(note: String) -> String {
    match note.rsplit_once("; ") {
        Some((fact, rest)) => format!("{fact}; {}", advice(rest)),
        None => note,
    }
}

pub fn notes(notes: Vec<String>) -> Vec<String> {
    notes.into_iter().map(note).collect()
}

/// For text that is all Sandbar's own.
pub fn advice(text: &str) -> String {
    // The request's path names the sandbox.
    replace(&replace(text, &[(" --sandbox-id $", "")]), &PHRASES)
}

fn replace(mut text: &str, phrases: &[(&str, &str)]) -> String {
    let mut said = String::new();
    while let Some(first) = text.chars().next() {
        let found = phrases.iter().find_map(|(phrase, ours)| Some((ours, strip(text, phrase)?)));
        text = match found {
            Some((ours, (word, rest))) => {
                said += &ours.replace('$', word);
                rest
            }
            None => {
                said.push(first);
                &text[first.len_utf8()..]
            }
        };
    }
    said
}

/// If `text` begins with `phrase`: the word for its first `$`, and what follows it.
fn strip<'a>(text: &'a str, phrase: &str) -> Option<(&'a str, &'a str)> {
    let mut pieces = phrase.split('$');
    let (mut rest, mut first) = (text.strip_prefix(pieces.next()?)?, None);
    for piece in pieces {
        let (word, after) = rest.split_at(rest.find([' ', '`', ';', ',']).unwrap_or(rest.len()));
        (rest, first) = (after.strip_prefix(piece)?, first.or(Some(word)));
    }
    let goes_on = rest.starts_with(|next: char| next == '-' || next.is_alphanumeric());
    (!goes_on).then_some((first.unwrap_or_default(), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_advice_in_a_note_changes() {
        assert_eq!(
            note("left é --git as it is; --git restores it too".into()),
            r#"left é --git as it is; "git": true restores it too"#,
        );
        assert_eq!(note("--force is too large".into()), "--force is too large");
    }

    #[test]
    fn what_is_for_the_operator_stays() {
        for text in ["sandbar serve --offer-image --max-memory", "`sandbar doctor`", "--git-dir"] {
            assert_eq!(advice(text), text);
        }
    }
}
