//! The budget, collection and forgetting, also while others use the store.

use std::{
    fs::File,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, SystemTime},
};

use sandbar_checkpoint::Budget;
use sandbar_core::{Action, DiskWrite, ErrorKind, History, SandboxId, TreePath, Tripwire};

use crate::{
    Case, cases,
    project::{COPY, KEEP_NOTHING, Project, TIMELINE, block_on, files_in, noise},
};

pub const CASES: &[Case] = cases![
    the_oldest_history_goes_until_the_store_fits,
    recent_entries_and_named_checkpoints_outlast_any_budget,
    an_open_action_keeps_the_state_before_it,
    a_copy_keeps_its_work_and_its_base_whatever_the_budget,
    an_object_that_is_needed_again_during_a_collection_survives,
    forget_removes_every_byte_that_no_other_workspace_shares,
    a_collection_is_claimed_once_when_it_is_due,
];

const SIZE: usize = 600_000;

fn write_version(project: &Project, seed: u64) -> String {
    project.act_by(|| project.write("data", noise(seed, SIZE))).steps[0].id.to_string()
}

fn the_oldest_history_goes_until_the_store_fits(project: &mut Project) {
    let ids: Vec<_> = (0..12).map(|seed| write_version(project, seed)).collect();
    let budget =
        Budget { max_bytes: 6 * SIZE as u64, min_age: Duration::ZERO, ..Budget::default() };
    let report = project.store().gc(&budget).unwrap();
    assert!(report.bytes_after <= budget.max_bytes && report.entries_dropped == 9, "{report:?}");
    project.assert_sound();
    for (seed, id) in ids.iter().enumerate().skip(8) {
        project.restore(id);
        assert!(std::fs::read(project.path("data")).unwrap() == noise(seed as u64, SIZE));
    }
}

fn a_copy_keeps_its_work_and_its_base_whatever_the_budget(project: &mut Project) {
    project.write("data", noise(1, SIZE));
    project.write("notes", "1\n2\n3\n4\n");
    project.act_in_copy("sed -i s/1/one/ notes");
    let frozen = project.copy().unwrap().freeze().unwrap();
    project.act("rm data; sed -i s/4/four/ notes");
    project.store().gc(&KEEP_NOTHING).unwrap();
    project.apply().unwrap();
    assert_eq!(project.read("notes"), "one\n2\n3\nfour\n");
    project.store().gc(&KEEP_NOTHING).unwrap();
    project.assert_sound();
    assert!(!project.store().has_unapplied(COPY).unwrap());

    project.store().remove(COPY).unwrap();
    (0..2).for_each(|_| _ = project.store().gc(&KEEP_NOTHING).unwrap());
    assert!(project.store_size() < SIZE as u64);
    let mut data = Vec::new();
    frozen.read(&TreePath::parse("data").unwrap(), &mut data).unwrap();
    assert!(data == noise(1, SIZE));
}

fn recent_entries_and_named_checkpoints_outlast_any_budget(project: &mut Project) {
    write_version(project, 1);
    let named = project.files();
    block_on(project.timeline().checkpoint(Some("release"))).unwrap();
    (2..5).for_each(|seed| _ = write_version(project, seed));
    let no_room = Budget { max_bytes: 0, ..Budget::default() };
    assert_eq!(project.store().gc(&no_room).unwrap().entries_dropped, 0);
    assert_eq!(project.store().gc(&KEEP_NOTHING).unwrap().entries_dropped, 4);
    project.restore("release");
    assert_eq!(project.files(), named);
}

fn an_open_action_keeps_the_state_before_it(project: &mut Project) {
    write_version(project, 1);
    assert_eq!(project.store().gc(&KEEP_NOTHING).unwrap().bytes_after, 0);
    let (before, action) = (project.files(), project.begin("rm data"));
    project.sh("rm data");
    project.store().gc(&KEEP_NOTHING).unwrap();
    assert_eq!(project.store().forget(TIMELINE).unwrap_err().kind, ErrorKind::Conflict);
    action.finish(None).unwrap();
    project.undo();
    assert_eq!(project.files(), before);
}

fn an_object_that_is_needed_again_during_a_collection_survives(project: &mut Project) {
    let neighbour = project.neighbour();
    project.write("shared", noise(2, SIZE));
    project.write("only here so far", noise(1, SIZE));
    project.checkpoint();
    write_version(&neighbour, 2);
    neighbour.write("../same", noise(1, SIZE));
    let (timeline, root, has_run) =
        (neighbour.timeline(), neighbour.path(""), AtomicBool::new(false));
    // The first write to a new pack comes after the marking, and before anything is removed.
    project.tripwire = Tripwire::new(move |write| {
        let is_copy = matches!(write, DiskWrite::Write(path) if path.ends_with("packs/pack.tmp"));
        if is_copy && !has_run.swap(true, Ordering::Relaxed) {
            let action = timeline.begin(&Action::new("mv"), &SandboxId::random())?;
            std::fs::rename(root.join("../same"), root.join("same"))?;
            action.finish(None)?;
        }
        Ok(())
    });
    project.store().forget(TIMELINE).unwrap();
    assert!(neighbour.path("same").exists());
    neighbour.assert_sound();
}

fn forget_removes_every_byte_that_no_other_workspace_shares(project: &mut Project) {
    let (neighbour, secret) = (project.neighbour(), noise(9, 20_000));
    write_version(project, 1);
    project.act_by(|| project.write("secret-name", &secret));
    write_version(&neighbour, 1);
    let holds = |needle: &[u8]| {
        files_in(&project.home).values().any(|thing| {
            matches!(thing, crate::project::Thing::File(_, bytes) if bytes.windows(needle.len()).any(|it| it == needle))
        })
    };
    assert!(holds(&secret[..64]));
    assert_eq!(project.store().forget(TIMELINE).unwrap().entries_dropped, 3);
    assert!(!holds(&secret[..64]) && !holds(b"secret-name"));
    assert_eq!(project.log(), []);
    project.assert_sound();

    let before = project.files();
    project.act("rm ./*");
    project.undo();
    assert_eq!(project.files(), before, "a running keeper must store its files again");
}

fn a_collection_is_claimed_once_when_it_is_due(project: &mut Project) {
    let store = project.store();
    let age = |hours: u64| {
        let stamp = File::options().write(true).open(project.home.join("gc")).unwrap();
        stamp.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
    };
    age(1);
    assert!(!store.claim_gc());
    age(25);
    assert!(store.claim_gc() && !store.claim_gc());
    for seed in 0..33 {
        project.act_by(|| project.write("data", noise(seed, SIZE)));
    }
    age(1);
    assert!(store.claim_gc());
    store.gc(&Budget::default()).unwrap();
    assert_eq!(project.packs().len(), 1);
}
