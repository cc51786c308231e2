"""Collects case files as tests, and gives the `scripted_host` fixture.

Pytest loads this in every project of the environment, so it imports nothing until it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from agentrun_core.host.host import Host


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("agentrun_cases", "Glob patterns of case files", "args", default=["*.case.json"])
    parser.getgroup("agentrun").addoption(
        "--agentrun-engine",
        choices=("local", "prefect"),
        default="local",
        help="Where case files run (default: local)",
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if any(map(file_path.match, parent.config.getini("agentrun_cases"))):
        return CaseFile.from_parent(parent, path=file_path)
    return None


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield CaseItem.from_parent(self, name="case")


class CaseItem(pytest.Item):
    def runtest(self) -> None:
        if faults := self._faults():
            pytest.fail("\n".join(faults), pytrace=False)

    def _faults(self) -> list[str]:
        from agentrun_command.engines import runner_for
        from agentrun_command.output import printable
        from agentrun_core.errors import WorkflowError
        from agentrun_core.testing import load_case, run_case

        try:
            case = load_case(self.path)
            if case.expected is None:
                return ["the case has no `expected`, so it checks nothing"]
            with runner_for(self.config.getoption("agentrun_engine")) as runner:
                faults = run_case(case, runner).differences
        except WorkflowError as error:
            faults = [str(error)]
        return list(map(printable, faults))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name


@pytest.fixture
def scripted_host() -> Callable[..., Host]:
    """`scripted_host(workflow, script, **host_fields)` makes a host that answers from a script."""
    from agentrun_core import testing

    return testing.scripted_host
