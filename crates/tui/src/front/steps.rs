//! The timeline as a front gets it, and what can be done there.

use sandbar_core::{DiffRange, Entry, Selection};

use crate::{Language, text::Row};

/// The timeline, newest first.
#[derive(Clone, Default)]
pub struct Steps {
    pub all: Vec<Step>,
    /// Whether older ones are not loaded yet.
    pub has_more: bool,
    /// What came of the last thing that the user did here.
    pub news: Vec<Row>,
}

impl Steps {
    /// Where a step is now, which may have been undone since.
    pub fn find(&self, step: &Step) -> Option<usize> {
        let range = step.range();
        self.all.iter().position(|it| it.range() == range)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// All that a copy has not yet applied.
    Unapplied,
    Entry {
        entry: Box<Entry>,
        /// The number and text of the prompt that led to it, if that is in this conversation.
        prompt: Option<(u32, String)>,
    },
}

impl Step {
    pub fn range(&self) -> DiffRange {
        match self {
            Self::Unapplied => DiffRange::Unapplied,
            Self::Entry { entry, .. } => DiffRange::Of(Selection::Entry(entry.id.to_string())),
        }
    }

    pub fn prompt(&self) -> Option<&(u32, String)> {
        match self {
            Self::Unapplied => None,
            Self::Entry { prompt, .. } => prompt.as_ref(),
        }
    }

    /// What can be done with it.
    pub fn acts(&self) -> &'static [Act] {
        match self {
            Self::Unapplied => &[Act::Apply],
            Self::Entry { prompt: Some(_), .. } => {
                &[Act::Undo, Act::Restore, Act::Rewind, Act::Fork]
            }
            Self::Entry { .. } => &[Act::Undo, Act::Restore, Act::Fork],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    /// Ask which of the step's acts it is to be.
    Choose,
    Undo,
    Restore,
    Rewind,
    Fork,
    Apply,
    /// Load the steps that are older than this one.
    More,
}

impl Act {
    /// Its key, its name and what it does.
    pub fn words(self, language: Language) -> (&'static str, &'static str, &'static str) {
        let (key, english, chinese) = match self {
            Self::Undo => (
                "u",
                ("undo", "take back this step, and keep all since"),
                ("撤销", "撤销这一步，保留之后的改动"),
            ),
            Self::Restore => (
                "r",
                ("restore", "put the files as they were after this step"),
                ("恢复", "把文件恢复到这一步之后的样子"),
            ),
            Self::Rewind => (
                "w",
                ("rewind", "take files and conversation back to before its prompt"),
                ("回退", "把文件和对话退回到这条消息之前"),
            ),
            Self::Fork => {
                ("f", ("fork", "go on from this step in a copy"), ("分叉", "在副本中从这一步继续"))
            }
            Self::Apply => (
                "a",
                ("apply", "merge these changes into your directory"),
                ("应用", "把这些改动合并到你的目录"),
            ),
            Self::Choose | Self::More => ("Enter", ("choose", ""), ("选择", "")),
        };
        let (name, does) = language.pick(english, chinese);
        (key, name, does)
    }
}
