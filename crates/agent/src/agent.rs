//! The loop: ask the model, answer its calls, and go on until it has no more.

use std::{path::PathBuf, sync::Arc, time::Duration};

use sandbar_core::{Error, ErrorKind, History, Result, Sandbox, SessionId, TurnId, text::count};
use sandbar_model::{
    Message, Model, Progress, Reply, Request, Stop, ToolCall, ToolResult, ToolSpec,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Event, Outcome, Status, prompt,
    tools::{self, Answer, ToolOptions, Toolbox},
};

/// Where an agent works, and for how long.
#[derive(Clone, Debug)]
pub struct Options {
    /// The workspace's path in the sandbox.
    pub workspace: PathBuf,
    /// The absolute path where commands start.
    pub cwd: PathBuf,
    /// The most replies in one turn.
    pub max_steps: u32,
    /// The most time for one turn.
    pub timeout: Option<Duration>,
    /// The time for a command, unless the model asks for another.
    pub command_timeout: Duration,
    /// Whether the front end answers [`Event::HostWanted`].
    pub ask_about_hosts: bool,
}

/// One conversation with a model that works in a sandbox.
pub struct Agent {
    model: Box<dyn Model>,
    history: Option<Arc<dyn History>>,
    options: Options,
    tools: Toolbox,
    specs: Vec<ToolSpec>,
    system: String,
    session: SessionId,
    messages: Vec<Message>,
}

impl Agent {
    /// Starts a conversation. There is no `history` if the sandbox takes no checkpoints.
    pub fn new(
        model: Box<dyn Model>,
        sandbox: Arc<dyn Sandbox>,
        history: Option<Arc<dyn History>>,
        options: Options,
    ) -> Self {
        let tools = {
            let Options { workspace, cwd, command_timeout, ask_about_hosts, .. } = options.clone();
            let chosen = ToolOptions { command_timeout, ask_about_hosts, ..ToolOptions::default() };
            Toolbox::new(sandbox, history.clone(), workspace, cwd, chosen)
                .expect("no tool is disabled")
        };
        let specs = tools.specs();
        let system = prompt::system(&options.workspace, &options.cwd, history.is_some());
        let (session, messages) = (SessionId::random(), Vec::new());
        Self { model, history, options, tools, specs, system, session, messages }
    }

    /// The conversation's id, which each of its actions carries.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// Works on a prompt. However the turn ends, each call has its answer and each change its
    /// checkpoint, so another turn can follow.
    pub async fn turn(
        &mut self,
        prompt: String,
        interrupt: &CancellationToken,
        emit: &(dyn Fn(Event) + Send + Sync),
    ) -> Outcome {
        let mut messages = std::mem::take(&mut self.messages);
        messages.push(Message::User(prompt));
        let context = Context {
            session: self.session.clone(),
            turn: TurnId::random(),
            stop: interrupt.child_token(),
            emit,
        };
        let mut outcome = Outcome::new(context.session.clone(), context.turn.clone());
        let ended = tokio::select! {
            ended = self.work(&mut messages, &context, &mut outcome) => ended,
            never = stop_after(self.options.timeout, &context.stop) => match never {},
        };
        (outcome.status, outcome.error) = self.explain(ended, interrupt.is_cancelled());
        if let Some(history) = &self.history
            && let Err(error) = outcome.find_changes(&**history).await
            && outcome.error.is_none()
        {
            (outcome.status, outcome.error) = (Status::Failed, Some(error));
        }
        self.messages = messages;
        outcome
    }

