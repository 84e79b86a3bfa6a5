#!/bin/sh
# An agent fixes a failing test, a command wipes the project, and `undo` brings it back.
# It works on a temporary copy, and needs no key and no Docker. Set SANDBAR to use a built binary.
set -eu

examples=$(cd "$(dirname "$0")" && pwd)
if [ -z "${SANDBAR:-}" ]; then
    cd "$examples/.."
    cargo build --locked --package sandbar-cli
    target=$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
    SANDBAR=$target/debug/sandbar
fi
SANDBAR=$(realpath "$(command -v "$SANDBAR")")

scratch=$(mktemp -d)
trap 'chmod -R u+rwX "$scratch" && rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
export SANDBAR_HOME="$scratch/home" SANDBAR_PAGER=cat
cp -R "$examples/median" "$examples/fix-median.jsonl" "$scratch"
cd "$scratch/median"

sandbar() { "$SANDBAR" "$@" </dev/null; }
if [ -t 1 ] && [ -z "${NO_COLOR:-}" ]; then bold='\033[1m' plain='\033[0m'; else bold='' plain=''; fi
say() { printf '\n%b# %s%b\n' "$bold" "$1" "$plain"; }
show() {
    printf '%b$ %s%b\n' "$bold" "$1" "$plain"
    eval "$1"
}

say "The model's replies are scripted. The sandbox, the tools and the checkpoints are real."
show 'sandbar run --replay ../fix-median.jsonl "fix the failing test"'
show 'sandbar diff --turn'

say "Any command can be taken back, and this project is not even in git."
show 'sandbar exec -- find . -mindepth 1 -delete'
show 'ls -A'
show 'sandbar log'
show 'sandbar undo'

say "The project is back, with the agent's fix."
show 'sandbar exec -- cargo test --quiet'
