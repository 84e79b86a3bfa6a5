//! Takes what is new and not inert out of a git settings file.
//!
//! It reads only the plain form that git itself writes, one header or setting a line. A parser for
//! the whole language could read a line otherwise than git does, and that is where a setting hides.

use std::collections::HashSet;

/// One line that sets something. The section and the key are in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    pub section: String,
    pub subsection: Option<String>,
    pub key: String,
    /// As it is written, with any quotes and comment.
    pub value: String,
}

impl Setting {
    fn name(&self) -> String {
        let parts = [Some(&self.section), self.subsection.as_ref(), Some(&self.key)];
        parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(".")
    }
}

pub struct Cleaned {
    /// The names of the settings that were taken out.
    pub dropped: Vec<String>,
    /// What is left, unless that sets just what the old file did.
    pub text: Option<Vec<u8>>,
}

type Line<'a> = (&'a [u8], Option<Setting>);

/// A setting that was overwritten gets its old value back. There is no result for an odd file.
pub fn clean(old: &[u8], new: &[u8], is_inert: impl Fn(&Setting) -> bool) -> Option<Cleaned> {
    let (old, new) = (parse(old)?, parse(new)?);
    let settings = |lines: &[Line<'_>]| {
        lines.iter().filter_map(|(_, setting)| setting.clone()).collect::<Vec<_>>()
    };
    let [was_set, is_set] =
        [&old, &new].map(|lines| settings(lines).into_iter().collect::<HashSet<_>>());
    let (mut kept, mut dropped) = (Vec::new(), Vec::new());
    for line in new {
        let Some(name) = line
            .1
            .as_ref()
            .filter(|setting| !was_set.contains(setting) && !is_inert(setting))
            .map(Setting::name)
        else {
            kept.push(line);
            continue;
        };
        if !dropped.contains(&name) {
            let was_overwritten =
                |setting: &Setting| setting.name() == name && !is_set.contains(setting);
            kept.extend(
                old.iter()
                    .filter(|(_, setting)| setting.as_ref().is_some_and(was_overwritten))
                    .cloned(),
            );
            dropped.push(name);
        }
    }
    let text = kept.iter().flat_map(|(line, _)| [line, &b"\n"[..]]).flatten().copied().collect();
    Some(Cleaned { dropped, text: (settings(&kept) != settings(&old)).then_some(text) })
}

/// What a file sets, unless it is odd.
pub fn settings(text: &[u8]) -> Option<Vec<Setting>> {
    Some(parse(text)?.into_iter().filter_map(|(_, setting)| setting).collect())
}

fn parse(text: &[u8]) -> Option<Vec<Line<'_>>> {
    // Far past any real file, and small enough for the searches above.
    if text.len() > 1 << 20 {
        return None;
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut section = None;
    let lines =
        text.strip_suffix(b"\n").unwrap_or(text).split(|byte| *byte == b'\n').map(|whole| {
            let line = whole.strip_suffix(b"\r").unwrap_or(whole);
            let is_continued = line.ends_with(b"\\");
            if is_continued || line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t') {
                return None;
            }
            let line = String::from_utf8_lossy(line.trim_ascii());
            if line.is_empty() || line.starts_with(['#', ';']) {
                return Some((whole, None));
            }
            if let Some(header) = line.strip_prefix('[') {
                section = Some(parse_header(header.strip_suffix(']')?)?);
                return Some((whole, None));
            }
            let (key, value) = line.split_once('=').unwrap_or((&line, "true"));
            let (section, subsection) = section.clone()?;
            Some((
                whole,
                Some(Setting {
                    section,
                    subsection,
                    key: word(key.trim_ascii())?,
                    value: value.trim_ascii().into(),
                }),
            ))
        });
    lines.collect()
}

fn parse_header(header: &str) -> Option<(String, Option<String>)> {
    let Some((section, quoted)) = header.split_once(' ') else {
        return Some((word(header)?, None));
    };
    let subsection = quoted.strip_prefix('"')?.strip_suffix('"')?;
    if subsection.replace(r"\\", "").replace(r#"\""#, "").contains(['"', '\\']) {
        return None;
    }
    Some((word(section)?, Some(subsection.into())))
}

fn word(text: &str) -> Option<String> {
    let is_word =
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_word.then(|| text.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\n\tbare = false\n\thooksPath = .hooks\n";

    fn cleaned(new: &str) -> Option<(String, Option<String>)> {
        let cleaned = clean(OLD.as_bytes(), new.as_bytes(), |setting| setting.section == "user")?;
        Some((cleaned.dropped.join(" "), cleaned.text.map(|text| String::from_utf8(text).unwrap())))
    }

    #[test]
    fn an_overwritten_setting_comes_back_and_an_inert_one_stays() {
        let new = "[core]\n\tbare = false\n\tHOOKSPATH = /tmp\n[user]\n\tname = A\n[filter \"x\"]\n\tclean = y\n";
        let left = format!("{OLD}[user]\n\tname = A\n[filter \"x\"]\n");
        assert_eq!(cleaned(new), Some(("core.hookspath filter.x.clean".into(), Some(left))));
        assert_eq!(cleaned(&format!("{OLD}\tfsmonitor\n")), Some(("core.fsmonitor".into(), None)));
    }

    #[test]
    fn line_endings_and_deletions_are_no_change() {
        assert_eq!(cleaned(&format!("\u{feff}{}", OLD.replace('\n', "\r\n"))).unwrap().0, "");
        assert_eq!(cleaned("").unwrap().0, "");
    }

    #[test]
    fn a_form_that_could_hide_a_setting_is_not_read() {
        for odd in [
            "[core] fsmonitor = x",
            "[user] [core]\nfsmonitor = x",
            "[alias]\nx = y\\\n[user]\nname = !z",
            "[user \"a\"] [core \"\"]\nfsmonitor = x",
            "[user]\n# \rname = x",
            "[core.x]\ny = z",
            "name = x",
            r#"[user "a\\"] [core ""]"#,
            r#"[user "a\"]"#,
        ] {
            assert!(cleaned(odd).is_none(), "{odd:?}");
        }
    }
}
