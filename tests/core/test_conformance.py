import pytest

from agentrun_core.testing import load_case, run_case
from support.shared import CASES


@pytest.mark.parametrize("path", CASES)
def test_case_gives_the_recorded_observation(path, run):
    result = run_case(load_case(path), run)
    assert result.differences == []
    assert result.passed