    async fn work(
        &self,
        messages: &mut Vec<Message>,
        context: &Context<'_>,
        outcome: &mut Outcome,
    ) -> Result<Status> {
        for step in 1..=self.options.max_steps {
            (context.emit)(Event::Request { step });
            let asked = context.stop.run_until_cancelled(self.ask(messages, context)).await;
            let Some(reply) = asked.transpose()? else { return Ok(Status::Interrupted) };
            (context.emit)(Event::Reply { text: reply.text.clone(), usage: reply.usage });
            outcome.replies += 1;
            outcome.usage += reply.usage;
            outcome.text.clone_from(&reply.text);

            let (mut results, mut fatal) = (Vec::new(), None);
            for call in &reply.calls {
                let answer = self.answer(call, reply.stop, context, &mut fatal).await;
                let (id, is_error) = (call.id.clone(), answer.is_error);
                results.push(ToolResult { id: id.clone(), text: answer.text(), is_error });
                outcome.steps.extend_from_slice(&answer.steps);
                let Answer { output, ending, steps, notes, .. } = answer;
                (context.emit)(Event::ToolResult { id, output, is_error, ending, steps, notes });
            }
            let (stop, has_calls) = (reply.stop, !results.is_empty());
            messages.push(Message::Reply(reply));
            messages.extend(has_calls.then_some(Message::Results(results)));

            match (fatal, stop, has_calls) {
                (Some(error), ..) => return Err(error),
                (_, Stop::Finished, false) => return Ok(Status::Done),
                (_, Stop::Refused, _) => {
                    return Err(ErrorKind::Model.error("the model declined to go on"));
                }
                (_, Stop::CutOff, false) => {
                    let error = ErrorKind::Model.error("the model ran out of tokens in mid-reply");
                    return Err(error.hint("raise --max-tokens, or the server's context size"));
                }
                _ if context.stop.is_cancelled() => return Ok(Status::Interrupted),
                _ => {}
            }
        }
        Ok(Status::MaxSteps)
    }

    async fn ask(&self, messages: &[Message], context: &Context<'_>) -> Result<Reply> {
        let request = Request { system: &self.system, messages, tools: &self.specs };
        self.model.reply(&request, &|progress: Progress<'_>| (context.emit)(progress.into())).await
    }

    /// Runs a call, or says why not. An error that the model can do nothing about goes in `fatal`.
    async fn answer(
        &self,
        call: &ToolCall,
        stop: Stop,
        context: &Context<'_>,
        fatal: &mut Option<Error>,
    ) -> Answer {
        (context.emit)(call.into());
        let not_run = |why: &str| ErrorKind::Usage.error(format!("not run: {why}"));
        let answer = match () {
            _ if stop == Stop::CutOff => Err(not_run("the reply was cut off at the token limit")
                .hint("send less at a time: fewer calls, or a long file in parts")),
            _ if stop == Stop::Refused || fatal.is_some() || context.stop.is_cancelled() => {
                Err(not_run("the turn was stopped"))
            }
            _ => match self.tools.prepare(call) {
                Ok(call) => {
                    let Context { session, turn, stop, .. } = context;
                    let (session, turn, stop) = (session.clone(), turn.clone(), stop.clone());
                    let action = sandbar_core::ActionId::random();
                    let context = tools::Context { action, session, turn, stop, front: context };
                    self.tools.run(&call, &context).await
                }
                Err(error) => Err(error),
            },
        };
        answer.unwrap_or_else(|error| {
            let answer = Answer::from(&error);
            if matches!(error.kind, ErrorKind::Sandbox | ErrorKind::Corrupt) {
                *fatal = Some(error);
            }
            answer
        })
    }

    fn explain(&self, ended: Result<Status>, by_user: bool) -> (Status, Option<Error>) {
        let (status, error) = match ended {
            Err(error) => (Status::Failed, error),
            Ok(Status::MaxSteps) => {
                let steps = count(self.options.max_steps.into(), "step");
                let error =
                    ErrorKind::Limit.error(format!("the task is not finished after {steps}"));
                (Status::MaxSteps, error.hint("allow more with --max-steps"))
            }
            Ok(Status::Interrupted) if by_user => {
                (Status::Interrupted, ErrorKind::Interrupted.error("interrupted"))
            }
            Ok(Status::Interrupted) => {
                let seconds = self.options.timeout.unwrap_or_default().as_secs_f64();
                let error =
                    ErrorKind::Timeout.error(format!("the task is not finished after {seconds} s"));
                (Status::TimedOut, error.hint("allow more with --timeout"))
            }
            Ok(status) => return (status, None),
        };
        (status, Some(error))
    }
}

/// Never returns, so that the work is not dropped but winds down by itself.
async fn stop_after(
    timeout: Option<Duration>,
    stop: &CancellationToken,
) -> std::convert::Infallible {
    if let Some(timeout) = timeout {
        tokio::time::sleep(timeout).await;
        stop.cancel();
    }
    std::future::pending().await
}

struct Context<'a> {
    session: SessionId,
    turn: TurnId,
    stop: CancellationToken,
    emit: &'a (dyn Fn(Event) + Send + Sync),
}

impl tools::Front for Context<'_> {
    fn host_wanted(&self, host: sandbar_core::Host) {
        (self.emit)(Event::HostWanted { host });
    }
}
