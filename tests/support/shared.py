"""The public conformance data, which lies beside the repository and is not part of it."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SHARED = Path(os.environ.get("AGENTRUN_TEST_SHARED") or REPOSITORY.parent / "shared")

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def _params(paths):
    """An empty list of parameters makes pytest skip the test."""
    return [pytest.param(path, id=path.stem) for path in sorted(paths)]


CASES = _params(SHARED.glob("conformance/*.json"))
DOCUMENTS = _params(p for p in SHARED.glob("documents/*.json") if not p.stem.endswith(".input"))
