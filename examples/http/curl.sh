#!/bin/sh
# Makes a sandbox, runs commands in it, and undoes one. Start `sandbar serve` first, with the same
# SANDBAR_TOKEN.
set -eu

api() {
    method=$1 path=$2
    shift 2
    curl --silent --show-error --fail-with-body --no-buffer --write-out '\n' --request "$method" \
        --header "Authorization: Bearer $SANDBAR_TOKEN" \
        "${SANDBAR_REMOTE:-http://127.0.0.1:7433}/v1$path" "$@"
}

# A name works wherever the id does.
sandbox=/sandboxes/example-$$
api POST /sandboxes --data "{\"name\": \"example-$$\"}"
trap 'api DELETE "$sandbox"' EXIT

printf 'one\ntwo\nthree\n' | api PUT "$sandbox/files?path=notes.txt" --data-binary @-
api POST "$sandbox/exec" --data '{"command": "wc -l notes.txt"}'

# Output as it comes. Without `format`, it is one JSON event a line.
api POST "$sandbox/exec/stream?format=raw" \
    --data '{"command": "for n in 1 2 3; do echo tick $n; sleep 0.1; done"}'

api POST "$sandbox/exec" --data '{"command": "rm -rf ./*"}'
api POST "$sandbox/undo"
api GET "$sandbox/files?path=notes.txt"
