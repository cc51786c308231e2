"""Short ways to write, compile and run `.flow` programs."""

import pytest

from agentrun_core import Host, run_workflow
from agentrun_flowlang import FlowCompileError, compile_flow
from support.shared import REPOSITORY

EXAMPLES = REPOSITORY / "examples" / "flow"


def program(body, returns="number", fields="", declarations=""):
    """Source whose pipeline starts on line 3, with an agent `bot`."""
    return (
        f'workflow w(input: In) -> {returns} {{ use agent "bot" as bot type In {{ {fields} }}\n'
        f"{declarations} pipeline {{\n{body}\n}} }}\n"
    )


def ask(expect, given="{}", grants=""):
    return f'agent(bot) {{ task "Do it" input {given} {grants} expect {expect} }}'


def run_source(source, input=None, observers=(), **host):
    workflow = compile_flow(source, "w.flow")
    return run_workflow(workflow, input or {}, Host(**host), observers=observers)


def diagnostics_of(source):
    with pytest.raises(FlowCompileError) as caught:
        compile_flow(source, "w.flow")
    return caught.value.diagnostics
