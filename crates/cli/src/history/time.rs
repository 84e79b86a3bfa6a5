//! Times as people say them.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, Zoned, civil::DateTime, tz::TimeZone};
use sandbar::text;

/// `5 min ago`, and after a week the date.
pub fn ago(time: Timestamp) -> String {
    let age = Timestamp::now().duration_since(time);
    match age.as_hours() {
        _ if age.as_secs() < 5 => "just now".into(),
        _ if age.as_secs() < 60 => format!("{} s ago", age.as_secs()),
        0 => format!("{} min ago", age.as_mins()),
        hours @ ..24 => format!("{hours} h ago"),
        hours @ ..168 => format!("{} ago", text::count(hours.unsigned_abs() / 24, "day")),
        _ => time.to_zoned(TimeZone::system()).date().to_string(),
    }
}

pub fn exact(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// Parses `--since`: an age, or a date or time, which is local unless it has an offset.
pub fn since(text: &str) -> Result<Timestamp, String> {
    let by_age = || Zoned::now().checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let local = || text.parse::<DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
    let time = text.parse().ok().or_else(|| by_age().or_else(local).map(|time| time.timestamp()));
    time.ok_or_else(|| "give an age such as 20m, 2h or 3d, or a date such as 2027-01-31".into())
}

/// Parses an age of at most weeks.
pub fn age(text: &str) -> Result<std::time::Duration, String> {
    let duration =
        text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.map(SignedDuration::unsigned_abs).map_err(|_| "give an age such as 7d or 2w".into())
}
