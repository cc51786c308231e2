"""Scripted hosts and case files, for testing a workflow with no model and no network."""

from agentrun_core.testing.cases import Case, CaseResult, load_case, run_case
from agentrun_core.testing.scripted import scripted_host

__all__ = ["Case", "CaseResult", "load_case", "run_case", "scripted_host"]
