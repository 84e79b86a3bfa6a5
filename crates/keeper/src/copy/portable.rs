//! What of git's setup may leave this machine.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::Path, process::Command};

use etcetera::BaseStrategy;

use crate::git_guard::{Setting, is_listed, settings};

/// Keeps the settings that git needs and that are known to hold no secret, with the user and
/// password taken out of URLs. A list of what to drop would miss some program's token.
pub fn config(text: &[u8], has_moved: bool) -> Vec<u8> {
    let (mut kept, mut header) = (String::new(), &b""[..]);
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut last = None;
    // A line at a time, so that one in an odd form costs no more than itself.
    for line in text.split(|&byte| byte == b'\n') {
        if line.trim_ascii().starts_with(b"[") {
            header = line.trim_ascii();
            continue;
        }
        let setting = settings(&[header, b"\n", line].concat()).and_then(|mut it| it.pop());
        let Some(setting) = setting.filter(|setting| travels(setting, has_moved)) else { continue };
        if last.replace(header) != Some(header) {
            kept += &format!("{}\n", String::from_utf8_lossy(header));
        }
        kept += &format!("\t{} = {}\n", setting.key, without_credentials(&setting.value));
    }
    kept.into_bytes()
}

fn travels(setting: &Setting, has_moved: bool) -> bool {
    let names_url = setting.subsection.as_ref().is_some_and(|name| name.contains("://"));
    !names_url
        && match (setting.section.as_str(), setting.key.as_str()) {
            ("core", "bare" | "worktree") => !has_moved,
            ("remote" | "submodule", "url")
            | ("remote", "pushurl" | "pushdefault")
            | ("branch", "remote" | "pushremote")
            | ("extensions", _) => true,
            _ => is_listed(setting),
        }
}

fn without_credentials(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.into() };
    let closing = if scheme.starts_with('"') { "\"" } else { "" };
    // A password that was not escaped can hold any character, so the last `@` ends it.
    let (user, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let place = place.split(['?', '#', '"']).next().unwrap_or_default();
    match scheme.ends_with("ssh") && !user.is_empty() && !user.contains(':') {
        true => format!("{scheme}://{user}@{place}{closing}"),
        false => format!("{scheme}://{place}{closing}"),
    }
}

/// The patterns that the user's git ignores in every repository. `.env` is often among them.
pub fn global_ignores(root: &Path) -> Vec<u8> {
    let mut git = Command::new("git");
    git.args(["config", "--null", "--type=path", "--get", "core.excludesFile"]);
    git.current_dir(if root.is_dir() { root } else { Path::new("/") }).env_remove("GIT_DIR");
    let named = git.output().ok().filter(|output| output.status.success()).map(|output| {
        root.join(OsStr::from_bytes(output.stdout.strip_suffix(b"\0").unwrap_or_default()))
    });
    let usual = || Some(etcetera::base_strategy::Xdg::new().ok()?.config_dir().join("git/ignore"));
    let file = named.or_else(usual).filter(|file| file.is_file());
    file.and_then(|file| fs::read(file).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_credential_travels_and_the_remotes_do() {
        let text = "\u{feff}[core]\r\n\tbare = false\r\n\tsshCommand = sshpass -p SECRET ssh\n\
            [remote \"a\"]\n\turl = https://me:SE/CR@ET@example.com/a.git?token=SECRET\n\
            \tpushurl = ssh://git@example.com/a.git\n\tproxy = me:SECRET@proxy\n\
            [submodule \"s\"]\n\turl = \"https://SECRET@example.com/s#x\"\n\
            [http \"https://example.com/\"]\n\textraheader = AUTHORIZATION: SECRET\n\
            [url \"https://SECRET@example.com/\"]\n\tinsteadOf = https://example.com/\n\
            [lfs \"https://SECRET@example.com/\"]\n\taccess = basic\n\
            [credential] helper = \"!echo password=SECRET\"\n\tname = SECRET\n\
            [github]\n\ttoken = SECRET\n[user]\n\tname = Me\n";
        let kept = "[core]\n\tbare = false\n[remote \"a\"]\n\turl = https://example.com/a.git\n\
            \tpushurl = ssh://git@example.com/a.git\n\
            [submodule \"s\"]\n\turl = \"https://example.com/s\"\n[user]\n\tname = Me\n";
        assert_eq!(String::from_utf8(config(text.as_bytes(), false)).unwrap(), kept);
    }
}
