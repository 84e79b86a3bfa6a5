//! Commands, their output and jobs, and what is on offer.

use sandbar::{ActionId, Ending};
use sandbar_agent::tools::{Preview, TodoStatus, ToolOptions};
use serde_json::json;

use super::{
    assert_has,
    session::{Session, call},
};
use crate::{
    cases,
    harness::{Cases, World, process_exists},
};

pub fn cases() -> Cases {
    cases![output_that_was_cut_can_be_read_after_later_steps]
        .everywhere()
        .and(cases![
            a_job_is_read_waited_for_and_stopped,
            a_call_cut_short_by_a_crash_is_traced_and_not_run_again
        ])
        .caller_only()
        .and(
            cases![
                the_user_sees_output_as_it_comes_and_little_of_a_flood,
                nothing_waits_for_a_pager_an_editor_or_a_password,
                what_a_command_leaves_running_is_a_job,
                another_shell_runs_scripts_of_any_length,
                a_call_that_is_not_on_offer_or_not_understood_does_nothing,
                the_list_and_the_question_reach_the_user,
            ]
            .once(),
        )
}

fn output_that_was_cut_can_be_read_after_later_steps(world: &World) {
    let session = Session::new(world);
    let told = session.sh("seq 20000");
    assert!(told.starts_with("1\n2\n") && told.len() < 31_000 && !told.contains("\n9000\n"));
    assert_has(&told, "\n20000\n[exit 0]");
    let (_, rest) = told.split_once("all of the output is in ").expect(&told[29_000..]);
    let path = rest.split(',').next().unwrap();
    session.sh("seq 10000 30000");
    let read = session.ok("read_file", json!({"path": path, "offset": 9000, "limit": 2}));
    assert!(read.starts_with("9000\n9001\n["), "{read}");
    assert_has(&session.ok("search", json!({"path": path, "pattern": "^9000$"})), "9000:9000");
    assert!(world.snapshot().is_empty());
}

fn the_user_sees_output_as_it_comes_and_little_of_a_flood(world: &World) {
    let session = Session::new(world);
    std::thread::scope(|scope| {
        scope.spawn(|| session.sh(r"printf '\033[1mfirst\n\350\252'; until [ -e seen ]; do sleep 0.01; done; printf '\236'"));
        crate::harness::wait_until("the first line is shown", || {
            !session.user.shown.lock().unwrap().is_empty()
        });
        world.write("seen", "");
    });
    assert_eq!(std::mem::take(&mut *session.user.shown.lock().unwrap()), ["first\n", "語\n"]);

    let told = session.sh("yes 'a line of a flood, which is long enough' | head -c 40000000");
    assert_has(&told, "more of the output is in ");
    let shown = session.user.shown.lock().unwrap();
    assert!(shown.iter().all(|text| text.len() < 9000 && text.starts_with("a line")));
    assert!(shown.concat().len() < 10_000_000);
}

fn nothing_waits_for_a_pager_an_editor_or_a_password(world: &World) {
    world.host("git init -q; git commit -q --allow-empty -m first");
    let session = Session::new(world);
    assert_has(&session.sh("git -p log"), "first");
    assert_has(&session.sh("git commit --allow-empty"), "empty commit message");
    assert_has(&session.sh("read -s password </dev/tty"), "[exit 1]");
    assert_has(
        &session.sh("echo url=https://example.invalid | git credential fill"),
        "prompts disabled",
    );
}

fn a_job_is_read_waited_for_and_stopped(world: &World) {
    let session = Session::new(world);
    let start =
        |command: &str| session.ok("shell", json!({"command": command, "background": true}));
    let script =
        "echo ready; until [ -e /tmp/go ]; do sleep 0.01; done; echo made | tee file; exit 3";
    assert_eq!(
        [start(script), start(&world.long_sleep())],
        ["started as job 1", "started as job 2"]
    );
    let running = "[job 1 is still running]";
    assert_eq!(session.ok("job", json!({"id": 1, "until": "ready"})), format!("ready\n{running}"));
    assert_eq!(session.ok("job", json!({"id": 1})), running);
    assert_has(&session.ok("job", json!({})), "job 2, running: sleep");

    assert_has(&session.ok("job", json!({"id": 2, "action": "stop"})), "killed by signal 15");
    assert!(!process_exists(&world.long_sleep()));
    session.ok("write_file", json!({"path": "/tmp/go", "content": ""}));
    let told = session.ok("job", json!({"id": 1, "action": "wait"}));
    assert!(told.starts_with("made\n[exit 3]") && told.ends_with("added file]"), "{told}");
    assert_has(&session.refused("job", json!({"id": 1})), "there is no job 1");

    start(&world.long_sleep());
    assert_has(&session.resumed(world).refused("job", json!({"id": 3})), "job 3 is gone");
}

