"""Side-by-side timings: python tests/benchmarks [SUITE ...]. Needs the `bench` extra."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = ("in_process", "durable", "on_prefect", "overheads", "scaling", "tracing", "features")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES)}")
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"unknown suites: {', '.join(sorted(unknown))}")

sys.path[0] = str(Path(__file__).parents[1])
with tempfile.TemporaryDirectory() as scratch:
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "OTEL_"))]:
        del os.environ[name]
    os.environ.update(
        DO_NOT_TRACK="1",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_HOME=f"{scratch}/prefect",
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="ERROR",
        AGENTRUN_HOME=f"{scratch}/agentrun",
        LANGSMITH_TRACING="false",
    )
    for suite in chosen:
        print(f"\n## {suite}\n", flush=True)
        import_module(f"benchmarks.{suite}").main(Path(scratch))
