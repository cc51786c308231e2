"""Which tools a step gets. A document can only narrow what the host allows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from agentrun_core.document import nodes as n
from agentrun_core.document.tree import host_request
from agentrun_core.host.host import Host
from agentrun_core.host.tools import Tool


@dataclass(frozen=True, slots=True)
class Grant:
    tools: dict[str, Tool]
    dropped: dict[str, str]
    """Each tool that the node names and does not get, with the reason."""


def grant_for(node: n.Node, host: Host) -> Grant:
    available = host.declared_tools
    requested = _requested_paths(node)
    tools, dropped = {}, {}
    for name in _requested_tools(node, host):
        tool = available.get(name)
        if tool is None:
            dropped[name] = "the host has no such tool"
        elif tool.effect == "read" or requested is None:
            tools[name] = tool
        elif not requested:
            dropped[name] = "the step may write nothing"
        elif tool.paths is None:
            dropped[name] = "the step limits its paths, and the tool declares no `paths`"
        else:
            tools[name] = tool
    return Grant(tools, dropped)


def write_grants(node: n.Node, host: Host) -> list[Sequence[str]]:
    """A path may be written if every one of these lists has a pattern for it."""
    requested = _requested_paths(node)
    return [host.write_paths] if requested is None else [host.write_paths, requested]


def _requested_tools(node: n.Node, host: Host) -> Sequence[str]:
    if isinstance(node, n.ToolCall):
        return [node.tool]
    if not isinstance(node, n.Generative | n.ExecutorCall):
        return ()
    if isinstance(node, n.Generative) and node.tools is not None:
        return node.tools
    if host.default_tools is not None:
        return list(host.default_tools)
    return [name for name, tool in host.declared_tools.items() if tool.effect == "read"]


def _requested_paths(node: n.Node) -> list[str] | None:
    patterns = host_request(node, "write")
    if patterns is None:
        return None
    return [p for p in patterns if isinstance(p, str)] if isinstance(patterns, list) else []
