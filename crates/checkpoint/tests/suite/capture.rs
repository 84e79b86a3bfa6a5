//! What is captured, what is left out, and that no kind of edit goes unseen.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    os::unix::{ffi::OsStrExt, fs::MetadataExt, net::UnixListener},
    path::Path,
};

use rustix::fs::{Mode, OFlags};
use sandbar_checkpoint::SizeLimits;
use sandbar_core::{ChangeKind, Rewind, TreePath};

use crate::{
    Case, cases,
    map_writer::MapWriter,
    project::{CACHE_TAG, Project, files_in, let_age, noise},
};

pub const CASES: &[Case] = cases![
    names_in_any_encoding_come_back,
    a_path_longer_than_the_kernel_takes_comes_back,
    every_kind_of_file_comes_back,
    a_directory_turned_into_a_link_is_not_followed,
    a_deleted_workspace_comes_back,
    an_edit_that_keeps_size_and_mtime_is_seen,
    writes_through_a_memory_map_are_seen,
    writes_through_a_hard_link_are_seen,
    a_link_that_comes_and_goes_cannot_hide_a_change_to_git_in_a_large_tree,
    a_write_into_a_directory_just_moved_is_seen,
    more_changes_than_the_watcher_can_queue_are_seen,
    build_caches_make_no_step_but_virtualenvs_do,
    a_cache_that_gets_its_tag_after_a_poll_is_still_skipped,
    a_captured_directory_never_turns_into_a_cache,
    skipped_paths_are_neither_captured_nor_restored,
    a_file_over_the_limit_is_named_once_and_never_destroyed,
    the_largest_ignored_directory_of_a_large_workspace_is_left_out,
    a_cache_in_the_way_of_a_restore_is_moved_aside,
];
pub const AS_A_USER: &[Case] = cases![
    taking_away_all_permissions_can_be_undone,
    files_in_read_only_directories_come_back,
    a_huge_file_takes_little_memory_and_an_edit_of_it_little_room,
];
pub const AS_ROOT: &[Case] = cases![owners_come_back];
pub const IN_A_NAMESPACE: &[Case] = cases![running_out_of_watches_loses_nothing];

/// Checks that an action is undone and redone exactly.
fn round_trip(project: &Project, script: &str) {
    let before = project.files();
    project.act(script);
    let after = project.files();
    assert_ne!(before, after);
    project.undo();
    assert_eq!(project.files(), before);
    project.rewind(&Rewind::Redo).unwrap();
    assert_eq!(project.files(), after);
}

fn changed(outcome: &sandbar_checkpoint::Outcome) -> Vec<String> {
    outcome.steps.iter().flat_map(|step| &step.files).map(|file| file.path.to_string()).collect()
}

fn names_in_any_encoding_come_back(project: &mut Project) {
    let long = "x".repeat(255);
    let names = ["a b", "line\nfeed", "-rf", "日本語", "e\u{301}", "\u{e9}", "\\\"*", &long];
    for name in names.map(str::as_bytes).into_iter().chain([&b"\xff\xfe"[..]]) {
        let name = Path::new(OsStr::from_bytes(name));
        project.write(name.join(name), name.as_os_str().as_bytes());
    }
    round_trip(project, "rm -rf ./*");
}

fn a_path_longer_than_the_kernel_takes_comes_back(project: &mut Project) {
    let bottom = |make: bool| {
        (0..2200).fold(File::open(project.path("")).unwrap(), |above, _| {
            make.then(|| rustix::fs::mkdirat(&above, "d", Mode::RWXU).unwrap());
            rustix::fs::openat(&above, "d", OFlags::DIRECTORY, Mode::empty()).unwrap().into()
        })
    };
    let open =
        |at: &File, flags| File::from(rustix::fs::openat(at, "f", flags, Mode::RWXU).unwrap());
    open(&bottom(true), OFlags::CREATE | OFlags::WRONLY).write_all(b"deep").unwrap();
    project.act("rm -rf d");
    let removal = sandbar_core::Selection::Entry(project.log()[0].id.to_string());
    assert_eq!(project.diff(sandbar_core::DiffRange::Of(removal), false).len(), 1);
    project.undo();
    assert_eq!(std::io::read_to_string(open(&bottom(false), OFlags::RDONLY)).unwrap(), "deep");
    project.sh("rm -rf d");
}

