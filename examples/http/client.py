#!/usr/bin/env python3
"""Makes a sandbox, streams a command's output, and undoes another command.

Start `sandbar serve` first, with the same SANDBAR_TOKEN. This needs only the standard library.
"""

import json
import os
from http.client import HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

SERVER = os.environ.get("SANDBAR_REMOTE", "http://127.0.0.1:7433")
HEADERS = {"Authorization": f"Bearer {os.environ['SANDBAR_TOKEN']}"}

PROGRAM = b"""
import time
for n in 1, 2, 3:
    print("tick", n, flush=True)
    time.sleep(0.1)
"""


def call(method: str, path: str, body: dict[str, Any] | bytes = b"") -> HTTPResponse:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response: HTTPResponse = urlopen(
            Request(f"{SERVER}/v1{path}", data, HEADERS, method=method)
        )
    except HTTPError as failure:
        raise SystemExit(json.load(failure)["error"]["message"]) from None
    return response


def files(sandbox: str) -> list[str]:
    return [hit["path"] for hit in json.load(call("GET", f"{sandbox}/search"))["hits"]]


def main() -> None:
    sandbox = "/sandboxes/" + json.load(call("POST", "/sandboxes"))["id"]
    try:
        call("PUT", f"{sandbox}/files?path=count.py", PROGRAM)
        for line in call("POST", f"{sandbox}/exec/stream", {"command": "python3 count.py"}):
            match json.loads(line):
                case {"type": "stdout" | "stderr", "data": data}:
                    print(data, end="")
                case {"type": "exit", "exit_code": code}:
                    print("exit code", code)
                case {"type": "error", "error": error}:
                    raise SystemExit(error["message"])

        call("POST", f"{sandbox}/exec", {"command": "rm count.py"})
        print("after rm:", files(sandbox))
        call("POST", f"{sandbox}/undo")
        print("after undo:", files(sandbox))
    finally:
        call("DELETE", sandbox)


if __name__ == "__main__":
    main()
