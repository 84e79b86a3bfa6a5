//! An edit as a unified diff, for the user to read.

use std::time::Duration;

use futures::TryStreamExt;
use sandbar_core::{DiffQuery, DiffRange, History, OsText, Selection, Step, text::count};
use similar::TextDiff;

/// The most bytes of a diff that is there to be approved, and of one that is only shown.
pub const MAX_PREVIEW: usize = 1 << 20;
pub const MAX_SHOWN: usize = 64 << 10;
/// After this long a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

/// There is nothing `before` a new file.
pub fn unified(path: &OsText, before: Option<&str>, after: &str, limit: usize) -> String {
    let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(before.unwrap_or(""), after);
    framed(path, before.is_none(), &lines.unified_diff().to_string(), limit)
}

/// The same from history, for a file that was replaced unread.
pub async fn of_step(history: &dyn History, step: &Step, path: &OsText) -> Option<String> {
    let patch = patch(history, step.id.to_string(), Vec::new()).await?;
    Some(framed(path, false, &String::from_utf8_lossy(hunks(&patch)?), MAX_SHOWN))
}

/// The patch of the first file, among `paths` if there are any, that an entry changed.
pub async fn patch(history: &dyn History, entry: String, paths: Vec<OsText>) -> Option<Vec<u8>> {
    let range = DiffRange::Of(Selection::Entry(entry));
    let mut files = history.diff(&DiffQuery { range, paths, all: true, stat: false }).await.ok()?;
    Some(files.try_next().await.ok()??.patch.0.into_encoded_bytes())
}

/// A patch without its header. One for a binary file or a mode has nothing else.
pub fn hunks(patch: &[u8]) -> Option<&[u8]> {
    memchr::memmem::find(patch, b"\n@@ ").map(|at| &patch[at + 1..])
}

fn framed(path: &OsText, is_new: bool, hunks: &str, limit: usize) -> String {
    let before = if is_new { "/dev/null".to_owned() } else { format!("a/{path}") };
    let (mut diff, mut left_out) = (format!("--- {before}\n+++ b/{path}\n"), 0);
    for line in hunks.lines() {
        if left_out > 0 || diff.len() + line.len() > limit {
            left_out += 1;
        } else {
            diff.extend([line, "\n"]);
        }
    }
    if left_out > 0 {
        diff += &format!("\\ {} left out\n", count(left_out, "line"));
    }
    diff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_that_is_cut_says_so() {
        let diff = unified(&"new".into(), None, &"line\r\n".repeat(100), 60);
        let expected = "--- /dev/null\n+++ b/new\n@@ -0,0 +1,100 @@\n+line\n+line\n+line\n";
        assert_eq!(diff, format!("{expected}\\ 97 lines left out\n"));
    }
}
