//! What happens to a program that the sandbox lacks, or cannot run.

use std::{io::Read, path::Path, sync::Arc};

use async_trait::async_trait;
use bashkit::{
    Builtin, BuiltinContext, BuiltinRegistry, CommandResolver, ExecResult, ExecutionPlan, Result,
};
use sandbar_core::text;

use super::{has, run_instead, same_call};
use crate::{fs::View, shell::stand_ins::real_path};

/// How much of a file the kernel looks at to tell how to run it.
const START: u64 = 256;

pub struct Resolver(pub Arc<str>);

impl CommandResolver for Resolver {
    fn resolve(&self, name: &str) -> Option<Arc<dyn Builtin>> {
        Some(Arc::new(Missing(not_here(name, "not found in the sandbox", &self.0))))
    }
}

struct Missing(String);

#[async_trait]
impl Builtin for Missing {
    async fn execute(&self, _: BuiltinContext<'_>) -> Result<ExecResult> {
        Ok(ExecResult::err(format!("{}\n", self.0), 127))
    }
}

fn not_here(name: &str, why: &str, way_on: &str) -> String {
    let name = text::one_line(name);
    format!(
        "{name}: {why}. The memory driver has only a shell and text tools; \
         for this machine's programs use `{way_on}`"
    )
}

/// Fails with a shell's status and the reason, unless the file is a script that can be run here.
pub fn check_runnable(
    view: &View,
    cwd: &Path,
    name: &str,
    way_on: &str,
) -> std::result::Result<(), (u8, String)> {
    let (path, mut start) = (real_path(&cwd.join(name)), Vec::new());
    let Ok(node) = view.stat(&path, true) else {
        return Err((127, not_here(name, "not found in the sandbox", way_on)));
    };
    let read = match node.mode & 0o100 {
        0 => Err(crate::fs::Fault::Denied.into()),
        _ => view.open(&path).and_then(|file| file.take(START).read_to_end(&mut start)),
    };
    read.map_err(|why| (126, format!("{}: cannot be run: {why}", text::one_line(name))))?;
    let line = String::from_utf8_lossy(start.split(|&byte| byte == b'\n').next().unwrap_or(&[]));
    let words = line.strip_prefix("#!").unwrap_or("sh").split_whitespace();
    let mut words = words.filter_map(|word| word.rsplit('/').next());
    match words.find(|name| !matches!(*name, "env" | "-S")) {
        _ if line.contains('\0') => Err((127, not_here(name, "it is a compiled program", way_on))),
        Some(needed) if !has(needed) => {
            let why = format!("it needs {}", text::one_line(needed));
            Err((127, not_here(name, &why, way_on)))
        }
        _ => Ok(()),
    }
}

/// The interpreter would take any file for a shell script, so one at this path is looked at first.
pub fn check_before_running(
    registry: &BuiltinRegistry,
    path: &str,
    view: &View,
    way_on: &Arc<str>,
) {
    let (view, way_on) = (view.clone(), way_on.clone());
    registry.insert(path, Arc::new(Check { path: path.into(), view, way_on }));
}

struct Check {
    path: String,
    view: View,
    way_on: Arc<str>,
}

impl Check {
    fn refusal(&self, context: &BuiltinContext<'_>) -> Option<ExecResult> {
        let (status, why) =
            check_runnable(&self.view, context.cwd, &self.path, &self.way_on).err()?;
        Some(ExecResult::err(format!("{why}\n"), status.into()))
    }
}

#[async_trait]
impl Builtin for Check {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        Ok(self.refusal(&context).unwrap_or_default())
    }

    async fn execution_plan(&self, context: &BuiltinContext<'_>) -> Result<Option<ExecutionPlan>> {
        if self.refusal(context).is_some() {
            return Ok(None);
        }
        // It steps aside, or the plan would lead back to it.
        let registry = context.execution_extension::<BuiltinRegistry>();
        registry.map(|registry| registry.try_with(|registry| registry.remove(&self.path)));
        Ok(Some(run_instead(&self.path, same_call(context))))
    }
}
