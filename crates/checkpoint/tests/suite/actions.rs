//! Whose changes are whose: open, overlapping and crashed actions, and their review.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use sandbar_checkpoint::{Correction, Review, Snapshot, Verdict};
use sandbar_core::{
    DiffRange, Edit, EntryKind, ErrorKind, History, Result, RewindOptions, Selection, TreePath,
};

use crate::{
    Case, cases,
    project::{Project, UNDO, block_on, wait_until},
};

pub const CASES: &[Case] = cases![
    outside_changes_get_their_own_entry_and_an_idle_action_none,
    a_file_tool_holds_only_its_own_paths,
    a_crashed_action_gets_its_changes_and_can_be_undone,
    what_the_user_does_long_after_a_crash_is_not_the_actions,
    nor_is_it_after_a_crash_before_the_first_heartbeat,
    overlapping_actions_are_marked_shared,
    a_long_action_has_a_step_for_each_pause,
    a_quiet_action_neither_blocks_an_undo_nor_gets_its_changes,
    an_action_that_is_writing_blocks_an_undo_unless_forced,
    a_review_corrects_an_action_and_the_store_keeps_what_it_took,
    a_review_spares_the_user_and_restores,
    a_review_sees_crashed_actions_and_file_tools,
    many_handles_at_once_lose_nothing,
];

/// Allows no change to `hook`, and no `!` in `config`.
struct Guard;

impl Review for Guard {
    fn concerns(&self, path: &TreePath) -> bool {
        matches!(path.name(), b"hook" | b"config")
    }

    fn review(&self, changes: &[Edit], _: &dyn Snapshot, after: &dyn Snapshot) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        for Edit { path, .. } in changes {
            let Some(bytes) = after.read(path)? else { continue };
            let correction = match path.name() {
                b"hook" => Correction::Revert,
                _ if !bytes.contains(&b'!') => continue,
                _ => Correction::Replace(bytes.into_iter().filter(|&byte| byte != b'!').collect()),
            };
            verdict.corrections.push((path.clone(), correction));
            verdict.notes.push(format!("corrected {path}"));
        }
        Ok(verdict)
    }
}

fn kinds(project: &Project) -> Vec<EntryKind> {
    project.log().iter().rev().map(|entry| entry.kind).collect()
}

fn outside_changes_get_their_own_entry_and_an_idle_action_none(project: &mut Project) {
    project.act("echo 1 > a");
    project.write("b", "2");
    assert_eq!(project.act("touch a; cat b").steps, []);
    assert_eq!(kinds(project), [EntryKind::Outside, EntryKind::Action, EntryKind::Outside]);
}

fn a_file_tool_holds_only_its_own_paths(project: &mut Project) {
    let action = project.begin("write_file new/f");
    project.write("new/f", "the tool's");
    project.write("other", "the user's");
    let outcome = action.finish_paths(&[TreePath::parse("new/f").unwrap()]).unwrap();
    assert_eq!(outcome.steps[0].changes.added, 1);
    project.undo();
    assert_eq!(project.sh("ls"), "other\n");
}

fn a_crashed_action_gets_its_changes_and_can_be_undone(project: &mut Project) {
    project.write("a", "1");
    let action = project.begin("rm a");
    project.sh("rm a");
    drop(action);
    project.restart();
    assert_eq!(project.undo().targets[0].label, "rm a");
    assert_eq!(project.read("a"), "1");
}

fn what_the_user_does_long_after_a_crash_is_not_the_actions(project: &mut Project) {
    project.options.review = Some(Arc::new(Guard));
    project.sh("mkdir old; echo 1 | tee old/f gone edited");
    let action = project.begin("crash");
    let heartbeat =
        || project.journal().with_file_name("lock").metadata().unwrap().modified().unwrap();
    let silent = heartbeat();
    action.is_changing().unwrap();
    wait_until(|| heartbeat() > silent);
    project.sh("mv old moved; rm gone; echo 'bad!' > config");
    drop(action);
    wait_until(|| heartbeat().elapsed().unwrap().as_millis() > 3100);
    project.sh("echo user | tee edited hook");
    project.undo();
    assert_eq!(project.sh("ls; cat edited old/f"), "edited\ngone\nhook\nold\nuser\n1\n");
    assert_eq!(project.notes(), ["corrected config"]);
}

fn nor_is_it_after_a_crash_before_the_first_heartbeat(project: &mut Project) {
    let action = project.begin("crash");
    let begun = std::time::Instant::now();
    project.sh("touch made");
    drop(action);
    wait_until(|| begun.elapsed().as_millis() > 3100);
    project.sh("touch mine");
    project.undo();
    assert_eq!(project.sh("ls"), "mine\n");
}

fn overlapping_actions_are_marked_shared(project: &mut Project) {
    let first = project.begin("first");
    project.write("early", "");
    let second = project.begin("second");
    project.write("middle", "");
    assert_eq!(second.finish(None).unwrap().steps.len(), 1);
    project.write("late", "");
    assert_eq!(first.finish(None).unwrap().steps.len(), 2);
    let log = project.log();
    let seen: Vec<_> = log.iter().rev().skip(1).map(|it| (&*it.label, it.shared)).collect();
    assert_eq!(seen, [("first", false), ("second", true), ("first", true)]);
}

