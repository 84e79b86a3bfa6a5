//! What a session remembers of how it was started, so that it can go on the same way.

use std::sync::Arc;

use sandbar::{
    Context, ErrorKind, Handle, History, OsText, Record, Result, SandboxSpec, Upkeep, Workspace,
};
use sandbar_agent::{Session, SessionInfo};
use sandbar_model::Model;
use serde::{Deserialize, Serialize};

use super::RunArgs;
use crate::{app::App, choice::Choice, models::ModelArgs};

/// It is stored with the session, so a field that is added needs a default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// Where commands start, from the workspace's root.
    pub cwd: OsText,
    /// Whether the session made its sandbox, and so stops it.
    pub owns_sandbox: bool,
    #[serde(skip)]
    pub is_new_sandbox: bool,
    /// The flags that gave the model.
    #[serde(skip)]
    pub flags: Option<ModelArgs>,
    /// Without the variables that were given a value, which may be a secret.
    spec: SandboxSpec,
    /// The names of those.
    valued: Vec<OsText>,
    upkeep: Upkeep,
    /// A provider, and the address that the user gave for it. One that may hold a secret is blank.
    server: Option<(String, String)>,
}

impl Launch {
    pub fn of(session: &Session) -> Result<Self> {
        Self::deserialize(&session.launch).context(|| "cannot read how the session was started")
    }

    pub fn is_copy(&self) -> bool {
        self.spec.copy
    }

    pub fn remember(&mut self, record: &Record, session: &mut Session) -> Result<()> {
        (self.spec, self.upkeep) = (record.spec.clone(), record.upkeep.clone());
        let valued = self.spec.env.extract_if(.., |(_, value)| value.is_some());
        self.valued = valued.map(|(name, _)| name).collect();
        (session.info.sandbox, session.info.workspace) =
            (record.id.clone(), record.workspace.clone());
        session.launch = serde_json::to_value(&*self).context(|| "cannot store the session")?;
        // A sandbox that took the place of a removed one must be known even if no turn follows.
        if self.is_new_sandbox && session.info.turns > 0 { session.save() } else { Ok(()) }
    }

    /// The model of the flags, or else the one that the session last used.
    pub fn model(
        &mut self,
        app: &App,
        args: &RunArgs,
        last: Option<&SessionInfo>,
    ) -> Result<Arc<dyn Model>> {
        let (mut flags, given) = (args.model.clone(), |id| args.given.has(id));
        let last = last.filter(|last| last.provider != "replay" && !flags.is_scripted());
        if let Some(last) = last.filter(|_| !given("provider") && !given("base_url")) {
            let server = self.server.take().filter(|(provider, _)| *provider == last.provider);
            let url = server.map(|(_, url)| url);
            if url.as_deref() == Some("") && flags.server.base_url.is_none() {
                let error = "the session's --base-url was not stored, since it may hold a secret";
                return Err(ErrorKind::Usage.error(error).hint("give it again"));
            }
            // A model's name alone may pick its provider, but it leaves no server of the user's own.
            if !given("model") || url.is_some() {
                flags.server.provider = Some(last.provider.clone());
                if url.as_deref() != Some("") {
                    flags.server.base_url = url;
                }
            }
            if !given("model") {
                flags.model = Some(last.model.clone());
            }
        }
        let model = flags.open(app)?;
        self.flags = Some(flags.clone());
        let url =
            flags.server.base_url.map(|url| if url.contains(['@', '?']) { "".into() } else { url });
        self.server = url.map(|url| (model.provider().into(), url));
        Ok(model.into())
    }

    pub async fn first_sandbox(&mut self, app: &App, choice: &Choice) -> Result<Handle> {
        let sandbox = match choice.existing(app).await? {
            Some(sandbox) => sandbox,
            None => {
                (self.owns_sandbox, self.is_new_sandbox) = (true, true);
                choice.new.create(app, None).await?
            }
        };
        self.cwd = sandbox.start_directory(&app.cwd).unwrap_or_default();
        Ok(sandbox)
    }

    /// The session's sandbox, or a like one if that has been removed.
    pub async fn sandbox_again(
        &mut self,
        app: &App,
        choice: &Choice,
        session: &mut Session,
    ) -> Result<Handle> {
        if let Some(record) = find_sandbox(app, &session.info)? {
            return app.sandbar.open(&record.id).await;
        }
        let (mut spec, settings) =
            (SandboxSpec { from: None, ..self.spec.clone() }, choice.new.spec()?.env);
        for name in &self.valued {
            match settings.iter().rfind(|(set, _)| set == name) {
                Some(variable) => spec.env.push(variable.clone()),
                None => app.sandbar.reporter().note(format!(
                    "{name} is no longer set: its --env value went with the removed sandbox"
                )),
            }
        }
        let upkeep = Upkeep { name: None, ..self.upkeep.clone() };
        let sandbox = app.sandbar.create(workspace(app, &session.info)?, spec, upkeep).await?;
        (self.owns_sandbox, self.is_new_sandbox) = (true, true);
        let lost = match self.spec.copy {
            true => "its home, what was installed in it, and any work that was not applied",
            false => "its home, and what was installed in it outside the workspace",
        };
        let old = session.info.sandbox.clone();
        app.sandbar.reporter().note(format!("{old} was removed, with {lost}; this is a like one"));
        session
            .leave_note(&format!("Your sandbox was removed, with {lost}. This is a new one."))?;
        Ok(sandbox)
    }

    /// The timeline that holds the session's steps, if it has one. No sandbox is started.
    pub async fn history(
        &self,
        app: &App,
        session: &SessionInfo,
    ) -> Result<Option<Arc<dyn History>>> {
        match find_sandbox(app, session)? {
            _ if !self.spec.checkpoints => Ok(None),
            Some(record) => app.sandbar.history_of(&record).await.map(Some),
            None if self.spec.copy => Err(ErrorKind::NotFound
                .error(format!("the session's files went with its copy sandbox {}", session.sandbox))
                .hint("--conversation rewinds the conversation alone; `sandbar undo` takes back an apply")),
            None => app.sandbar.history(&workspace(app, session)?, &self.upkeep.skip).await.map(Some),
        }
    }
}

fn find_sandbox(app: &App, session: &SessionInfo) -> Result<Option<Record>> {
    match app.find(session.sandbox.as_str()) {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// The session's workspace: where it was, or at `--cwd` if it has moved there.
fn workspace(app: &App, session: &SessionInfo) -> Result<Workspace> {
    let Workspace { id, root, .. } = &session.workspace;
    let mut found = [root, &app.cwd].into_iter().filter_map(|it| app.sandbar.workspace(it).ok());
    found.find(|workspace| workspace.id == *id).ok_or_else(|| {
        ErrorKind::NotFound
            .error(format!("the session's workspace is no longer at {}", OsText::from(root)))
            .hint("if it has moved, run this from there")
    })
}
