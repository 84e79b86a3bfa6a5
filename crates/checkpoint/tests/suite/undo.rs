//! Undo, redo and restore of plain files, and finding entries.

use std::sync::atomic::{AtomicBool, Ordering};

use sandbar_core::{
    Action, DiffRange, DiskWrite, ErrorKind, History, LogQuery, Rewind, RewindOptions, Selection,
    SessionId, Tripwire, TurnId,
};

use crate::{
    Case, cases,
    project::{Project, UNDO, block_on, let_age, restore},
};

pub const CASES: &[Case] = cases![
    undo_keeps_a_later_edit_of_the_same_file,
    a_conflict_changes_nothing_unless_markers_are_asked_for,
    undo_by_path_leaves_the_rest_for_the_next_undo,
    a_turn_is_undone_and_compared_without_the_edits_in_between,
    a_dry_run_changes_and_records_nothing,
    the_first_entry_cannot_be_undone,
    names_and_prefixes_find_checkpoints,
    a_long_history_can_be_listed_and_restored,
    an_edit_made_during_a_restore_stays_in_the_store,
];

fn only(path: &str) -> RewindOptions {
    RewindOptions { paths: vec![path.into()], ..RewindOptions::default() }
}

fn undo_keeps_a_later_edit_of_the_same_file(project: &mut Project) {
    for end in ["\n", "\r\n"] {
        let text = |first, last| [first, "2", "3", "4", last].join(end);
        project.write("f", text("1", "5"));
        project.act_by(|| project.write("f", text("agent", "5")));
        project.write("f", text("agent", "user"));
        project.undo();
        assert_eq!(project.read("f"), text("1", "user"));
        project.rewind(&Rewind::Redo).unwrap();
        assert_eq!(project.read("f"), text("agent", "user"));
    }
}

fn a_conflict_changes_nothing_unless_markers_are_asked_for(project: &mut Project) {
    project.sh("echo old > f");
    project.act("echo agent > f; echo agent > made; touch clean");
    project.sh("echo user > f; echo user >> made");
    let before = project.files();
    let error = project.rewind(&UNDO).unwrap_err();
    assert!(error.kind == ErrorKind::Conflict && error.message.ends_with("f, made"), "{error}");
    assert_eq!(project.files(), before);

    let merged = project.rewind(&Rewind::Undo { selection: Selection::LastStep, merge: true });
    assert_eq!(merged.unwrap().conflicts, ["f".into(), "made".into()]);
    assert!(project.read("f").starts_with("<<<<<<< now\nuser\n=======\nold\n>>>>>>> before"));
    assert_eq!(project.sh("ls; cat made"), "f\nmade\nagent\nuser\n");
}

fn undo_by_path_leaves_the_rest_for_the_next_undo(project: &mut Project) {
    project.act("echo 1 > a");
    project.act("echo 2 > a; echo 2 > b");
    project.act("echo 3 > c");
    project.rewind_with(&UNDO, &only("a")).unwrap();
    assert_eq!(project.sh("cat a b c"), "1\n2\n3\n");
    project.rewind_with(&UNDO, &only("c")).unwrap();
    project.undo();
    assert_eq!(project.sh("ls"), "a\n");
    assert_eq!(project.rewind_with(&UNDO, &only("../a")).unwrap_err().kind, ErrorKind::Usage);
}

fn a_turn_is_undone_and_compared_without_the_edits_in_between(project: &mut Project) {
    project.act("echo 0 > earlier");
    let (session, turn) = (SessionId::random(), TurnId::random());
    for script in ["echo 1 > f", "echo 2 >> f; touch g"] {
        let action = Action::new(script).in_turn(session.clone(), turn.clone());
        let action = project.try_begin(&action).unwrap();
        project.sh(script);
        action.finish(None).unwrap();
        project.sh("echo user >> notes");
    }
    let diff = project.diff(DiffRange::Of(Selection::LastTurn), false);
    assert_eq!(
        diff.iter().map(|file| file.lines).collect::<Vec<_>>(),
        [Some((2, 0)), Some((0, 0))]
    );
    let undone = project.rewind(&Rewind::Undo { selection: Selection::LastTurn, merge: false });
    assert_eq!(undone.unwrap().targets.len(), 2);
    assert_eq!(project.sh("ls"), "earlier\nnotes\n");
}

