//! A prompt, for `sandbar shell`.

use std::sync::atomic::Ordering::Relaxed;

use bashkit::parser::Parser;
use sandbar_api::commands::Channel;
use sandbar_core::{Ending, text};

use super::{
    interpreter::{Interpreter, Script},
    job::Job,
    streams::INTERRUPT,
};

pub async fn run(job: &Job, mut interpreter: Interpreter<'_>) -> Ending {
    interpreter.is_interactive = true;
    interpreter.bash.set_interactive(true);
    let mut status = 0;
    while !interpreter.exited.is_cancelled() && !job.view.has_ended() {
        let cwd = interpreter.bash.shell_state_view().cwd;
        let place = text::one_line(cwd.file_name().unwrap_or("/".as_ref()).as_encoded_bytes());
        let Some(typed) = read(job, &format!("memory:{place}$ ")).await else {
            job.screen.put(Channel::Stdout, "exit\n");
            break;
        };
        interpreter.bash.cancellation_token().store(false, Relaxed);
        // Each run starts with `$?` at 0.
        let text = if status == 0 { typed } else { format!("(exit {status}); {typed}") };
        status = interpreter.run(Script::of(&text)).await.exit_code();
    }
    Ending::Code(status)
}

/// Reads lines until they make a command. There is none at the end of the input.
async fn read(job: &Job, prompt: &str) -> Option<String> {
    let (mut stdin, mut typed) = (job.stdin.as_ref()?.lock().await, String::new());
    // A Ctrl-C that ended the last command has been answered by this prompt.
    let mut is_answered = job.brake.flag.lock().load(Relaxed);
    job.screen.put(Channel::Stdout, prompt);
    loop {
        let line = stdin.recv().await.filter(|line| !line.is_empty())?;
        if line == INTERRUPT && std::mem::take(&mut is_answered) {
            continue;
        }
        typed.push_str(&String::from_utf8_lossy(&line));
        if line == INTERRUPT || typed.trim().is_empty() {
            typed.clear();
        } else if !is_unfinished(&typed) {
            return Some(typed);
        }
        job.screen.put(Channel::Stdout, if typed.is_empty() { prompt } else { "> " });
    }
}

fn is_unfinished(typed: &str) -> bool {
    let is_cut_short = |why: String| {
        why.contains("unterminated")
            || why.contains("unexpected E")
            || why.contains("unexpected end")
    };
    // An open here-document takes in whatever follows it, so even this is no error then.
    let is_in_document = || Parser::new(&format!("{typed})\n")).parse().is_ok();
    !typed.ends_with('\n')
        || ["\\\n", "&&\n", "||\n"].iter().any(|end| typed.ends_with(end))
        || Parser::new(typed)
            .parse()
            .map_or_else(|it| is_cut_short(it.to_string()), |_| is_in_document())
}

#[cfg(test)]
mod tests {
    use super::is_unfinished;

    #[test]
    fn a_command_may_take_several_lines() {
        let open =
            ["if true; then", "for a in b; do", "echo 'a", "echo \"a", "a |", "a &&", "f() {"];
        for typed in open.into_iter().chain(["cat <<E\nline", "echo \\", "echo $(ls", "(a"]) {
            assert!(is_unfinished(&format!("{typed}\n")), "{typed}");
        }
        for typed in ["echo a", "cat <<E\nline\nE", "echo )", "fi", "# it's"] {
            assert!(!is_unfinished(&format!("{typed}\n")), "{typed}");
        }
    }
}
