//! Stores of earlier versions must stay readable. `format-1.tar` holds one that format 1 made, and
//! must never be made again; a new format gets a fixture of its own.

use std::{fs, path::Path};

use sandbar_core::{EntryKind, ErrorKind, Rewind};

use crate::{Case, cases, project::Project};

pub const CASES: &[Case] = cases![a_store_of_format_1_opens, a_store_of_a_later_format_is_refused];

/// What the fixture's named checkpoint holds: each kind of node, a directory in several parts and
/// a file in several chunks.
const FIRST: &str =
    "umask 022; mkdir empty many; (cd many; seq 400 | xargs touch); echo 0 > counter
    ln -s counter link; mkfifo pipe; yes sandbar | head -c 2500000 > large; chmod 751 large";

fn a_store_of_format_1_opens(project: &mut Project) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1.tar");
    tar::Archive::new(fs::File::open(fixture).unwrap()).unpack(&project.home).unwrap();
    project.sh(FIRST);
    let first = project.files();
    // The fixture was taken in the middle of this command.
    project.sh("echo 70 > counter; rm link");
    project.assert_sound();
    let log = project.log();
    assert_eq!((log.len(), &*log[0].label, log[1].kind), (75, "rm link", EntryKind::Undo));
    assert_eq!((log[0].changes.deleted, log[0].changes.modified), (1, 0));
    assert_eq!(log[73].label, "first");

    project.undo();
    project.undo();
    assert_eq!(project.sh("cat link"), "69\n");
    project.rewind(&Rewind::Redo).unwrap();
    project.sh("rm -r ./*");
    project.restore("first");
    assert_eq!(project.files(), first);
}

fn a_store_of_a_later_format_is_refused(project: &mut Project) {
    project.store();
    fs::write(project.home.join("format"), "sandbar store 2\n").unwrap();
    assert_eq!(project.try_store().err().unwrap().kind, ErrorKind::Unsupported);
}
