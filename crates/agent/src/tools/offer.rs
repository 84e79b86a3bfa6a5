//! Which tools a session is offered.

use sandbar_core::{ErrorKind, Result, text::one_line};

use super::{
    ToolOptions, Toolbox,
    catalog::{Definition, Needs, TOOLS, find},
};

impl ToolOptions {
    /// Refuses options that cannot be meant.
    pub fn check(&self) -> Result<()> {
        if let Some(name) = self.disabled.iter().find(|name| find(name).is_none()) {
            return Err(ErrorKind::Usage
                .error(format!("cannot disable {}: there is no such tool", one_line(name)))
                .hint(format!("the tools are {}", names(TOOLS))));
        }
        if self.shell.as_ref().is_some_and(|shell| shell.trim().is_empty()) {
            let error = ErrorKind::Usage.error("--shell names no program");
            return Err(error.hint("give one that the sandbox has, such as /bin/sh"));
        }
        Ok(())
    }

    fn disables(&self, tool: &str) -> bool {
        self.disabled.iter().any(|name| name == tool)
    }
}

impl Toolbox {
    pub(super) fn offered(&self) -> impl Iterator<Item = &'static Definition> {
        TOOLS.iter().filter(|tool| self.why_not(tool).is_none())
    }

    pub(super) fn offers(&self, name: &str) -> bool {
        self.offered().any(|tool| tool.name == name)
    }

    pub(super) fn definition(&self, name: &str) -> Result<&'static Definition> {
        let why = match find(name).map(|tool| (tool, self.why_not(tool))) {
            Some((tool, None)) => return Ok(tool),
            Some((_, Some(why))) => why,
            None => "there is no such tool",
        };
        let error = ErrorKind::Usage.error(format!("not run: {why}"));
        Err(error.hint(format!("use {}", names(self.offered()))))
    }

    fn why_not(&self, tool: &Definition) -> Option<&'static str> {
        const OFF: Option<&str> = Some("the user has turned this tool off");
        match tool.needs {
            _ if self.options.disables(tool.name) => OFF,
            Needs::Shell | Needs::Jobs if self.options.no_shell => OFF,
            Needs::Jobs if self.options.disables("shell") => OFF,
            Needs::Writing | Needs::History if self.is_read_only() => {
                Some("the workspace is read-only in this mode")
            }
            Needs::History if self.history.is_none() => Some("checkpoints are off"),
            _ => None,
        }
    }
}

fn names<'a>(tools: impl IntoIterator<Item = &'a Definition>) -> String {
    tools.into_iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ")
}