fn a_dry_run_changes_and_records_nothing(project: &mut Project) {
    project.act("echo 1 > a");
    project.write("b", "");
    let (files, log) = (project.files(), project.log());
    let options = RewindOptions { dry_run: true, ..RewindOptions::default() };
    let would = project.rewind_with(&UNDO, &options).unwrap();
    assert_eq!((would.entry, would.files.len()), (None, 1));
    assert_eq!((project.files(), project.log()), (files, log));
}

fn the_first_entry_cannot_be_undone(project: &mut Project) {
    project.write("a", "1");
    assert_eq!(project.rewind(&UNDO).unwrap_err().kind, ErrorKind::NothingToDo);
    project.act("true");
    let checkpoint = project.log()[0].id.to_string();
    let selection = Selection::Entry(checkpoint.clone());
    project.rewind(&Rewind::Undo { selection, merge: false }).unwrap_err();
    project.rewind(&Rewind::Restore { checkpoint, before: true, git: false }).unwrap_err();
    assert_eq!(project.read("a"), "1");
}

fn names_and_prefixes_find_checkpoints(project: &mut Project) {
    let timeline = project.timeline();
    let named = block_on(timeline.checkpoint(Some("before refactor"))).unwrap();
    for key in ["before refactor", &named.id.as_str()[..8]] {
        assert_eq!(block_on(timeline.entry(key)).unwrap(), named);
    }
    let refusal = |name| block_on(timeline.checkpoint(Some(name))).unwrap_err().kind;
    assert_eq!(refusal("before refactor"), ErrorKind::Conflict);
    assert_eq!(refusal("a\u{1b}[2J"), ErrorKind::Usage);
    assert_eq!(project.rewind(&restore("")).unwrap_err().kind, ErrorKind::NotFound);
    let mistyped = project.rewind_with(&restore("before refactor"), &only("nowhere"));
    assert_eq!(mistyped.unwrap_err().kind, ErrorKind::NotFound);
}

fn a_long_history_can_be_listed_and_restored(project: &mut Project) {
    let timeline = project.timeline();
    for number in 0..400 {
        let action = timeline.begin(&Action::new(format!("{number}")), &"sbx_a".parse().unwrap());
        project.write(if number == 7 { "rare" } else { "f" }, format!("{number}"));
        action.unwrap().finish(None).unwrap();
    }
    assert!(project.journal().metadata().unwrap().len() < 300 << 10, "it was never begun anew");
    let labels: Vec<_> = project.log().into_iter().take(400).map(|entry| entry.label).collect();
    assert_eq!(labels, (0..400).rev().map(|number| number.to_string()).collect::<Vec<_>>());
    let query = LogQuery { paths: vec!["rare".into()], ..LogQuery::default() };
    let [rare] = &block_on(timeline.log(&query)).unwrap()[..] else { panic!("not one entry") };
    project.restore(rare.id.as_str());
    assert_eq!(project.sh("cat f rare"), "67");
}

fn an_edit_made_during_a_restore_stays_in_the_store(project: &mut Project) {
    project.write("f", "old\n");
    project.act("echo new > f");
    let_age(&project.path("f"));
    let (file, has_struck) = (project.path("f"), AtomicBool::new(false));
    project.tripwire = Tripwire::new(move |write| {
        let is_swap = matches!(write, DiskWrite::Rename(to) if to.ends_with("f"));
        if is_swap && !has_struck.swap(true, Ordering::Relaxed) {
            std::fs::write(&file, "just saved\n")?;
        }
        Ok(())
    });
    project.restart();
    let undone = project.undo();
    assert!(undone.notes[0].starts_with("f changed just as"), "{:?}", undone.notes);
    let shown =
        project.diff(DiffRange::Of(Selection::Entry(undone.entry.unwrap().id.to_string())), true);
    assert!(shown[1].patch.to_string().contains("+just saved"));
}
