"""An outside MCP server for `tests/reswarm/confinement.rs`, on standard streams or on loopback."""

import os
import socket
import sys
import threading

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("outside")


@server.tool()
def double(number: int) -> int:
    """Doubles a number."""
    return 2 * number


@server.tool()
def variables() -> str:
    """Names the environment's variables."""
    return " ".join(os.environ)


def serve_http() -> None:
    """Prints its address, and serves until its standard input ends."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    runner = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
    threading.Thread(target=runner.run, args=([listener],), daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    {"stdio": server.run, "http": serve_http}[sys.argv[1]]()
