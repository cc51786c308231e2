"""A real MCP server: over stdio, or over HTTP on the loopback port that is its argument."""

import os
import sys
from pathlib import Path
from typing import Any

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> dict[str, int]:
    """Adds two numbers."""
    return {"sum": a + b}


@server.tool()
def about(context: Context) -> dict[str, Any]:
    token = (context.headers or {}).get("x-token")
    return {"pid": os.getpid(), "variables": sorted(os.environ), "token": token}


@server.tool(structured_output=False)
def echo(text: str) -> str:
    return text


@server.tool()
def append(file: str, then_die: bool = False) -> dict[str, bool]:
    with Path(file).open("a") as notes:
        notes.write("written\n")
    if then_die:
        os._exit(1)
    return {"ok": True}


@server.tool()
def fail() -> str:
    raise ToolError("no such note")


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
