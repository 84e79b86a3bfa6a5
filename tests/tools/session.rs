//! A toolbox on a sandbox that the world's user made, called as a model would call it.

use std::sync::Mutex;

use async_trait::async_trait;
use sandbar::{ActionId, Handle, Home, Sandbar, SessionId, TurnId};
use sandbar_agent::tools::{Answer, Context, Front, Preview, Question, ToolOptions, Toolbox};
use sandbar_model::ToolCall;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::harness::World;

pub struct Session {
    pub tools: Toolbox,
    pub sandbox: Handle,
    pub user: User,
    pub runtime: Runtime,
    id: SessionId,
    turn: TurnId,
}

#[derive(Default)]
pub struct User {
    pub shown: Mutex<Vec<String>>,
    /// Whether they pick a question's last option, or are away.
    pub is_there: bool,
}

#[async_trait]
impl Front for User {
    fn output(&self, text: &str) {
        self.shown.lock().unwrap().push(text.into());
    }

    async fn ask(&self, question: &Question) -> Option<String> {
        question.options.last().cloned().filter(|_| self.is_there)
    }
}

pub fn call(name: &str, arguments: Value) -> ToolCall {
    ToolCall { id: "call".into(), name: name.into(), arguments: arguments.to_string() }
}

impl Session {
    pub fn new(world: &World) -> Self {
        Self::on(world, &world.create(""), ToolOptions::default())
    }

    pub fn on(world: &World, sandbox: &str, options: ToolOptions) -> Self {
        let runtime = Runtime::new().unwrap();
        let sandbar = Sandbar::new(Home::at(&world.state).unwrap(), world.binary.clone());
        let sandbox =
            runtime.block_on(sandbar.connect(&sandbox.parse().unwrap())).unwrap().unwrap();
        let (Handle { sandbox: inside, history, .. }, root) = (sandbox.clone(), world.inside());
        let tools = Toolbox::new(inside, history, root.into(), root.into(), options).unwrap();
        let (id, turn) = (SessionId::random(), TurnId::random());
        Self { tools, sandbox, user: User::default(), runtime, id, turn }
    }

    /// The same session after the sandbox has been stopped, and its state stored and read back.
    pub fn resumed(self, world: &World) -> Self {
        let sandbox = self.sandbox.record.id.to_string();
        world.run(&format!("sandbox stop {sandbox}")).ok();
        world.sh_in(&sandbox, "true").ok();
        let next = Self::on(world, &sandbox, ToolOptions::default());
        let stored = serde_json::to_string(&self.tools.state()).unwrap();
        next.tools.restore(serde_json::from_str(&stored).unwrap());
        Self { id: self.id, turn: self.turn, ..next }
    }

    pub fn context(&self, action: ActionId) -> Context<'_> {
        let (session, turn) = (self.id.clone(), self.turn.clone());
        Context { action, session, turn, stop: CancellationToken::new(), front: &self.user }
    }

    pub fn answer_as(&self, action: ActionId, call: &ToolCall) -> Answer {
        let run = async { self.tools.run(&self.tools.prepare(call)?, &self.context(action)).await };
        self.runtime.block_on(run).unwrap_or_else(|error| Answer::from(&error))
    }

    pub fn answer(&self, name: &str, arguments: Value) -> Answer {
        self.answer_as(ActionId::random(), &call(name, arguments))
    }

    pub fn preview(&self, name: &str, arguments: Value) -> Preview {
        let (call, context) = (call(name, arguments), self.context(ActionId::random()));
        let call = self.tools.prepare(&call).unwrap();
        assert!(call.changes());
        self.runtime.block_on(self.tools.preview(&call, &context)).unwrap()
    }

    /// What the model is told of a call that works.
    #[track_caller]
    pub fn ok(&self, name: &str, arguments: Value) -> String {
        let answer = self.answer(name, arguments);
        assert!(!answer.is_error, "{name} failed: {:.3000}", answer.text());
        answer.text()
    }

    /// What the model is told of one that does not.
    #[track_caller]
    pub fn refused(&self, name: &str, arguments: Value) -> String {
        let answer = self.answer(name, arguments);
        assert!(answer.is_error, "{name} was not refused: {:.3000}", answer.text());
        answer.text()
    }

    #[track_caller]
    pub fn sh(&self, command: &str) -> String {
        self.ok("shell", json!({"command": command}))
    }
}
