"""Uses the client that openapi-python-client made from the server's OpenAPI document."""

import os
from io import BytesIO

from sandbar_client import AuthenticatedClient
from sandbar_client.api.commands import get_command, run_command, start_job
from sandbar_client.api.files import read_file, search_files, write_file
from sandbar_client.api.history import get_diff, list_checkpoints, undo
from sandbar_client.api.sandboxes import create_sandbox, get_sandbox, remove_sandbox
from sandbar_client.models import (
    CommandInfo,
    ErrorKind,
    Exec,
    ExecResult,
    NewSandbox,
    Problem,
    Rewound,
    Sandbox,
    SearchResult,
    Undo,
)
from sandbar_client.types import File

client = AuthenticatedClient(os.environ["SANDBAR_REMOTE"], os.environ["SANDBAR_TOKEN"])

sandbox = create_sandbox.sync(client=client, body=NewSandbox(driver="local"))
assert isinstance(sandbox, Sandbox), sandbox
box = sandbox.id

write_file.sync(box, client=client, path="notes", body=File(BytesIO(b"kept\n")))
ran = run_command.sync(box, client=client, body=Exec(command="cat notes; rm notes"))
assert isinstance(ran, ExecResult) and (ran.exit_code, ran.stdout) == (0, "kept\n"), ran
found = search_files.sync(box, client=client)
assert isinstance(found, SearchResult) and found.hits == [], found

log = list_checkpoints.sync(box, client=client)
assert isinstance(log, list) and log[0].id == ran.checkpoint, log
diff = get_diff.sync(box, client=client)
assert isinstance(diff, list) and (diff[0].path, diff[0].removed) == ("notes", 1), diff

undone = undo.sync(box, client=client, body=Undo())
assert isinstance(undone, Rewound) and undone.targets[0].id == ran.checkpoint, undone
notes = read_file.sync(box, client=client, path="notes")
assert isinstance(notes, File) and notes.payload.read() == b"kept\n", notes

job = start_job.sync(box, client=client, body=Exec(command=["sh", "-c", "exit 3"]))
assert isinstance(job, CommandInfo), job
ended = get_command.sync(box, job.id, client=client, wait=True)
assert isinstance(ended, CommandInfo) and ended.exit_code == 3, ended

remove_sandbox.sync(box, client=client)
gone = get_sandbox.sync(box, client=client)
assert isinstance(gone, Problem) and gone.error.kind == ErrorKind.NOT_FOUND, gone
print("The generated client works.")
