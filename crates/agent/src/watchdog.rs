//! Notices a model that is getting nowhere.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
};

use sandbar_core::Result;
use sandbar_model::ToolCall;

use crate::{Status, tools::Answer, turn::Turn};

/// After this many rounds of the same steps with the same results, the turn is stopped.
pub(crate) const MAX_REPEATS: usize = 5;
const WARN_AT: usize = 3;
/// The most steps in one round.
const MAX_ROUND: usize = 3;

#[derive(Default)]
pub(crate) struct Watchdog {
    step: Step,
    /// A hash of each recent step's calls and results, newest first.
    recent: VecDeque<u64>,
    mistakes: u32,
}

#[derive(Default)]
struct Step {
    hash: DefaultHasher,
    has_success: bool,
    waits: bool,
}

impl Watchdog {
    pub fn note(&mut self, call: &ToolCall, script: Option<&str>, answer: &Answer) {
        let exit_code = answer.ending.map(|ending| ending.exit_code());
        (&call.name, &call.arguments, &answer.output, exit_code).hash(&mut self.step.hash);
        self.step.has_success |= !answer.is_error;
        // To look again and again is how one waits for a build or a server.
        self.step.waits |= !answer.is_error
            && (call.name == "job" || script.is_some_and(|script| script.starts_with("sleep ")));
    }

    /// Closes a step, and says how often the newest round has now been gone through.
    fn end_step(&mut self) -> usize {
        let step = mem::take(&mut self.step);
        self.mistakes = if step.has_success { 0 } else { self.mistakes + 1 };
        self.recent.truncate(if step.waits { 0 } else { MAX_ROUND * MAX_REPEATS });
        self.recent.push_front(step.hash.finish());
        let rounds = |length: usize| {
            let pairs = self.recent.iter().zip(self.recent.iter().skip(length));
            1 + pairs.take_while(|(new, old)| new == old).count() / length
        };
        (1..=MAX_ROUND).map(rounds).max().unwrap_or(1)
    }
}

impl Turn<'_> {
    /// Warns a model that goes in circles, and stops one that keeps on, or keeps failing.
    pub fn look_for_progress(&mut self) -> Result<Option<Status>> {
        match self.watchdog.end_step() {
            _ if self.watchdog.mistakes >= self.agent.options.max_mistakes => {
                Ok(Some(Status::MaxMistakes))
            }
            MAX_REPEATS.. => Ok(Some(Status::Repeating)),
            WARN_AT => self.send_back(
                "told the model that it is repeating itself".into(),
                "You are making the same calls again and again, with the same results. Try \
                 something else, or stop and say what is in the way.",
            ),
            _ => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(steps: &str) -> usize {
        let mut watchdog = Watchdog::default();
        let counts = steps.split(',').map(|script| {
            let call = ToolCall { arguments: script.into(), ..ToolCall::default() };
            watchdog.note(&call, Some(script), &Answer::default());
            watchdog.end_step()
        });
        counts.fold(0, |_, last| last)
    }

    #[test]
    fn a_circle_of_steps_is_a_repeat_but_retesting_and_waiting_are_not() {
        assert_eq!(rounds("a,a,a"), 3);
        assert_eq!(rounds("x,a,b,c,a,b,c,a,b,c,a,b,c,a,b,c"), 5);
        assert_eq!(rounds("test,edit 1,test,edit 2,test,edit 3,test"), 1);
        assert_eq!(rounds("sleep 9,sleep 9,sleep 9"), 1);
    }
}
