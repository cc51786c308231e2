"""Unknown outcomes: seeing them, and settling them."""

import json
import shlex
import threading

import pytest

from agentrun_command.main import main
from agentrun_core import Host, JournalError, MemoryStore, Tool
from agentrun_core.execution.result import read_result
from agentrun_core.journal import owners
from agentrun_core.journal.recovery import Recovery
from support.documents import agent, call, document, each
from support.ledger import Counted
from support.processes import agentrun, eventually

OK = {"ok": True}
DOC = document(call("first"), call("send", out="Any"), name="mail")
PATH = "/root/steps/1"


@pytest.fixture
def cut(fails):
    """A host whose write has an unknown outcome, and the error that says so."""
    host = Host(tools={"first": Counted(), "send": Counted(OSError("cut"), OK)})
    fails("adapter_failed", DOC, host)
    return host, fails("effect_outcome_unknown", DOC, host)


def printed_commands(error):
    return [shlex.split(line)[1:] for line in str(error).splitlines()[1:]]


def test_the_printed_command_records_that_a_write_happened(cut, resume, tmp_path):
    host, error = cut
    (tmp_path / "RESULT.json").write_text('{"id": 7}', encoding="utf-8-sig")
    done = agentrun(*printed_commands(error)[0], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert resume(DOC, host).output["send"] == {"id": 7}
    assert host.tools["send"].count == 1


def test_the_printed_command_records_that_it_did_not(cut, resume):
    host, error = cut
    assert main(printed_commands(error)[1]) == 0
    assert resume(DOC, host).output["send"] == OK
    assert host.tools["send"].count == 2


def test_a_result_that_does_not_fit_can_be_corrected(cut, journal, resume, fails):
    host, _ = cut
    Recovery(journal).reconcile(PATH, happened=True, result="text")
    assert "reconcile again" in str(fails("output_invalid", DOC, host))
    Recovery(journal).reconcile(PATH, happened=True, result={"id": 7})
    assert resume(DOC, host).output["send"] == {"id": 7}
    with pytest.raises(JournalError, match="no write of unknown outcome"):
        Recovery(journal).reconcile(PATH, happened=False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([PATH], "exactly one"),
        ([PATH, "--happened", "--not-happened"], "not both"),
        ([PATH, "--happened"], "--result"),
        ([PATH, "--restart"], "is a call"),
        (["--not-happened"], "name the step"),
        (["/root/steps/0", "--not-happened"], "no write of unknown outcome"),
        (["/root/step/1", "--not-happened"], f'did you mean "{PATH}"'),
        ([PATH, "--not-happened", "--log", "other"], "no run 'other'"),
    ],
)
def test_a_finding_that_makes_no_sense_is_refused(cut, journal, capsys, arguments, words):
    assert main(["reconcile", str(journal), *arguments]) == 1
    assert words in capsys.readouterr().err
    assert len(Recovery(journal).status()[0].unknown) == 1


def test_status_lists_finished_failed_and_unknown_steps(journal, fails, capsys):
    def send(n):
        if n == 1:
            raise OSError("cut")
        return OK

    doc = document(each("all", "xs", call("send", args={"n": "{item}"}), maxConcurrency=1))
    fails("adapter_failed", doc, Host(tools={"send": send}), {"xs": [0, 1]})
    assert main(["status", str(journal), "--json"]) == 0
    (run,) = json.loads(capsys.readouterr().out)["runs"]
    assert run["state"] == "failed"
    assert [step["path"] for step in run["finished"]] == ["/root/steps/0/items/0/body"]
    assert [step["path"] for step in run["unknown"]] == ["/root/steps/0/items/1/body"]
    assert main(["status", str(journal)]) == 0
    assert "/root/steps/0/items/1/body --not-happened" in capsys.readouterr().out

    store, host = MemoryStore(), Host(tools={"send": Tool(send, "read")})
    fails("adapter_failed", doc, host, {"xs": [0, 1]}, store)
    (status,) = Recovery(store).status()
    assert ([step["code"] for step in status.failed], status.unknown) == (["adapter_failed"], [])


