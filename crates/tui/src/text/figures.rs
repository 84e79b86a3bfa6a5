//! Numbers and times as people say them.

use jiff::Timestamp;

use crate::{Language, language::say};

/// `950`, `12.3k`, `1.2M`
pub fn tokens(count: u64) -> String {
    let (number, unit) = match count {
        ..1_000 => return count.to_string(),
        1_000..999_950 => (count as f64 / 1e3, 'k'),
        _ => (count as f64 / 1e6, 'M'),
    };
    format!("{}{unit}", format!("{number:.1}").trim_end_matches(".0"))
}

/// `8s`, `2m 05s`
pub fn seconds(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        _ => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

pub fn ago(time: Timestamp, language: Language) -> String {
    let minutes = Timestamp::now().duration_since(time).as_mins();
    let (hours, days) = (minutes / 60, minutes / 1440);
    match minutes {
        ..1 => say!(language, "just now", "刚刚"),
        1..60 => say!(language, "{minutes} min ago", "{minutes} 分钟前"),
        60..2880 => say!(language, "{hours} h ago", "{hours} 小时前"),
        _ => say!(language, "{days} days ago", "{days} 天前"),
    }
}
