"""An MCP server's tools as a host's tools, through the official SDK."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections.abc import Generator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self

import mcp
from anyio.from_thread import start_blocking_portal
from httpx2 import Auth, ConnectError, ConnectTimeout, Request, Response
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import CallToolResult, TextContent

from agentrun_core.document.files import FilePath, parse_json
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.errors import EffectFailure, FileError, WorkflowError
from agentrun_core.host.calling import in_thread
from agentrun_core.host.tools import Effect, Tool, current_call

_START_SECONDS = 60
_GONE = (ConnectionClosedError, SessionNotFoundError)


class McpServer:
    """A server that is started, or connected to, on first use, and again if it goes away.

    One session serves every run of the process. It ends with `close()`, or at exit.
    """

    def __init__(self, target: mcp.StdioServerParameters | str, auth: Auth | None = None) -> None:
        """Use `stdio` or `http`."""
        self._target = target
        self._auth = auth
        self._lock = threading.Lock()
        self._session: _Session | None = None

    @classmethod
    def stdio(
        cls,
        command: FilePath,
        *args: FilePath,
        env: Mapping[str, str] | None = None,
        cwd: FilePath | None = None,
    ) -> Self:
        """The process gets `env`, and only a few harmless variables of ours, such as PATH."""
        return cls(
            mcp.StdioServerParameters(
                command=os.fspath(command),
                args=[os.fspath(arg) for arg in args],
                env=dict(env or {}),
                cwd=os.getcwd() if cwd is None else os.fspath(cwd),  # noqa: PTH109
            )
        )

    @classmethod
    def http(cls, url: str, *, headers: Mapping[str, str] | None = None) -> Self:
        """A server that speaks Streamable HTTP."""
        return cls(url, _Headers(headers) if headers else None)

    def tools(
        self, effects: Mapping[str, Effect] | None = None, *, prefix: str = ""
    ) -> dict[str, Tool]:
        """The tools that `effects` names, for `Host(tools=...)`.

        Without it, all of them, as writes: a server's own hints are not taken on trust.
        """
        listed = {tool.name: tool for tool in self._connected().list_tools()}
        chosen: Mapping[str, Effect] = (
            dict.fromkeys(listed, "write") if effects is None else effects
        )
        for name in chosen.keys() - listed.keys():
            summary = f'the MCP server has no tool "{name}"{did_you_mean(name, listed)}'
            raise WorkflowError(summary, code="host_invalid")
        return {
            prefix + name: Tool(
                partial(self._call, name),
                effect,
                description=listed[name].description or name,
                parameters=listed[name].input_schema,
            )
            for name, effect in chosen.items()
        }

    def close(self) -> None:
        self._drop(self._session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._target, self._auth)

    async def _call(self, name: str, /, **arguments: Any) -> Any:
        call = current_call()
        session = await in_thread(self._proven if call.effect == "write" else self._connected)
        sent = session.portal.start_task_soon(
            session.client.call_tool, name, arguments, call.seconds_left + 1
        )
        try:
            result = await asyncio.wrap_future(sent)
        except _GONE as error:
            await in_thread(self._drop, session)
            unsent = isinstance(error, SessionNotFoundError) or isinstance(
                error.__cause__, ConnectError | ConnectTimeout
            )
            raise EffectFailure(str(error), retry_class="connection", changed=not unsent) from error
        except mcp.MCPError as error:
            raise EffectFailure(str(error)) from error
        return _value_of(result)

    def _connected(self) -> _Session:
        with self._lock:
            if self._session is None or self._session.pid != os.getpid():
                self._session = _Session(self._target, self._auth)
            return self._session

    def _proven(self) -> _Session:
        """A write to a server that died while idle would be left with an unknown outcome."""
        session = self._connected()
        try:
            session.list_tools()
        except EffectFailure as failure:
            if not isinstance(failure.__cause__, _GONE):
                raise  # it may only be busy, with another run's write
            self._drop(session)
            return self._connected()
        return session

    def _drop(self, session: _Session | None) -> None:
        with self._lock:
            if session is None or session is not self._session:
                return
            self._session = None
        session.close()


class _Session:
    """A client on an event loop of its own, since a run's loop ends with the run."""

    def __init__(self, target: mcp.StdioServerParameters | str, auth: Auth | None) -> None:
        self.pid = os.getpid()
        client = mcp.Client(
            target,
            auth=auth,
            cache=None,
            read_timeout_seconds=_START_SECONDS,
            keep_open_on_network_error=isinstance(target, str),
        )
        try:
            with ExitStack() as stack:
                self.portal = stack.enter_context(start_blocking_portal(name="agentrun-mcp"))
                self.client = stack.enter_context(self.portal.wrap_async_context_manager(client))
                self._stack = stack.pop_all()
        except Exception as error:
            raise _unreachable(error) from error
        atexit.register(self.close)

    def list_tools(self) -> list[mcp.Tool]:
        tools: list[mcp.Tool] = []
        cursor = None
        try:
            while True:
                page = self.portal.call(partial(self.client.list_tools, cursor=cursor))
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
        except mcp.MCPError as error:
            raise _unreachable(error) from error

    def close(self) -> None:
        atexit.unregister(self.close)
        if self.pid == os.getpid():  # a forked child has the object, but not its thread
            self._stack.close()


class _Headers(Auth):
    def __init__(self, headers: Mapping[str, str]) -> None:
        self._headers = dict(headers)

    def auth_flow(self, request: Request) -> Generator[Request, Response, None]:
        request.headers.update(self._headers)
        yield request


def _unreachable(error: BaseException) -> EffectFailure:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    message = f"cannot reach the MCP server: {error}"
    return EffectFailure(message, retry_class="connection", changed=False)


def _value_of(result: CallToolResult) -> Any:
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    if result.is_error:
        raise EffectFailure(text or "the MCP tool reported an error")
    if result.structured_content is not None:
        return result.structured_content
    if not all(isinstance(block, TextContent) for block in result.content):
        return [b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in result.content]
    if text.lstrip().startswith(("{", "[")):
        with suppress(FileError):
            return parse_json(text, "the result")
    return text