def test_status_makes_and_changes_no_file(journal, capsys):
    assert main(["status", str(journal)]) == 1
    assert not journal.exists()
    journal.touch()
    assert main(["status", str(journal)]) == 1
    assert journal.read_bytes() == b""
    assert "holds no run" in capsys.readouterr().err


def test_status_of_a_file_does_not_import_prefect(cut, journal):
    done = agentrun("status", journal, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "agentrun_core.journal" in done.stderr and "prefect" not in done.stderr


def test_a_result_is_read_back(cut, journal, resume):
    with pytest.raises(JournalError, match=r"no result \(failed\)"):
        read_result(journal)
    Recovery(journal).reconcile(PATH, happened=False)
    assert resume(DOC, cut[0]).to_json() == read_result(journal).to_json()


def test_a_live_run_is_refused_even_by_force(journal, resume):
    def send():
        with pytest.raises(JournalError, match="the run is live"):
            Recovery(journal).reconcile(PATH, happened=False, force=True)
        refused = agentrun("reconcile", journal, PATH, "--not-happened")
        return {"exit": refused.returncode, "said": refused.stderr}

    output = resume(DOC, Host(tools={"first": Counted(), "send": send})).output["send"]
    assert output["exit"] == 1 and "the run is live" in output["said"]


def test_a_run_on_another_machine_needs_force_which_stops_it(journal, fails, monkeypatch):
    def send():
        monkeypatch.setattr(owners.socket, "gethostname", lambda: "elsewhere")
        assert Recovery(journal).status()[0].state == "unseen"
        with pytest.raises(JournalError, match="--force"):
            Recovery(journal).reconcile(PATH, happened=False)
        Recovery(journal).reconcile(PATH, happened=False, force=True)
        return OK

    fails("superseded", DOC, Host(tools={"first": Counted(), "send": send}))
    assert Recovery(journal).status()[0].unknown == []


def test_a_late_result_is_kept_as_evidence(journal, resume, fails):
    release = threading.Event()
    doc = document(call("send", deadline_s=0.2))
    host = Host(tools={"send": lambda: release.wait(60) and {"id": 7}})
    assert fails("effect_outcome_unknown", doc, host).interruption == "deadline"
    release.set()
    recovery = Recovery(journal)
    assert eventually(lambda: recovery.status()[0].unknown[0].get("late_result")) == {"id": 7}
    fails("effect_outcome_unknown", doc, host)
    with pytest.raises(JournalError, match="did happen"):
        recovery.reconcile("/root/steps/0", happened=False)
    recovery.reconcile("/root/steps/0", happened=True)
    assert resume(doc, host).output == {"send": {"id": 7}}


@pytest.mark.parametrize(
    ("finding", "writes", "output"),
    [({"submission": {"by": "person"}}, 1, {"by": "person"}), ({"restart": True}, 2, OK)],
)
def test_an_agent_that_wrote_and_did_not_submit(journal, resume, fails, finding, writes, output):
    send, model = Counted(), Counted(OSError("the model went away"), OK)

    async def act(request):
        await request.tools["send"]()
        return model()

    doc, host = document(agent("act", tools=["send"])), Host(agent=act, tools={"send": send})
    fails("adapter_failed", doc, host)
    assert "send (done)" in str(fails("agent_interrupted", doc, host))
    recovery = Recovery(journal)
    assert [step["label"] for step in recovery.status()[0].interrupted] == ["act"]
    with pytest.raises(JournalError, match="is an agent step"):
        recovery.reconcile("/root/steps/0", happened=False)
    recovery.reconcile("/root/steps/0", **finding)
    assert resume(doc, host).output == {"act": output}
    assert send.count == writes
