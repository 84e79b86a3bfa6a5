//! A server that lies cannot make the client write outside the workspace, or run on without end.

use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};

use sandbar::{Item, Owner, TreePath};

use super::mock::{Lies, Mock};
use crate::{
    cases,
    harness::{Cases, Run, World},
};

const FILE: Item = Item::File { mode: 0o644, owner: Some(Owner { user: 77, group: 77 }), size: 3 };

pub fn cases() -> Cases {
    cases![
        a_path_that_leaves_the_workspace_is_refused,
        nothing_is_written_through_a_link_or_past_a_files_size,
        an_endless_answer_is_cut_short_and_its_escape_codes_are_shown,
        escape_codes_in_notes_and_errors_do_not_reach_the_terminal,
        a_redirect_is_not_followed,
        a_proxys_error_page_is_put_in_a_line,
        an_archive_stays_where_it_was_asked_for_and_has_an_end,
    ]
}

fn at(path: impl AsRef<[u8]>, item: Item) -> (TreePath, Option<Item>) {
    (TreePath::root().join(path), Some(item))
}

fn a_path_that_leaves_the_workspace_is_refused(world: &World) {
    let absolute = world.top.join("planted");
    let paths: [&[u8]; 6] = [
        b"../planted",
        b"a/../../planted",
        absolute.as_os_str().as_bytes(),
        b"a\0b",
        b"\0.git/config",
        b".",
    ];
    for path in paths {
        let mock = Mock::start(Lies { found: vec![at(path, FILE)], ..Lies::default() });

        let ran = mock.sandbar(world, "exec --apply=always -- true").run();

        ran.exits(125).says("is not a path in the workspace");
        assert!(!absolute.exists() && world.snapshot().is_empty());
    }
}

fn nothing_is_written_through_a_link_or_past_a_files_size(world: &World) {
    let link = Item::Link { target: world.home.as_os_str().as_bytes().into() };
    let huge = Item::File { mode: 0o644, owner: None, size: u64::MAX };
    let found =
        vec![at("link", link), at("link/planted", FILE), at("endless", FILE), at("huge", huge)];
    let mock = Mock::start(Lies { found, ..Lies::default() });

    mock.sandbar(world, "exec --apply -- true").run().ok();

    assert!(world.project.join("link").is_symlink() && !world.home.join("planted").exists());
    assert_eq!(world.read("endless"), "xxx");
    assert_eq!(world.project.join("endless").metadata().unwrap().uid(), world.user.0);
}

fn an_endless_answer_is_cut_short_and_its_escape_codes_are_shown(world: &World) {
    for (status, said) in [("200 OK", "does not answer as"), ("500 No", r"\u{1b}[2J")] {
        let head = Some(format!("HTTP/1.1 {status}\r\n\r\n\x1b[2J"));
        let mock = Mock::start(Lies { head, ..Lies::default() });

        let ran = mock.sandbar(world, "exec -- true").run().exits(125).says(said);

        assert!(ran.stderr.len() < 1000 && !ran.stderr.contains('\x1b'));
    }
}

fn escape_codes_in_notes_and_errors_do_not_reach_the_terminal(world: &World) {
    let error = r#"{"kind": "io", "message": "\u001b[2J", "hint": "\u001b[2J"}"#;
    for frame in [(4, r#""\u001b[2J""#), (0, error)] {
        let mock = Mock::start(Lies { frames: vec![(frame.0, frame.1.into())], ..Lies::default() });

        let ran = mock.sandbar(world, "exec -- true").run().says(r"\u{1b}[2J");

        assert!(!ran.stderr.contains('\x1b'));
    }
}

fn a_redirect_is_not_followed(world: &World) {
    let other = Mock::start(Lies::default());
    let head = Some(format!("HTTP/1.1 307 Go\r\nlocation: {}/v1/sandboxes\r\n\r\n", other.url));
    let mock = Mock::start(Lies { head, ..Lies::default() });

    mock.sandbar(world, "exec -- true").run().exits(125).says("redirects");

    assert!(mock.requests.lock().unwrap()[0].contains("Bearer a-token"));
    assert!(other.requests.lock().unwrap().is_empty());
}

fn a_proxys_error_page_is_put_in_a_line(world: &World) {
    let head = Some("HTTP/1.1 502 Bad Gateway\r\ncontent-length: 6\r\n\r\n<html>".into());
    let mock = Mock::start(Lies { head, ..Lies::default() });

    let ran = mock.sandbar(world, "exec -- true").run().exits(125).says("502 Bad Gateway");

    assert!(!ran.says("runs behind it").stderr.contains("<html>"));
}

fn an_archive_stays_where_it_was_asked_for_and_has_an_end(world: &World) {
    world.host("mkdir ../made; cd ../made; mkdir top; touch planted; ln -s \"$HOME\" top/link");
    for (packed, said) in [
        ("-P top --transform s,^planted,top/../../planted, planted", "not a plain relative path"),
        ("top --transform s,^planted,top/link/planted, planted", "leads through a link"),
        ("planted", "without end"),
    ] {
        let archive = world.host(&format!("rm -rf got; tar -C ../made -c {packed}")).bytes;
        let mock = Mock::start(Lies { archive, ..Lies::default() });
        let id = mock.sandbar(world, "sandbox create").run().ok().line();

        mock.sandbar(world, &format!("sandbox cp {id}:top got")).run().fails().says(said);

        assert!(!world.top.join("planted").exists() && !world.home.join("planted").exists());
    }
}
