//! The `write_file` and `edit_file` tools.

use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use sandbar_core::{ErrorKind, Result, text::count};
use serde::Deserialize;

use super::{Answer, Context, Preview, Tool, Toolbox, diff, target::Target};
use crate::text_file::TextFile;

#[derive(Deserialize)]
pub(super) struct WriteFile {
    path: PathBuf,
    content: String,
}

impl WriteFile {
    /// What the file holds, unless that is a change which the model has not seen.
    async fn replaced(target: &Target<'_>) -> Result<Option<Vec<u8>>> {
        let content = target.read_if_there().await?;
        if target.has_unseen_change(content.as_deref().unwrap_or_default()).await {
            return Err(ErrorKind::Conflict
                .error(format!(
                    "not written: {} has changed since you read it, perhaps by the user's hand",
                    target.name()
                ))
                .hint("read it again, and keep that change"));
        }
        Ok(content)
    }

    fn diff(&self, target: &Target<'_>, before: Option<Vec<u8>>, limit: usize) -> String {
        let before = before.map(|bytes| match TextFile::decode(bytes) {
            Ok(file) => file.text().into_owned(),
            Err(_) => "(a binary file)\n".to_owned(),
        });
        diff::unified(&target.name(), before.as_deref(), &self.content, limit)
    }
}

#[async_trait]
impl Tool for WriteFile {
    fn changes(&self) -> bool {
        true
    }

    fn label(&self, tools: &Toolbox) -> Option<String> {
        Some(Target::new(tools, &self.path).ok()?.label("write_file"))
    }

    async fn preview(&self, tools: &Toolbox, _: &Context<'_>) -> Result<Preview> {
        let target = Target::new(tools, &self.path)?;
        let before = Self::replaced(&target).await?;
        // What the user changes while they look at the preview is not what they approve of losing.
        target.see(before.as_deref().unwrap_or_default()).await;
        let diff = self.diff(&target, before, diff::MAX_PREVIEW);
        Ok(Preview::Edit { path: target.name().to_string(), diff })
    }

    async fn run(&self, tools: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        let mut target = Target::new(tools, &self.path)?;
        let before =
            if target.is_known().await { Some(Self::replaced(&target).await?) } else { None };
        let answer = target.write(context, "write_file", self.content.clone().into()).await?;
        target.see(self.content.as_bytes()).await;
        let diff = match (before, answer.steps.first(), tools.history.as_deref()) {
            (Some(before), ..) => Some(self.diff(&target, before, diff::MAX_SHOWN)),
            (None, Some(step), _) if step.changes.modified == 0 => {
                Some(self.diff(&target, None, diff::MAX_SHOWN))
            }
            (None, Some(step), Some(history)) => diff::of_step(history, step, &target.name()).await,
            (None, ..) => None,
        };
        let output = format!("wrote {}", count(self.content.lines().count() as u64, "line"));
        Ok(Answer { output, diff, ..answer })
    }
}

#[derive(Deserialize)]
pub(super) struct EditFile {
    path: PathBuf,
    old: String,
    new: String,
    #[serde(default)]
    replace_all: bool,
}

/// An edit that has been worked out and not yet written.
struct Edited {
    content: Bytes,
    lines: Vec<usize>,
    diff: String,
}

impl EditFile {
    fn apply(&self, target: &Target<'_>, content: Vec<u8>, limit: usize) -> Result<Edited> {
        let mut file = TextFile::decode(content)?;
        let before = file.text().into_owned();
        let lines = file.replace(&self.old, &self.new, self.replace_all)?;
        let diff = diff::unified(&target.name(), Some(&before), &file.text(), limit);
        Ok(Edited { content: file.encode()?.into(), lines, diff })
    }
}

#[async_trait]
impl Tool for EditFile {
    fn changes(&self) -> bool {
        true
    }

    fn label(&self, tools: &Toolbox) -> Option<String> {
        Some(Target::new(tools, &self.path).ok()?.label("edit_file"))
    }

    async fn preview(&self, tools: &Toolbox, _: &Context<'_>) -> Result<Preview> {
        let target = Target::new(tools, &self.path)?;
        let Edited { diff, .. } = self.apply(&target, target.read().await?, diff::MAX_PREVIEW)?;
        Ok(Preview::Edit { path: target.name().to_string(), diff })
    }

    async fn run(&self, tools: &Toolbox, context: &Context<'_>) -> Result<Answer> {
        let mut target = Target::new(tools, &self.path)?;
        let before = target.read().await?;
        let is_stale = target.has_unseen_change(&before).await;
        let Edited { content, lines, diff } = self.apply(&target, before, diff::MAX_SHOWN)?;
        let mut answer = target.write(context, "edit_file", content.clone()).await?;
        if is_stale {
            answer
                .advice
                .push("the file had changed since you read it; that change is kept".into());
        } else {
            target.see(&content).await;
        }
        let output = match lines[..] {
            [line] => format!("replaced the text at line {line}"),
            _ => format!("replaced {} matches", lines.len()),
        };
        Ok(Answer { output, diff: Some(diff), ..answer })
    }
}
