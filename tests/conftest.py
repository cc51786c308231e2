import atexit
import os
import shutil
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from support.server import PrefectApi, PrefectServer

# Before Prefect is imported: no test may see the developer's profile, server or collector.
_scratch = tempfile.mkdtemp(prefix="agentrun-tests-")
atexit.register(shutil.rmtree, _scratch, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "OTEL_", "TRACEPARENT"))]:
    del os.environ[_name]
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
    PREFECT_HOME=f"{_scratch}/prefect",
    AGENTRUN_HOME=f"{_scratch}/agentrun",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One real server for all tests. Set AGENTRUN_TEST_API_URL to use a scratch one of your own."""
    if url := os.environ.get("AGENTRUN_TEST_API_URL"):
        yield PrefectApi(url)
        return
    with PrefectServer(tmp_path_factory.mktemp("server")) as server:
        yield server
        if "prefect" in sys.modules:
            with server.in_use():
                pass  # sends what is still queued while the server can take it


@pytest.fixture
def api(prefect_server, monkeypatch):
    """Points this process, and those that it starts, at the server."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_server.url)
    with temporary_settings({PREFECT_API_URL: prefect_server.url}):
        yield prefect_server


@pytest.fixture(params=["local", "prefect"])
def run(request):
    """`run_workflow`, and then the same call as a Prefect flow."""
    if request.param == "local":
        from agentrun_core import run_workflow

        return run_workflow
    request.getfixturevalue("api")
    from agentrun_prefect import run_as_flow

    return run_as_flow


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("AGENTRUN_TEST_NO_SKIPS") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and AGENTRUN_TEST_NO_SKIPS is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
