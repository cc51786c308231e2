"""Scripted hosts, case files and recordings, for testing a workflow with no model or network."""

from agentrun_core.testing.cases import Case, CaseResult, load_case, run_case
from agentrun_core.testing.dry_runs import DryRun, dry_run
from agentrun_core.testing.recorder import Recorder
from agentrun_core.testing.scripted import scripted_host

__all__ = [
    "Case",
    "CaseResult",
    "DryRun",
    "Recorder",
    "dry_run",
    "load_case",
    "run_case",
    "scripted_host",
]
