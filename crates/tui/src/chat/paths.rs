//! Completes the path after `@`, from what the sandbox sees.

use sandbar_core::{Hit, Result, Search};
use tokio::sync::watch;

use super::Chat;
use crate::front::Update;

const SEARCHED: usize = 2_000;
const OFFERED: usize = 50;

impl Chat<'_> {
    /// Keys that come during a search lead to one more, for the last of them.
    pub(super) async fn complete_paths(&self, mut parts: watch::Receiver<String>) {
        while parts.changed().await.is_ok() {
            let part = parts.borrow_and_update().clone();
            // Whatever is wrong will be said when the message is sent.
            let hits = self.paths(&part).await.unwrap_or_default();
            self.front.show(Update::Paths(part, hits));
        }
    }

    async fn paths(&self, part: &str) -> Result<Vec<Hit>> {
        // No sandbox is made before the user has said which settings and session it is to have.
        if self.opened().is_none() {
            drop(self.work.lock().await);
        }
        let live = self.open(None).await?;
        let (sandbox, cwd) = (&live.link.sandbox, &live.link.cwd);
        let (glob, depth) =
            if part.is_empty() { (None, Some(1)) } else { (Some(glob(part)), None) };
        let search =
            Search { path: cwd.into(), glob, depth, limit: Some(SEARCHED), ..Search::default() };
        let (mut hits, part) = (sandbox.search(&search).await?.hits, part.to_lowercase());
        // The agent's tools take a path from where its commands start.
        for hit in &mut hits {
            hit.path = hit.path.as_path().strip_prefix(cwd).unwrap_or(hit.path.as_path()).into();
        }
        hits.sort_by_cached_key(|hit| {
            let path = hit.path.to_string_lossy().to_lowercase();
            let name = path.rsplit('/').next().unwrap_or_default();
            (!(name.starts_with(&part) || path.starts_with(&part)), path.matches('/').count(), path)
        });
        hits.truncate(OFFERED);
        Ok(hits)
    }
}

/// Matches the paths that hold `part`, in either letter case.
fn glob(part: &str) -> String {
    let pattern = |c: char| match c {
        'a'..='z' | 'A'..='Z' => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        '*' | '?' | '[' | ']' | '{' | '}' | '\\' => format!("\\{c}"),
        _ => c.into(),
    };
    format!("**/*{}*", part.trim_start_matches("./").chars().map(pattern).collect::<String>())
}