fn a_long_action_has_a_step_for_each_pause(project: &mut Project) {
    let action = project.begin("shell");
    assert!(!action.is_changing().unwrap());
    for name in ["a", "b"] {
        project.write(name, "");
        assert!(action.is_changing().unwrap());
        wait_until(|| !action.is_changing().unwrap());
        assert_eq!(action.step(None).unwrap().steps[0].files[0].path, name.into());
    }
    assert_eq!(action.finish(None).unwrap().steps, []);
}

fn a_quiet_action_neither_blocks_an_undo_nor_gets_its_changes(project: &mut Project) {
    let server = project.begin("server");
    project.act("echo 1 > a");
    block_on(project.open().unwrap().rewind(&UNDO, &RewindOptions::default())).unwrap();
    assert_eq!(server.finish(None).unwrap().steps, []);
    assert_eq!(kinds(project), [EntryKind::Outside, EntryKind::Action, EntryKind::Undo]);
}

fn an_action_that_is_writing_blocks_an_undo_unless_forced(project: &mut Project) {
    let id = project.act("echo 1 > a").steps[0].id.to_string();
    let undo = sandbar_core::Rewind::Undo { selection: Selection::Entry(id), merge: false };
    let (_writer, done) = (project.begin("writer"), AtomicBool::new(false));
    project.write("progress", "start");
    let (refused, forced) = thread::scope(|scope| {
        scope.spawn(|| {
            for count in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
                project.write("progress", format!("{count}"));
                thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let forced = RewindOptions { force: true, ..RewindOptions::default() };
        let results = (project.rewind(&undo), project.rewind_with(&undo, &forced));
        done.store(true, Ordering::Relaxed);
        results
    });
    assert_eq!(refused.unwrap_err().kind, ErrorKind::Conflict);
    forced.unwrap();
    assert_eq!(project.sh("ls"), "progress\n");
}

fn a_review_corrects_an_action_and_the_store_keeps_what_it_took(project: &mut Project) {
    project.options.review = Some(Arc::new(Guard));
    let action = project.begin("attack");
    project.write("config", "fine");
    assert_eq!(action.review().unwrap(), Default::default());
    assert_eq!(project.log().len(), 1);

    project.sh("echo evil > hook; echo 'fine!' > config");
    let outcome = action.review().unwrap();
    assert_eq!(outcome.notes, ["corrected config", "corrected hook"]);
    assert_eq!(project.sh("ls; cat config"), "config\nfine\n");
    assert_eq!(action.finish(None).unwrap(), Default::default());

    project.store().gc(&Default::default()).unwrap();
    let diff = project.diff(DiffRange::Of(Selection::LastStep), true);
    let paths: Vec<_> = diff.iter().map(|file| file.change.path.to_string()).collect();
    assert_eq!(paths, ["config", "config.reverted", "hook.reverted"]);
    assert!(diff[2].patch.to_string().contains("+evil"));
}

fn a_review_spares_the_user_and_restores(project: &mut Project) {
    project.options.review = Some(Arc::new(Guard));
    project.checkpoint();
    project.write("hook", "the user's");
    assert_eq!(project.act("rm hook").notes, [""; 0]);
    let server = project.begin("server");
    project.undo();
    assert_eq!(server.review().unwrap(), Default::default());
    assert_eq!(server.finish(None).unwrap(), Default::default());
    assert_eq!(project.read("hook"), "the user's");
}

fn a_review_sees_crashed_actions_and_file_tools(project: &mut Project) {
    project.options.review = Some(Arc::new(Guard));
    project.sh("echo good > hook; ln hook alias");
    let action = project.begin("write_file alias");
    project.write("alias", "evil");
    let outcome = action.finish_paths(&[TreePath::parse("alias").unwrap()]).unwrap();
    assert_eq!((outcome.notes.len(), &*project.read("hook")), (1, "good\n"));

    let action = project.begin("crash");
    project.write("hook", "evil");
    drop(action);
    project.log();
    assert_eq!((project.notes().len(), &*project.read("hook")), (1, "good\n"));
}

fn many_handles_at_once_lose_nothing(project: &mut Project) {
    let project = &*project;
    thread::scope(|scope| {
        for worker in 0..8 {
            scope.spawn(move || {
                for round in 0..10 {
                    project.act_by(|| {
                        project.write(format!("{worker}/{round}"), format!("{worker}{round}"))
                    });
                    if round == worker {
                        project.store().gc(&Default::default()).unwrap();
                    }
                }
            });
        }
    });
    project.assert_sound();
    let (log, all) = (project.log(), project.files());
    assert_eq!(log.iter().map(|entry| entry.changes.added).sum::<u64>(), 80);
    while project.rewind(&UNDO).is_ok() {}
    assert_eq!(project.sh("find . -type f"), "");
    project.restore(log[0].id.as_str());
    assert_eq!(project.files(), all);
}