fn what_a_command_leaves_running_is_a_job(world: &World) {
    let session = Session::new(world);
    assert_has(&session.sh(&format!("touch file; {} &", world.long_sleep())), "run on as job 1");
    let waited = session.ok("job", json!({"id": 1, "action": "wait", "timeout": 1}));
    assert_eq!(waited, "[job 1 is still running]");
    assert_eq!(session.ok("job", json!({"id": 1, "action": "stop"})), "[exit 0]");
    assert!(!process_exists(&world.long_sleep()));
}

fn a_call_cut_short_by_a_crash_is_traced_and_not_run_again(world: &World) {
    let session = Session::new(world);
    let (before, action) = (session.tools.state(), ActionId::random());
    let command = call("shell", json!({"command": "echo once | tee -a runs"}));
    session.answer_as(action.clone(), &command);
    let recover = |session: &Session, call, action: &ActionId| {
        session.tools.restore(before.clone());
        session.runtime.block_on(session.tools.recover(call, &session.context(action.clone())))
    };
    let answer = recover(&session, &command, &action);
    assert_eq!((&*answer.output, answer.ending), ("once", Some(Ending::Code(0))));

    let session = session.resumed(world);
    assert_has(&recover(&session, &command, &action).text(), "added runs]\n[it ran");
    let write = call("write_file", json!({"path": "never", "content": ""}));
    assert_has(&recover(&session, &write, &ActionId::random()).text(), "it changed nothing");
    assert!(world.read("runs") == "once\n" && !world.exists("never"));
}

fn another_shell_runs_scripts_of_any_length(world: &World) {
    let options = ToolOptions { shell: Some("/bin/sh".into()), ..ToolOptions::default() };
    let session = Session::on(world, &world.create(""), options);
    assert_eq!(session.sh("echo $0"), "/bin/sh\n[exit 0]");
    assert_eq!(session.sh(&format!("# {}\necho long", "x".repeat(200_000))), "long\n[exit 0]");
    let Preview::Command { cwd, .. } = session.preview("shell", json!({"command": "ls"})) else {
        panic!("a command is previewed as one")
    };
    assert_eq!(cwd, world.project.display().to_string());
}

fn a_call_that_is_not_on_offer_or_not_understood_does_nothing(world: &World) {
    let disabled =
        |name: &str| ToolOptions { disabled: vec![name.into()], ..ToolOptions::default() };
    assert_has(&disabled("wirte_file").check().unwrap_err().hint.unwrap(), "write_file");
    let options = ToolOptions { no_shell: true, ..disabled("edit_file") };
    let session = Session::on(world, &world.create("--no-checkpoints"), options);
    let names: Vec<_> = session.tools.specs().into_iter().map(|spec| spec.name).collect();
    assert_eq!(names.join(" "), "read_file write_file search list outline todo ask_user");
    assert_has(&session.refused("shell", json!({"command": "touch file"})), "turned this tool off");
    assert_has(&session.refused("bash", json!({"command": "touch file"})), "no such tool");
    for arguments in
        [r#"{"path": "file", "content": "cut"#, r#"["file", ""]"#, r#"{"path": "file"}"#]
    {
        let mut call = call("write_file", json!({}));
        call.arguments = arguments.into();
        assert_has(&session.answer_as(ActionId::random(), &call).text(), "not run: the arguments");
    }
    assert!(!world.exists("file"));
    let context = session.context(ActionId::random());
    session.runtime.block_on(session.tools.shell("touch users", &context)).unwrap();
    assert!(world.exists("users"));
}

fn the_list_and_the_question_reach_the_user(world: &World) {
    let mut session = Session::new(world);
    let items =
        json!([{"text": "look", "status": "done"}, {"text": "fix", "status": "in_progress"}]);
    let answer = session.answer("todo", json!({"items": items}));
    assert!(answer.output == "1 of 2 done" && answer.state_changed);
    assert_eq!(answer.todos.unwrap()[1].status, TodoStatus::InProgress);
    session.refused("todo", json!({"items": [{"text": " "}]}));

    let question = json!({"question": "Which?", "options": ["this", "that"]});
    assert_has(&session.ok("ask_user", question.clone()), "nobody answered");
    session.user.is_there = true;
    assert_eq!(session.ok("ask_user", question), "that");
    assert_eq!(session.resumed(world).tools.state().todos.len(), 2);
}
