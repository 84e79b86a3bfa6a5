//! The languages of the interface. Each phrase stands beside its translation, where it is used.

use std::str::FromStr;

use sandbar_core::{Error, ErrorKind, Result};

/// A language that the interface speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    /// `en`
    #[default]
    English,
    /// `zh`, in simplified characters.
    Chinese,
}

impl Language {
    pub(crate) const ALL: [Self; 2] = [Self::English, Self::Chinese];

    /// The language for a locale such as `zh_CN.UTF-8`.
    pub fn of_locale(locale: &str) -> Self {
        locale.parse().unwrap_or_default()
    }

    pub(crate) fn code(self) -> &'static str {
        self.pick("en", "zh")
    }

    pub(crate) fn name(self) -> &'static str {
        self.pick("English", "中文")
    }

    pub(crate) fn pick<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().split(['_', '-', '.']).next() {
            Some("en" | "english") => Ok(Self::English),
            Some("zh" | "chinese" | "中文") => Ok(Self::Chinese),
            _ => Err(ErrorKind::Usage.error(format!("{text:?} is not a language: use en or zh"))),
        }
    }
}

/// `format!` in the user's language: `say!(language, "{n} files", "{n} 个文件")`.
macro_rules! say {
    ($language:expr, $english:literal, $chinese:literal $(,)?) => {
        match $language {
            $crate::Language::English => format!($english),
            $crate::Language::Chinese => format!($chinese),
        }
    };
}
pub(crate) use say;
