//! A store that is full, damaged or incomplete gives an error, and never a wrong workspace.

use std::{fs, path::Path};

use sandbar_checkpoint::Budget;
use sandbar_core::{Action, ErrorKind};

use crate::{
    Case, cases,
    project::{Project, TIMELINE, UNDO, let_age, noise},
};

pub const CASES: &[Case] = cases![
    a_damaged_object_stops_an_undo_before_anything_is_touched,
    a_lost_pack_is_stored_again_before_the_next_action,
    a_damaged_object_is_stored_again_after_a_check_and_a_collection,
    damage_anywhere_in_a_journal_is_an_error,
    a_damaged_stat_cache_costs_only_time,
];
pub const IN_A_NAMESPACE: &[Case] = cases![
    an_action_does_not_begin_while_the_store_is_full,
    an_undo_that_does_not_fit_changes_nothing,
];

fn flip(file: &Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 0x40;
    fs::write(file, bytes).unwrap();
}

fn with_a_pack(project: &Project) {
    project.write("small", "1");
    project.write("large", noise(1, 900_000));
    let_age(&project.path("large"));
    project.checkpoint();
}

fn a_damaged_object_stops_an_undo_before_anything_is_touched(project: &mut Project) {
    with_a_pack(project);
    project.act("rm large; echo 2 > small; touch new");
    let (files, log) = (project.files(), project.log());
    let pack = &project.packs()[0];
    let whole = fs::read(pack).unwrap();
    let harms: [&dyn Fn(); 3] =
        [&|| flip(pack, 450_000), &|| fs::write(pack, &whole[..1000]).unwrap(), &|| {
            fs::remove_file(pack).unwrap()
        }];
    for harm in harms {
        harm();
        assert_eq!(project.rewind(&UNDO).unwrap_err().kind, ErrorKind::Corrupt);
        assert_eq!((&project.files(), &project.log()), (&files, &log));
        assert_ne!(project.store().check(true).unwrap().problems, [""; 0]);
    }
    fs::write(pack, whole).unwrap();
    project.undo();
}

fn assert_recoverable(project: &Project) {
    let files = project.files();
    project.act("rm ./*");
    project.undo();
    assert_eq!(project.files(), files);
}

fn a_lost_pack_is_stored_again_before_the_next_action(project: &mut Project) {
    with_a_pack(project);
    fs::remove_file(&project.packs()[0]).unwrap();
    assert_recoverable(project);
    project.packs().iter().for_each(|pack| fs::remove_file(pack).unwrap());
    project.write("large", noise(2, 900_000));
    assert_recoverable(project);
}

fn a_damaged_object_is_stored_again_after_a_check_and_a_collection(project: &mut Project) {
    with_a_pack(project);
    flip(&project.packs()[0], 450_000);
    assert_eq!(project.store().check(true).unwrap().problems.len(), 1);
    project.store().gc(&Budget::default()).unwrap();
    assert_recoverable(project);
    project.assert_sound();
}

fn damage_anywhere_in_a_journal_is_an_error(project: &mut Project) {
    project.act("echo 1 > a");
    project.act("echo 2 > a");
    project.restart();
    let whole = fs::read(project.journal()).unwrap();
    for at in (0..whole.len()).step_by(37) {
        for cut in [true, false] {
            if cut {
                fs::write(project.journal(), &whole[..at]).unwrap()
            } else {
                flip(&project.journal(), at)
            }
            assert_eq!(project.rewind(&UNDO).unwrap_err().kind, ErrorKind::Corrupt, "byte {at}");
            fs::write(project.journal(), &whole).unwrap();
        }
    }
    flip(&project.journal(), 100);
    assert_eq!(project.store().gc(&Budget::default()).unwrap_err().kind, ErrorKind::Corrupt);
    project.store().forget(TIMELINE).unwrap();
    assert_recoverable(project);
}

fn a_damaged_stat_cache_costs_only_time(project: &mut Project) {
    with_a_pack(project);
    project.restart();
    flip(&project.store().cache_file(TIMELINE), 20);
    assert_eq!(project.act("true").steps, []);
    assert_recoverable(project);
}

/// Runs `test` with a file system of 2 MiB at `directory`, as seen from the workspace.
fn on_a_small_disk(project: &Project, directory: &str, test: impl FnOnce()) {
    project.sh(&format!("mkdir -p {directory}; mount -t tmpfs -o size=2m small {directory}"));
    test();
    project.restart();
    project.sh(&format!("umount -l {directory}"));
}

fn an_action_does_not_begin_while_the_store_is_full(project: &mut Project) {
    on_a_small_disk(project, "../store", || {
        project.act("echo 1 > a");
        let log = project.log();
        // The first fills the disk with a pack. The second finds no room even in the journal.
        for (size, fill) in [(3 << 20, "true"), (50_000, "cat /dev/zero > ../store/filler || true")]
        {
            project.write("data", noise(1, size));
            project.sh(fill);
            let error = project.try_begin(&Action::new("rm data")).err().unwrap();
            assert!(error.message.contains("No space left"), "{error}");
            assert_eq!(
                (project.log(), project.sh("find ../store -name '*.tmp'")),
                (log.clone(), "".into())
            );
        }
        project.sh("rm ../store/filler");
        assert_recoverable(project);
        project.assert_sound();
    });
}

fn an_undo_that_does_not_fit_changes_nothing(project: &mut Project) {
    on_a_small_disk(project, "../project", || {
        with_a_pack(project);
        project.act("rm large; echo 2 > small");
        project.write("filler", noise(2, 1_500_000));
        let files = project.files();
        assert!(project.rewind(&UNDO).unwrap_err().message.contains("No space left"));
        assert_eq!(project.files(), files);
        project.sh("rm filler");
        project.undo();
        assert_eq!(project.sh("ls; cat small"), "large\nsmall\n1");
    });
}
