"""Drives `reswarm serve` with the official MCP client. `tests/reswarm/mcp.rs` runs each scenario."""

import asyncio
import json
import os
import re
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation, TextContent

SCENARIO, EXECUTABLE, HOME, BINARY, LARGE_FUNCTION = sys.argv[1:]
PID_FILE = Path(HOME).with_name("server.pid")
MAX_CHARACTERS = 40_000


@asynccontextmanager
async def server() -> AsyncIterator[ClientSession]:
    """Starts a server that leaves its process id in PID_FILE."""
    script = 'echo $$ > "$1"; exec "$0" serve --profile full'
    parameters = StdioServerParameters(
        command="sh", args=["-c", script, EXECUTABLE, str(PID_FILE)], env={"RESWARM_HOME": HOME}
    )
    client = Implementation(name="test-client", version="1")
    async with stdio_client(parameters) as streams, ClientSession(*streams, client_info=client) as session:
        await session.initialize()
        yield session


async def call(session: ClientSession, tool: str, *, fails: bool = False, **arguments: object) -> str:
    """The text of a tool's result."""
    is_about_session = arguments.keys() & {"session_id", "binary_path"}
    result = await session.call_tool(tool, arguments if is_about_session else {"binary": BINARY, **arguments})
    [content] = result.content
    assert isinstance(content, TextContent)
    assert result.is_error == fails, content.text
    return content.text


def first(pattern: str, text: str) -> str:
    """The first group of a pattern that must be in the text."""
    found = re.search(pattern, text)
    assert found, f"{pattern} is not in {text}"
    return found[1]


async def rename() -> None:
    """Renames a callee of main, kills the server, and finds the name in a new one."""
    async with server() as session:
        binary_id = first(r"id +(\w+)", await call(session, "open_binary"))
        callee = first(r"(sub_\w+)\(", await call(session, "decompile", target="main"))
        await call(session, "annotate", edits=[{"action": "rename", "target": callee, "value": "new_state"}])
        assert "new_state(" in await call(session, "decompile", target="main")
        os.kill(int(PID_FILE.read_text()), signal.SIGKILL)
    async with server() as session:
        code = await call(session, "decompile", binary=binary_id, target="main")
        assert "new_state(" in code
        assert callee not in code
        assert "mcp:test-client" in await call(session, "history")
        await call(session, "undo")
        assert callee in await call(session, "decompile", target="main")


async def manners() -> None:
    """Checks hints, errors, paging, and that a slow call holds up no other."""
    async with server() as session:
        tools = (await session.list_tools()).tools
        writers = {tool.name for tool in tools if tool.annotations and not tool.annotations.read_only_hint}
        swarm = {"start_analysis_session", "send_message", "wait_for_response", "close_session"}
        swarm |= {"start_run", "resume_run", "stop_run", "rule_on_debate", "triage_with_model"}
        assert writers == {"annotate", "undo", "carry_over", "import", "export", "remove_binary"} | swarm

        error = json.loads(await call(session, "decompile", fails=True, target="mian"))["error"]
        assert (error["code"], error["hint"]) == ("not_found", "closest: `main`")

        slow = asyncio.create_task(call(session, "decompile", target=LARGE_FUNCTION))
        await asyncio.sleep(0)
        await session.send_ping()
        assert not slow.done()

        await interrupt(session)
        pages = [await slow]
        while more := re.search(r'pass cursor "(\w+)"$', pages[-1]):
            pages.append(await call(session, "decompile", target=LARGE_FUNCTION, cursor=more[1]))
        assert len(pages) > 1
        assert pages[-1].endswith("\n}")
        pages += [await call(session, tool) for tool in ("list_functions", "list_strings")]
        pages.append(await call(session, "read_memory", target="main", size=1_000_000))
        assert all(len(page) < MAX_CHARACTERS for page in pages)


async def transports() -> None:
    """EXECUTABLE is the address of a server that runs. An edit over one transport shows over the other."""
    for name, transport in [("streamed", streamable_http_client), ("legacy", sse_client)]:
        path = "/mcp" if name == "streamed" else "/sse"
        client = Implementation(name=f"{name} client", version="1")
        async with (
            transport(EXECUTABLE + path) as streams,
            ClientSession(streams[0], streams[1], client_info=client) as session,
        ):
            await session.initialize()
            assert "decompile" in {tool.name for tool in (await session.list_tools()).tools}
            assert name == "streamed" or "// streamed" in await call(session, "decompile", target="main")
            await call(session, "annotate", edits=[{"action": "comment", "target": "main", "value": name}])
            assert f"mcp:{name} client" in await call(session, "history")
            prompt = await session.get_prompt("document_function", {"binary": BINARY, "target": "main"})
            assert "function_context" in prompt.model_dump_json()
            await interrupt(session)


async def interrupt(session: ClientSession) -> None:
    """Emulates an endless loop until there has been word of its progress."""
    has_progress = asyncio.Event()

    async def note(progress: float, total: float | None, message: str | None) -> None:
        if message == "emulating":
            has_progress.set()

    loop = {"address": "0x10000000", "values": ["hex:ebfe"]}
    endless = {"binary": BINARY, "target": "0x10000000", "memory": [loop], "max_steps": 10**14}
    task = asyncio.create_task(session.call_tool("emulate", endless, progress_callback=note))
    await has_progress.wait()
    task.cancel()
    await session.send_ping()


async def sessions() -> None:
    """The model repeats each question, and takes its time over the slow one."""
    async with server() as session:
        text = await call(session, "start_analysis_session", binary_path=BINARY, task="First?")
        assert "You asked: First?" in text
        own = first(r"^Session ID: (\S+)", text)
        await call(session, "send_message", session_id=own, message="Slow?", run_in_background=True)
        assert "at work" in await call(session, "wait_for_response", session_id=own, timeout_ms=1)
        assert "conflict" in await call(session, "send_message", fails=True, session_id=own, message="More?")
        await session.send_ping()
        os.kill(int(PID_FILE.read_text()), signal.SIGKILL)
    async with server() as session:
        await call(session, "annotate", edits=[{"action": "note", "target": "go", "value": "Answer now."}])
        assert "You asked: Slow?" in await call(session, "wait_for_response", session_id=own)
        assert "You asked: Last?" in await call(session, "send_message", session_id=own, message="Last?")
        await call(session, "close_session", session_id=own)
        assert "closed" in await call(session, "send_message", fails=True, session_id=own, message="More?")


if __name__ == "__main__":
    scenarios = {"rename": rename, "manners": manners, "sessions": sessions, "transports": transports}
    asyncio.run(asyncio.wait_for(scenarios[SCENARIO](), timeout=300))
    print("passed")
