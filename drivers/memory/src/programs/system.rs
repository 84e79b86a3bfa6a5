//! `sleep` and `timeout` for any length of time, and what little there is to say of the machine.

use std::time::Duration;

use async_trait::async_trait;
use bashkit::{Builtin, BuiltinContext, ExecResult, ExecutionPlan, Result, SubCommand};
use clap::Parser;

use super::{
    files::{Program, Run},
    parse, same_call,
};

fn duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let with_unit = units.iter().find_map(|&(unit, size)| Some((text.strip_suffix(unit)?, size)));
    let (number, size) = with_unit.unwrap_or((text, 1.0));
    let number = number.parse::<f64>().ok().filter(|number| *number >= 0.0);
    let seconds = number.ok_or("it is not a length of time")? * size;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

pub struct Sleep;

/// Waits
#[derive(Parser)]
#[command(name = "sleep")]
struct SleepArguments {
    #[arg(required = true, value_parser = duration)]
    times: Vec<Duration>,
}

#[async_trait]
impl Builtin for Sleep {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let times = match parse::<SleepArguments>(context.args, 1) {
            Ok(arguments) => arguments.times,
            Err(refusal) => return Ok(refusal),
        };
        tokio::time::sleep(times.into_iter().fold(Duration::ZERO, Duration::saturating_add)).await;
        Ok(ExecResult::default())
    }
}

pub struct Timeout;

/// Ends a command after a time. It ends at once, whatever the signal
#[derive(Parser)]
#[command(name = "timeout")]
struct TimeoutArguments {
    #[arg(short, long)]
    signal: Option<String>,
    #[arg(short, long)]
    kill_after: Option<String>,
    #[arg(long)]
    foreground: bool,
    #[arg(value_parser = duration)]
    time: Duration,
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

#[async_trait]
impl Builtin for Timeout {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        Ok(parse::<TimeoutArguments>(context.args, 125).err().unwrap_or_default())
    }

    async fn execution_plan(&self, context: &BuiltinContext<'_>) -> Result<Option<ExecutionPlan>> {
        let plan = |TimeoutArguments { time, command: mut args, .. }| ExecutionPlan::Timeout {
            duration: if time.is_zero() { Duration::MAX } else { time },
            preserve_status: false,
            command: SubCommand { name: args.remove(0), args, ..same_call(context) },
        };
        Ok(parse(context.args, 125).ok().map(plan))
    }
}

/// Prints how many things a command can do at once
#[derive(Parser)]
#[command(name = "nproc")]
pub struct Nproc;

impl Program for Nproc {
    fn run(self, run: &mut Run<'_>) {
        run.print(1);
    }
}

/// Names the system
#[derive(Parser)]
#[command(name = "uname")]
pub struct Uname {
    #[arg(short, long)]
    all: bool,
    #[arg(short = 's', long)]
    kernel_name: bool,
    #[arg(short, long)]
    nodename: bool,
    #[arg(short = 'r', long)]
    kernel_release: bool,
    #[arg(short, long)]
    machine: bool,
}

impl Program for Uname {
    fn run(self, run: &mut Run<'_>) {
        let is_bare = !(self.nodename || self.kernel_release || self.machine);
        let fields = [
            (self.kernel_name || is_bare, "Linux"),
            (self.nodename, "sandbar"),
            (self.kernel_release, "memory-driver"),
            (self.machine, std::env::consts::ARCH),
        ];
        let shown = fields.iter().filter(|(is_wanted, _)| self.all || *is_wanted);
        run.print(shown.map(|(_, text)| *text).collect::<Vec<_>>().join(" "));
    }
}
