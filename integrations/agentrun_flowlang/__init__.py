"""The `.flow` language: typed source that compiles to an ordinary Workflow v2 document."""

from agentrun_flowlang.compiler import compile_flow, load_flow
from agentrun_flowlang.diagnostics import Diagnostic, FlowCompileError

__all__ = ["Diagnostic", "FlowCompileError", "compile_flow", "load_flow"]
