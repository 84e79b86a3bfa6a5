//! Timing work, and running the programs that do it.

use std::{
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use crate::table::Amount;

/// How long some work takes.
pub fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let started = Instant::now();
    work().map(|_| started.elapsed())
}

/// The median of what `round` returns, after one round that warms up.
pub fn median(rounds: usize, mut round: impl FnMut() -> Result<Duration>) -> Result<Amount> {
    round()?;
    Ok(middle((0..rounds).map(|_| round()).collect::<Result<_>>()?))
}

/// The median time of a program that must succeed.
pub fn median_run(rounds: usize, command: &mut Command) -> Result<Amount> {
    median(rounds, || time(|| run(command)))
}

pub fn middle(mut times: Vec<Duration>) -> Amount {
    times.sort();
    Amount::Time(times[times.len() / 2])
}

/// Measures what may not be installed.
pub fn if_there<T, M>(it: Option<T>, measure: impl FnOnce(T) -> Result<M>) -> Result<Option<M>> {
    it.map(measure).transpose()
}

/// Runs a program that must succeed, and returns what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("{command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}: {stderr}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Waits for something to come about.
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(60) {
        match look() {
            Some(found) => return Ok(found),
            None => sleep(Duration::from_millis(10)),
        }
    }
    bail!("waited a minute in vain for {what}")
}

/// A program that runs until this is dropped.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A command that runs when this is dropped, to remove something.
pub struct Cleanup(pub Command);

impl Drop for Cleanup {
    fn drop(&mut self) {
        if let Err(error) = run(&mut self.0) {
            eprintln!("cannot clean up: {error:#}");
        }
    }
}
