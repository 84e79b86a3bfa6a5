//! `sandbar run`: one task for the agent, in a sandbox that is kept.

mod flags;
mod prompt;
mod summary;
mod transcript;

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use sandbar::{ErrorKind, Handle, Result};
use sandbar_agent::{Agent, Event, Options, Outcome};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::flags::RunArgs;
use self::transcript::Transcript;
use crate::{
    app::App,
    exec::{input, question::question, signals::Signals, terminal},
    ui,
};

/// What became of the sandbox.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It was running before, or it has stopped: either way its id still works.
    Kept,
    /// It runs on for the sake of its jobs.
    Busy,
    Removed,
}

pub async fn run(app: &App, args: RunArgs) -> Result<u8> {
    let transcript = Transcript::new(args.format(app));
    work(app, &args, &transcript).await.or_else(|error| transcript.fail(&error))
}

async fn work(app: &App, args: &RunArgs, transcript: &Transcript) -> Result<u8> {
    // All that can be wrong with the command line shows before there is a sandbox to clear away.
    let model = args.model.open(app)?;
    let prompt = prompt::read(args)?;
    let existing = args.choice.existing(app).await?;
    let is_new = existing.is_none();
    let sandbox = match existing {
        Some(sandbox) => sandbox,
        None => args.choice.new.create(app, None).await?,
    };
    let mut signals = Signals::catch()?;

    let (model_name, workspace) = (model.name().to_owned(), sandbox.record.root_inside());
    let start = sandbox.start_directory(&app.cwd).unwrap_or_default();
    let options = Options {
        workspace: workspace.into(),
        cwd: workspace.join(start.as_path()).components().collect(),
        max_steps: args.max_steps,
        timeout: args.timeout,
        command_timeout: args.command_timeout,
        ask_about_hosts: terminal::is_in_foreground() && io::stderr().is_terminal(),
    };
    let mut agent =
        Agent::new(model, Arc::clone(&sandbox.sandbox), sandbox.history.clone(), options);
    transcript.start(&sandbox.record, agent.session(), &model_name, args.model.is_scripted());

    let interrupt = CancellationToken::new();
    let (wanted, mut hosts) = mpsc::unbounded_channel();
    let emit = |event: Event| {
        transcript.show(&event);
        if let Event::HostWanted { host } = event {
            drop(wanted.send(host));
        }
    };
    let ask = async {
        while let Some(host) = hosts.recv().await {
            let keys = async || tokio::task::spawn_blocking(input::read).await.ok()?;
            question(app.sandbar.home(), &sandbox, &host, keys).await.unwrap_or_else(ui::note);
        }
        std::future::pending::<std::convert::Infallible>().await
    };
    let stop = async {
        signals.until_asked_to_end().await;
        interrupt.cancel();
        signals.until_asked_to_end().await;
    };
    let outcome: Outcome = tokio::select! {
        outcome = agent.turn(prompt, &interrupt, &emit) => outcome,
        // The keeper ends a command whose reader has gone, and records what it changed.
        () = stop => return Err(ErrorKind::Interrupted.error("interrupted")),
        never = ask => match never {},
    };

    let left =
        if is_new { leave(app, &sandbox, outcome.replies == 0).await } else { Ok(Fate::Kept) };
    let fate = left.unwrap_or_else(|error| {
        ui::note(format!("the sandbox did not stop cleanly: {error}"));
        Fate::Kept
    });
    transcript.finish(app, args, &sandbox.record, &outcome, fate)
}

async fn leave(app: &App, sandbox: &Handle, is_unused: bool) -> Result<Fate> {
    if is_unused {
        return app.sandbar.remove(&sandbox.record, false).await.map(|()| Fate::Removed);
    }
    if sandbox.processes().await.is_ok_and(|all| all.iter().any(|process| process.running)) {
        return Ok(Fate::Busy);
    }
    app.sandbar.stop(&sandbox.record).await.map(|()| Fate::Kept)
}
