"""What a document needs and a host lacks. Untaken branches and children count."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.questions import questions_of
from agentrun_core.document.schemas import Catalog
from agentrun_core.document.sop import sop_headings, sop_section
from agentrun_core.document.tree import Place, asker_of, host_request, needs_judge, sop_sections
from agentrun_core.errors import Issue
from agentrun_core.host.grants import grant_for
from agentrun_core.host.host import Host, Provider

Gap = tuple[str, str]
"""A code and a message."""


def missing_capabilities(places: Iterable[Place], host: Host) -> list[Issue]:
    """One issue for each thing that these nodes of a valid document need and cannot get."""
    catalogs: dict[int, Catalog] = {}
    issues = []
    for place in places:
        node = place.node
        gaps: list[Gap] = []
        if isinstance(node, n.Generative):
            gaps += _agent_gaps(node, host)
        elif isinstance(node, n.Call):
            gaps += _call_gaps(node, host)
        if host.self_repeating_writes:
            gaps += _repeat_risks(node, host)
        if needs_judge(node):
            catalog = catalogs.setdefault(id(place.document), Catalog(place.document.schemas))
            gaps += _judge_gaps(node, _question_types(node, catalog), host)
        issues += [Issue(place.pointer, code, f'"{place.label}" {text}') for code, text in gaps]
    return issues


def _agent_gaps(node: n.Node, host: Host) -> Iterator[Gap]:
    profile = host_request(node, "agent")
    if host.agent_for(profile) is None:
        if isinstance(profile, str) and host.profiles is not None:
            hint = did_you_mean(profile, host.profiles)
            yield "PROFILE_MISSING", f'needs the agent "{profile}" in Host(profiles=...){hint}'
        else:
            yield "ADAPTER_MISSING", "needs an agent: set Host(agent=...)"
    if isinstance(node, n.Agent) and node.context == "fork" and not host.forks:
        yield "FORK_UNSUPPORTED", "forks its caller's transcript, and this host has none"
    for name in sop_sections(node):
        if sop_section(host.sop, name) is None:
            hint = did_you_mean(name, sop_headings(host.sop))
            yield "SOP_SECTION_MISSING", f'needs the heading "## {name}" in Host(sop=...){hint}'


def _call_gaps(node: n.ToolCall | n.ExecutorCall | n.ShellCall, host: Host) -> Iterator[Gap]:
    if not isinstance(node, n.ToolCall):
        if (host.shell if isinstance(node, n.ShellCall) else host.executor) is None:
            yield (
                "ADAPTER_MISSING",
                f"is a {node.via} call, which is off without Host({node.via}=...)",
            )
    elif node.tool not in host.declared_tools:
        hint = did_you_mean(node.tool, host.declared_tools)
        yield "TOOL_MISSING", f'needs the tool "{node.tool}" in Host(tools=...){hint}'
    elif node.metadata and (reason := grant_for(node, host).dropped.get(node.tool)):
        yield "TOOL_NOT_GRANTED", f'cannot call "{node.tool}": {reason}'


def _repeat_risks(node: n.Node, host: Host) -> Iterator[Gap]:
    for name, tool in grant_for(node, host).tools.items():
        if name in host.self_repeating_writes:
            risk = f"has retries={tool.own_retries}, so it could be sent twice; set retries=0"
            yield "WRITE_UNSAFE", f'can call the write "{name}", which {risk}'


def _question_types(node: n.Node, catalog: Catalog) -> list[str]:
    """The type of each question in the node's smallest request."""
    if isinstance(node, n.Pick | n.JudgedRoute):
        return ["choice"]
    if isinstance(node, n.Submitting) and node.verify:
        schema_id = node.verify.out
    elif isinstance(node, n.Judge | n.Sift):
        schema_id = node.out
    else:
        return ["noul"]
    return [question["type"] for question in questions_of(catalog[schema_id]).values()]


def _judge_gaps(node: n.Node, types: list[str], host: Host) -> Iterator[Gap]:
    asker = asker_of(node)
    name = asker.provider if asker else None
    if len(types) > (limit := host.limits.questions_per_request):
        message = f"asks {len(types)} questions, and Limits.questions_per_request is {limit}"
        yield "QUESTION_LIMIT", message
    if provider := host.provider_for(name):
        for unserved in _unserved(node, types, provider):
            yield "PROVIDER_UNSUPPORTED", f"needs {unserved}, which its provider does not serve"
    elif name is not None:
        hint = did_you_mean(name, host.providers)
        yield "PROVIDER_MISSING", f'needs the provider "{name}" in Host(providers=...){hint}'
    elif host.judge is None:
        yield "ADAPTER_MISSING", "needs a judge: set Host(judge=...)"
    elif asker and asker.timeout_ms is not None and not host.providers:
        yield "PROVIDER_MISSING", "sets timeoutMs, which needs a judge in Host(providers=...)"


def _unserved(node: n.Node, types: list[str], provider: Provider) -> Iterator[str]:
    for kind in sorted(set(types).difference(provider.question_types)):
        yield f"{kind} questions"
    if (asker := asker_of(node)) is None:
        return
    if asker.model and provider.models is not None and asker.model not in provider.models:
        yield f'the model "{asker.model}"'
    if asker.evidence == "required" and not provider.evidence:
        yield "evidence"
    if asker.images and not provider.images:
        yield "images"
