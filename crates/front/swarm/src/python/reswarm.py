"""reswarm's tools, for a script that it runs.

Each tool is a function that takes keywords and returns its JSON result:

    import reswarm
    for function in reswarm.items("list_functions"):
        print(reswarm.decompile(target=function["address"])["code"])
"""

import functools
import json
import os
import resource
import runpy
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

SAMPLE = "/sample"
"""The path of the program's file."""

_MEMORY_BYTES = 2 << 30
_FILE_BYTES = 256 << 20
_PROCESSES = 256

_lock = threading.Lock()


class ToolError(Exception):
    """A tool's failure. `code` is one of reswarm's error codes."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__("; ".join(filter(None, [error["message"], error["hint"]])))
        self.code: str = error["code"]


@functools.cache
def _channel() -> socket.socket:
    """The parent's socket, which arrives as standard input. The script gets an empty one instead."""
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return channel


def call(tool: str, /, **arguments: object) -> dict[str, Any]:
    """Calls a tool on the program."""
    with _lock, _channel().makefile("rb") as replies:
        _channel().sendall(json.dumps([tool, arguments]).encode() + b"\n")
        reply: dict[str, dict[str, Any]] = json.loads(replies.readline())
    if "error" in reply:
        raise ToolError(reply["error"])
    return reply["result"]


def items(tool: str, /, **arguments: object) -> Iterator[dict[str, Any]]:
    """Every item of a list, over all its pages."""
    while True:
        page = call(tool, **arguments)
        yield from page["items"]
        if page["next_cursor"] is None:
            return
        arguments["cursor"] = page["next_cursor"]


def __getattr__(name: str) -> Callable[..., dict[str, Any]]:
    if name.startswith("_"):
        raise AttributeError(name)
    return functools.partial(call, name)


def _run() -> None:
    """Sets limits that the script cannot raise again, and runs it."""
    for kind, most in [
        (resource.RLIMIT_AS, _MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, _FILE_BYTES),
        (resource.RLIMIT_NPROC, _PROCESSES),
        (resource.RLIMIT_CORE, 0),
    ]:
        allowed = resource.getrlimit(kind)[1]
        limit = most if allowed == resource.RLIM_INFINITY else min(most, allowed)
        resource.setrlimit(kind, (limit, limit))
    _channel()
    runpy.run_path("/reswarm/script.py", {"reswarm": sys.modules[__name__]}, "__main__")
