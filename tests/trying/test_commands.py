import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentrun_command.main import main
from agentrun_core import load_workflow
from agentrun_core.document.mermaid import mermaid
from support.documents import agent, call, child, code, document, gate, is_true, node, parallel

SOURCE = document(call("find", args={"q": "{q}"}), code("double", "s => ({n: s.find * 2})"))
SCRIPT = {"effect": {"/root/steps/0": {"result": 21}}}


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Keywords are JSON files to write first."""
    monkeypatch.chdir(tmp_path)

    def command(line, **files):
        for name, value in files.items():
            Path(f"{name}.json").write_text(json.dumps(value))
        return main(line.split()), capsys.readouterr().out

    return command


@pytest.fixture
def recorded(cli):
    line = "run doc.json in.json --script s.json --engine local --record cases/a.case.json"
    assert cli(line, doc=SOURCE, s=SCRIPT, **{"in": {"q": "owls"}})[0] == 0
    return json.loads(Path("cases/a.case.json").read_text())


def test_a_folder_of_cases_with_a_damaged_one(cli, recorded):
    Path("cases/0.json").write_text("{")
    del recorded["expected"]
    status, out = cli("test cases --json", **{"cases/b": recorded, "cases/doc": SOURCE})
    rows = [json.loads(line) for line in out.splitlines()]
    assert status == 1
    assert [row["passed"] for row in rows] == [False, True, None]
    assert rows[2]["observed"]["output"]["n"] == 42


def test_recording_replaces_only_a_case(cli, recorded):
    line = "run doc.json in.json --script s.json --engine local --record"
    assert cli(f"{line} cases/a.case.json")[0] == 0
    assert cli(f"{line} doc.json")[0] == 1
    assert json.loads(Path("doc.json").read_text()) == SOURCE


def test_cases_run_on_prefect(cli, recorded, api):
    assert cli("test cases --engine prefect") == (0, "passed    cases/a.case.json\n1 passed\n")


def test_cases_run_against_a_newer_document(cli, recorded):
    newer = document(call("find", args={"q": "{q}?"}), code("double", "s => ({n: s.find * 3})"))
    status, out = cli("test cases --workflow new.json", new=newer)
    assert status == 1
    assert 'step "find" at /root/steps/0: its request no longer matches' in out
    assert "output.n: expected 42, observed 63" in out


@pytest.mark.parametrize(
    "damage",
    [
        {"limits": {"maxQuestionsPerRequest": "2"}},
        {"recording": {"limits": {"speed": 1}}},
        {"recording": {"requests": []}},
        {"script": {"gen": {"/root": {"turns": [{"review": 1}]}}}},
        {"script": {"judge": {"/root": {"items": [1]}}}},
        {"script": {"effect": {"/root": {"throw": "x", "error": {"type": "Nope"}}}}},
    ],
)
def test_a_damaged_case_is_refused_by_name(cli, recorded, damage):
    status, out = cli("test bad.json", bad=recorded | damage)
    assert status == 1 and "[file_invalid]" in out


def test_the_pytest_plugin(recorded):
    Path("cases/b.case.json").write_text(json.dumps(recorded | {"input": {"q": "bats"}}))
    Path("test_it.py").write_text(
        "import sys\n"
        "assert 'agentrun_core' not in sys.modules\n"
        "def test_it(scripted_host):\n"
        "    from agentrun_core import load_workflow, run_workflow\n"
        "    workflow = load_workflow('doc.json')\n"
        f"    host = scripted_host(workflow, {SCRIPT})\n"
        "    assert run_workflow(workflow, {'q': 1}, host).output['n'] == 42\n"
    )
    out = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True).stdout
    assert "1 failed, 2 passed" in out
    assert 'args.q was "owls", and is "bats"' in out


def test_dry_run_exit_codes(cli):
    stops = document(gate("g", is_true("on")))
    assert cli("dry-run d.json i.json", d=stops, i={"on": False}) == (0, "passed, in 1 run\n")
    status, out = cli("dry-run d.json i.json", i={"on": True})
    assert status == 0 and out.startswith("not run") and "pass" not in out
    assert cli("dry-run d.json i.json --strict")[0] == 3
    status, out = cli("dry-run d.json i.json --json", i=[])
    assert status == 1 and json.loads(out)["status"] == "failed"


def test_diff_goes_by_node(cli):
    a, b, c = (agent(name, tools=[]) for name in "abc")
    before = document(a, b, c, call("old"), child("sub", code("sum", "s => 1")))
    after = document(
        b, c | {"tools": ["mail"]}, a, child("sub", code("sum", "s => 2")), call("new")
    )
    result = json.loads(cli("diff a.json b.json --json", a=before, b=after)[1])
    assert [(change["change"], change["label"]) for change in result["nodes"]] == [
        *(("removed", "old"), ("changed", "c"), ("moved", "a")),
        *(("changed", "sub/sum"), ("added", "new")),
    ]
    assert (result["tools_added"], result["code_added"]) == (["mail", "new"], ["sub/sum"])
    assert 'code: "s => 1" -> "s => 2"' in cli("diff a.json b.json")[1]
    assert cli("diff a.json a.json")[1].startswith("no change")


def test_the_flowchart_follows_control(cli):
    both = parallel("both", agent("a"), call("b"))
    source = document(node("loop", "l", body=both, until=is_true("b"), maxIters=3), agent("z"))
    arrows = [line.strip() for line in cli("inspect d.json --mermaid", d=source)[1].split("\n")]
    assert {"n1 --> n2", "n3 --> n0", 'n0 -.->|"up to 3 times"| n1', "n0 --> n4"} <= set(arrows)
    chart = mermaid(load_workflow(source).document, {"/root/steps/0", "/root/steps/0/body"})
    assert chart.endswith("class n2,n3,n4 unreached")


def test_labels_stay_text_in_a_flowchart():
    label = '"] --> <b>`x`</b> %% _y_ #1; direction TB\nend'
    _, box = mermaid(load_workflow(document(agent(label, as_="a"))).document).split("\n")
    text = re.fullmatch(r'  n0\(\["agent: ([\w #;]+)"\]\)', box)[1]
    assert re.sub(r"#(\d+);", lambda m: chr(int(m[1])), text) == label.replace("\n", " ")
    assert "direction TB" not in text
