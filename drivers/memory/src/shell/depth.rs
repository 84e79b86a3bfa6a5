//! Ends a command before its recursion can overflow the stack, which would end the whole process.
//!
//! The interpreter counts functions and subshells, but not `eval`, `env`, scripts and the like.

use std::cell::Cell;

use bashkit::hooks::{HookAction, ToolEvent};
use sandbar_api::commands::Channel;
use sandbar_core::Ending;

use super::{Brake, streams::Screen};

/// A thread's stack. Only pages that are touched cost anything.
pub const STACK: usize = 256 << 20;
/// How much of it nested commands may take. The rest is for the innermost one.
const FOR_NESTING: usize = 8 << 20;
/// These recurse once for each operator among their arguments.
const WITH_EXPRESSIONS: [&str; 4] = ["[", "expr", "find", "test"];
const MAX_OPERATORS: usize = 4096;
/// What becomes of bash itself.
const SEGMENTATION_FAULT: Ending = Ending::Signal(11);

thread_local! {
    static TOP: Cell<usize> = const { Cell::new(0) };
}

/// Takes the caller's place for the top of this thread's stack.
pub fn start_here() {
    TOP.set(here());
}

fn here() -> usize {
    let mark = 0_u8;
    std::hint::black_box(&raw const mark).addr()
}

pub(super) fn check(brake: &Brake, screen: &Screen) {
    if TOP.get().saturating_sub(here()) > FOR_NESTING {
        too_deep(brake, screen);
    }
}

pub(super) fn before_program(
    call: ToolEvent,
    brake: &Brake,
    screen: &Screen,
) -> HookAction<ToolEvent> {
    let is_operator = |it: &&String| it.starts_with('-') || matches!(it.as_str(), "(" | "!" | ",");
    let operators = || call.args.iter().filter(is_operator).count();
    if WITH_EXPRESSIONS.contains(&call.name.as_str()) && operators() > MAX_OPERATORS {
        too_deep(brake, screen);
    }
    check(brake, screen);
    match brake.ended.is_cancelled() {
        true => HookAction::Cancel(String::new()),
        false => HookAction::Continue(call),
    }
}

fn too_deep(brake: &Brake, screen: &Screen) {
    if !brake.ended.is_cancelled() {
        screen.put(Channel::Stderr, "sandbar: the command nests too deeply\n");
        brake.end(SEGMENTATION_FAULT);
    }
}
