import pytest

from agentrun_core import Host, Limits, load_workflow, run_workflow
from support.documents import code, document


@pytest.fixture
def js():
    """What a function returns for this state."""

    def evaluate(source, state=None, **limits):
        workflow = load_workflow(document(code("js", source, as_="result")))
        return run_workflow(workflow, state or {}, Host(limits=Limits(**limits))).state["result"]

    return evaluate
