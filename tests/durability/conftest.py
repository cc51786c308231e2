import pytest

from agentrun_core import WorkflowError, load_workflow, run_workflow
from support.ledger import Ledger


@pytest.fixture
def ledger():
    with Ledger() as server:
        yield server


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run.db"


@pytest.fixture
def resume(journal):
    """Runs a document on the test's journal, from the start or from where it stopped."""

    def resume(doc, host, input=None, store=journal):
        return run_workflow(load_workflow(doc), input or {}, host, journal=store, resume=True)

    return resume


@pytest.fixture
def fails(resume):
    """`resume`, for an attempt that must fail with this code. Gives the error."""

    def fails(code, *args, **options):
        with pytest.raises(WorkflowError) as caught:
            resume(*args, **options)
        assert caught.value.code == code, caught.value
        return caught.value

    return fails