fn every_kind_of_file_comes_back(project: &mut Project) {
    project.write("crlf", "\u{feff}one\r\ntwo\r\n");
    project.write("binary", noise(1, 3 << 20));
    project.sh("mkdir -m 1770 empty; touch nothing; ln -s nowhere dangling; mkfifo -m 640 pipe
        echo x > tool; chmod 2751 tool; echo start > sparse; truncate -s 20M sparse");
    let _socket = UnixListener::bind(project.path("socket")).unwrap();
    round_trip(project, "rm -rf ./*");
    project.undo();
    assert!(project.path("sparse").metadata().unwrap().blocks() < 1024, "the hole was filled");
}

fn a_directory_turned_into_a_link_is_not_followed(project: &mut Project) {
    project.sh(
        "mkdir -p src ../outside; echo ours > src/a; echo 1 > file; echo canary > ../outside/a",
    );
    let outside = files_in(&project.path("../outside"));
    round_trip(project, "rm -r src file; ln -s ../outside src; mkdir file; echo 2 > file/inner");
    assert_eq!(files_in(&project.path("../outside")), outside);
}

fn a_deleted_workspace_comes_back(project: &mut Project) {
    project.write("src/a", "1");
    let before = project.files();
    project.act("rm -rf \"$PWD\"");
    project.undo();
    assert_eq!(project.files(), before);
    assert_eq!(changed(&project.act("echo 2 > src/a")), ["src/a"]);
}

fn an_edit_that_keeps_size_and_mtime_is_seen(project: &mut Project) {
    project.sh("echo 0 > f; touch -d 2020-01-01 f");
    let_age(&project.path("f"));
    for digit in 1..6 {
        let outcome = project.act(&format!("echo {digit} > f; touch -d 2020-01-01 f"));
        assert_eq!(changed(&outcome), ["f"]);
    }
}

fn writes_through_a_memory_map_are_seen(project: &mut Project) {
    project.write("db", "0000");
    let action = project.begin("database");
    let mut writer = MapWriter::start(&project.path("db"));
    for digit in b'1'..b'4' {
        writer.write(digit);
        let_age(&project.path("db"));
        assert_eq!(changed(&action.step(None).unwrap()), ["db"]);
    }
    writer.write(b'9');
    writer.end();
    assert_eq!(changed(&action.finish(None).unwrap()), ["db"]);
    project.undo();
    assert_eq!(project.read("db"), "3000");
}

fn writes_through_a_hard_link_are_seen(project: &mut Project) {
    project.sh("mkdir a b; echo 1 > a/f");
    let_age(&project.path("a/f"));
    assert_eq!(changed(&project.act("ln a/f b/t; echo 2 >> b/t; rm b/t")), ["a/f"]);
    assert_eq!(changed(&project.act("ln a/f ../outside; echo 3 >> ../outside")), ["a/f"]);
    assert_eq!(changed(&project.act("ln a/f b/g; echo 4 >> b/g")), ["a/f", "b/g"]);
    project.undo();
    assert_eq!(project.read("a/f"), "1\n2\n3\n");
}

fn a_link_that_comes_and_goes_cannot_hide_a_change_to_git_in_a_large_tree(project: &mut Project) {
    project
        .sh("seq 4200 | xargs touch; mkdir -p a/b/.git; echo 1 > a/b/.git/config; echo 1 > a/b/f");
    let_age(&project.path("a/b/f"));
    assert!(project.act("ln a/b/.git/config t; echo 2 >> t; rm t").steps[0].git);
    assert_eq!(changed(&project.act("ln a/b/f t; echo 2 >> t")), ["a/b/f", "t"]);
}

fn a_write_into_a_directory_just_moved_is_seen(project: &mut Project) {
    project.sh("mkdir -p a/b; echo 1 > a/b/f");
    round_trip(project, "mv a c; echo 2 > c/b/f; mkdir -p a/b/new; echo 3 > a/b/new/f");
    project.act("mv c d");
    assert_eq!(changed(&project.act("echo 4 > d/b/f; echo 4 > d/b/g")), ["d/b/f", "d/b/g"]);
    project.act("rm -r d; mkdir -p d/b");
    assert_eq!(changed(&project.act("echo 5 > d/b/h")), ["d/b/h"]);
}

fn more_changes_than_the_watcher_can_queue_are_seen(project: &mut Project) {
    let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let events = queue.trim().parse::<usize>().unwrap().min(1 << 20);
    project.sh("touch a b; echo 1 > last");
    let outcome = project.act_by(|| {
        // Events are merged only if they come from the same file twice in a row.
        let files = ["a", "b"].map(|name| File::create(project.path(name)).unwrap());
        (0..=events).for_each(|at| files[at % 2].set_len(0).unwrap());
        project.sh("echo 2 > last; mkdir new");
    });
    assert_eq!(changed(&outcome), ["last"]);
    assert_eq!(changed(&project.act("touch new/f")), ["new/f"]);
}

fn running_out_of_watches_loses_nothing(project: &mut Project) {
    fs::write("/proc/sys/user/max_inotify_watches", "3").unwrap();
    project.sh("mkdir a b c d e f");
    round_trip(project, "for d in *; do echo $d > $d/file; done");
}

fn build_caches_make_no_step_but_virtualenvs_do(project: &mut Project) {
    project.write("src/a.py", "");
    let tag =
        |name| format!("mkdir {name}; echo '{CACHE_TAG}' > {name}/CACHEDIR.TAG; touch {name}/x");
    let build = format!(
        "{}; {}; mkdir src/__pycache__; touch src/__pycache__/a.pyc",
        tag("target"),
        tag("env")
    );
    assert_eq!(project.act(&build).steps, []);
    assert_eq!(
        changed(&project.act("touch env/pyvenv.cfg")),
        ["env/CACHEDIR.TAG", "env/pyvenv.cfg", "env/x"]
    );
    project.act("mkdir -p lib/__pycache__; touch lib/b.py lib/__pycache__/b.pyc");
    project.undo();
    assert_eq!(project.sh("find lib -type f"), "lib/__pycache__/b.pyc\n");
    assert_eq!(project.act("true").steps, []);
    assert_eq!(project.log()[0].kind, sandbar_core::EntryKind::Undo);
}

fn a_cache_that_gets_its_tag_after_a_poll_is_still_skipped(project: &mut Project) {
    let action = project.begin("lint");
    project.write(".cache/x", "");
    assert!(action.is_changing().unwrap());
    project.write(".cache/CACHEDIR.TAG", CACHE_TAG);
    assert_eq!(action.finish(None).unwrap().steps, []);
}

fn a_captured_directory_never_turns_into_a_cache(project: &mut Project) {
    project.write("src/a", "1");
    project.act(&format!("echo '{CACHE_TAG}' > src/CACHEDIR.TAG"));
    project.restart();
    fs::remove_file(project.store().cache_file(crate::project::TIMELINE)).unwrap();
    round_trip(project, "echo 2 > src/a");
    project.act("rm -r src");
    project.undo();
    round_trip(project, "echo 3 > src/a");
}

fn skipped_paths_are_neither_captured_nor_restored(project: &mut Project) {
    project.sh("mkdir logs .git; echo old > logs/a; echo 1 > f");
    let old = project.checkpoint();
    project.skip = vec!["logs/".into(), "*.tmp".into()];
    project.restart();
    let outcome = project.act("echo new > logs/a; touch x.tmp .git/y.tmp; echo 2 > f");
    assert_eq!(changed(&outcome), ["f"]);
    assert!(outcome.steps[0].git, "patterns must not hide git's files");
    project.restore(&old);
    assert_eq!(project.sh("cat logs/a x.tmp f"), "new\n1\n");
}

fn a_file_over_the_limit_is_named_once_and_never_destroyed(project: &mut Project) {
    project.options.limits.file = 100;
    project.write("grows", "small");
    let small = project.checkpoint();
    project.write("data/big", [1; 101]);
    project.write("grows", [2; 101]);
    project.act("touch f");
    project.act("echo more >> data/big");
    assert_eq!(project.notes().len(), 2);
    let paths = ["data/big", "grows"].map(|path| TreePath::parse(path).unwrap());
    assert_eq!(project.timeline().uncaptured().unwrap(), paths);

    let uncaptured = project.checkpoint();
    assert_eq!(project.restore(&small).notes.len(), 2);
    assert_eq!(project.sh("wc -c < data/big; wc -c < grows; ls"), "106\n101\ndata\ngrows\n");
    project.write("grows", "small again");
    project.restore(&uncaptured);
    assert_eq!(project.read("grows"), "small again");
}

fn the_largest_ignored_directory_of_a_large_workspace_is_left_out(project: &mut Project) {
    project.options.limits = SizeLimits { file: 1 << 20, workspace: 10_000 };
    project.write(".gitignore", "data/\nmodules\n");
    for (path, size) in
        [("src/a", 6000), ("data/x/1", 3000), ("data/x/2", 2000), ("modules/m", 900)]
    {
        project.write(path, vec![7; size]);
    }
    project.checkpoint();
    assert_eq!(project.timeline().uncaptured().unwrap(), [TreePath::parse("data").unwrap()]);
    assert_eq!(project.act("touch data/new").steps, []);

    project.act("echo '*' > .gitignore; head -c 9000 /dev/zero > src/b");
    round_trip(project, "rm -r src modules");
    project.sh("rm data/x/1");
    project.checkpoint();
    assert_eq!(project.timeline().uncaptured().unwrap(), [], "it fits now");
    round_trip(project, "rm -r data");
}

fn a_cache_in_the_way_of_a_restore_is_moved_aside(project: &mut Project) {
    project.write("build", "a script");
    project.act(&format!(
        "rm build; mkdir build; echo '{CACHE_TAG}' > build/CACHEDIR.TAG; echo kept > build/x"
    ));
    let undone = project.undo();
    assert_eq!(undone.files[0].kind, ChangeKind::Added);
    assert_eq!(project.sh("cat build.*/x build"), "kept\na script");
    assert!(undone.notes[0].contains("moved to build."), "{:?}", undone.notes);
}

fn owners_come_back(project: &mut Project) {
    project.sh("mkdir db kept; echo 1 | tee edited db/f .env; chown -R 4300:4300 .; chown -R 77:78 db; chown 0:0 .env");
    let owners = || project.sh("stat -c '%n %u:%g' edited db db/f .env kept");
    let before = owners();
    project.act("rm -r db .env edited; echo 2 > edited; chown 5 kept");
    project.undo();
    assert_eq!(owners(), before);
}

fn taking_away_all_permissions_can_be_undone(project: &mut Project) {
    project.sh("mkdir -p a/b; echo 1 > a/b/f; echo 2 > g");
    let before = project.files();
    project.act("echo 3 > a/b/f; chmod 0 a/b/f g; chmod 100 a/b; chmod 0 a");
    assert_eq!(project.act("true").steps, []);
    assert_eq!(project.sh("stat -c %a a g"), "0\n0\n");
    project.undo();
    assert_eq!(project.files(), before);
    project.act("chmod 0 .");
    project.undo();
    assert_eq!(project.files(), before);
}

fn files_in_read_only_directories_come_back(project: &mut Project) {
    project.sh("mkdir -p a/b; echo 1 > a/b/f; chmod -R a-w a");
    round_trip(project, "chmod -R u+w a; echo 2 > a/b/f; mkdir -p a/c/d; chmod -R a-w a");
    round_trip(project, "chmod -R u+w a; rm -r a");
}

fn a_huge_file_takes_little_memory_and_an_edit_of_it_little_room(project: &mut Project) {
    let mut file = File::create(project.path("huge")).unwrap();
    (0..100).for_each(|seed| file.write_all(&noise(seed, 1 << 20)).unwrap());
    drop(file);
    let sum = project.sh("cksum huge");
    project.checkpoint();
    let size = project.store_size();
    project.act("{ echo first; cat huge; echo last; } > new; mv new huge");
    assert!(project.store_size() - size < 3 << 20);
    project.undo();
    assert_eq!(project.sh("cksum huge"), sum);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(peak.parse::<u32>().unwrap() < 80 << 10, "it took {peak} KiB");
}
